"""Runaway expressions end. How soon is measured in benchmarks/cel.py."""

import tracemalloc

import pytest

from benchmarks.cel import RUNAWAYS, large_bindings
from webhook.cel import CelError, compile_expression

BINDINGS = large_bindings()
VARIABLES = dict.fromkeys(BINDINGS)


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_ends_in_bounded_memory(name):
    expression = compile_expression(RUNAWAYS[name], VARIABLES)
    tracemalloc.start()
    try:
        with pytest.raises(CelError, match="budget"):
            expression.evaluate(BINDINGS)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 32 * 2**20


@pytest.mark.parametrize("form", ["{} || true", "{} && false", "[1, 2].exists(n, n == 2 || {})"])
def test_nothing_absorbs_the_end_of_the_budget(form):
    expression = compile_expression(form.format("lists.range(1000000).size() > 0"), {})
    with pytest.raises(CelError, match="budget"):
        expression.evaluate({})


def test_each_evaluation_has_the_whole_budget_whatever_came_before():
    expression = compile_expression("lists.range(n).all(i, 'a'.matches(p))", {"n": None, "p": None})

    def fits(count):
        try:
            return expression.holds({"n": count, "p": "a|first seen here"})
        except CelError:
            return False

    counts = range(1000, 9000, 1000)
    verdicts = [fits(count) for count in counts]
    assert set(verdicts) == {True, False}
    assert [fits(count) for count in reversed(counts)] == verdicts[::-1]


def test_an_honest_rule_on_a_large_workload_fits():
    env = [{"name": f"SETTING_{n}", "value": "x" * 200} for n in range(500)]
    source = """containers.all(c, c.env.all(e,
        e.name.matches('^[A-Z_0-9]+$') && !e.?value.orValue('').contains('PRIVATE KEY')))"""
    expression = compile_expression(source, {"containers": None})
    assert expression.holds({"containers": [{"env": env}] * 4})


NESTINGS = {
    "lists": lambda depth: "[" * depth + "x" + "]" * depth,
    "maps": lambda depth: "{1:" * depth + "x" + "}" * depth,
    "calls": lambda depth: "dyn(" * depth + "x" + ")" * depth,
    "negations": lambda depth: "-" * depth + "x",
    "sums": lambda depth: "x" + "+x" * depth,
    "conditionals": lambda depth: "false?1:" * depth + "x",
    "macros": lambda depth: "[1].map(y," * depth + "x" + ")" * depth,
}


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_works_up_to_the_limit_and_is_refused_beyond(kind):
    assert compile_expression(NESTINGS[kind](99), {"x": None}).evaluate({"x": 1})
    with pytest.raises(CelError, match="nested more than 100 deep"):
        compile_expression(NESTINGS[kind](900), {"x": None})


def test_a_long_source_is_refused():
    assert compile_expression("(" * 4999 + "1" + ")" * 4999, {}).evaluate({}) == 1
    with pytest.raises(CelError, match="longer than 10,000 characters"):
        compile_expression("(" * 5000 + "1" + ")" * 5000, {})


def test_deep_bindings_can_be_compared_but_not_returned():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert compile_expression("x == x", {"x": None}).holds({"x": deep})
    for source in ("x", "'%s'.format([x])"):
        with pytest.raises(CelError, match="nested too deeply"):
            compile_expression(source, {"x": None}).evaluate({"x": deep})
