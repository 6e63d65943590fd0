import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cel.dialect import FAILING, OBJECT, TRUE
from tests.reference import ROOT
from webhook.cel import CelError, compile_expression

BINDINGS = {"object": OBJECT, "oldObject": None}
VARIABLES = dict.fromkeys(BINDINGS)


def evaluate(source):
    return compile_expression(source, VARIABLES).evaluate(BINDINGS)


@pytest.mark.parametrize("source", TRUE)
def test_what_is_true_in_kubernetes_is_true(source):
    assert evaluate(source) is True


@pytest.mark.parametrize("source", FAILING)
def test_what_fails_in_kubernetes_fails_and_says_where(source):
    expression = compile_expression(source, VARIABLES)
    with pytest.raises(CelError, match=r"^column \d+: "):
        expression.evaluate(BINDINGS)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("quantity(8) == quantity('8') && quantity(0.5) == quantity('500m')", True),
        ("object.metadata.labels.`example.com/tier`", "gold"),
        ("[1].map(object, .object.kind)", ["ConfigMap"]),
        ("[2, 1, 2].distinct().sort()", [1, 2]),
        ("['bb', 'a'].sortBy(s, size(s))", ["a", "bb"]),
        ("[lists.range(2), [2, [3]]].flatten().reverse().slice(0, 3)", [[3], 2, 1]),
        ("1 + // a comment\n 2", 3),
        ("[1, 'a', null, {true: 2.5}]", [1, "a", None, {True: 2.5}]),
        ("'%s'.format([{'b': [null], 'a': 'x'}])", "{a: x, b: [null]}"),
        ("{'nullable': 1, 'index': 2, 'trueish': 3}.nullable", 1),
        (" || ".join(["false"] * 1000), False),
    ],
    ids=lambda each: str(each)[:40],
)
def test_results_are_plain_values(source, expected):
    result = evaluate(source)
    assert (result, type(result)) == (expected, type(expected))


def test_an_expression_knows_which_variables_it_reads():
    variables = {"a": None, "b": None, "c": None}
    expression = compile_expression("a.all(b, b > 0) && has(c.d)", variables)
    assert expression.variables == {"a", "c"}
    assert expression.holds({"a": [1], "c": {"d": None}})


def test_changing_a_result_changes_neither_the_expression_nor_the_bindings():
    expression = compile_expression("[[1], x]", {"x": None})
    bindings = {"x": [2]}
    for part in expression.evaluate(bindings):
        part.clear()
    assert expression.evaluate(bindings) == [[1], [2]]


def test_half_a_surrogate_pair_in_the_data_is_just_a_character():
    source = "x.matches('^a.$') && x.upperAscii().size() == 2 && bytes(x).size() > 1"
    assert compile_expression(source, {"x": None}).holds({"x": "a\ud800"})


def test_threads_can_share_an_expression():
    expression = compile_expression("lists.range(5000).map(i, x).sum()", {"x": None})
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda x: expression.evaluate({"x": x}), range(40)))
    assert sums == [5000 * x for x in range(40)]


def test_libraries_load_only_when_they_are_needed():
    script = """
import sys
from webhook.cel import compile_expression
def show():
    print([name for name in ("celpy", "lark", "re2") if name in sys.modules])
show()
compile_expression("1", {})
show()
compile_expression("'a'.matches('a')", {})
show()
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert output.splitlines() == ["[]", "['lark']", "['lark', 're2']"]
