import traceback
from itertools import product

import pytest

from webhook.cel import CelError, compile_expression
from webhook.cel.library import FUNCTIONS, METHODS

VARIABLES = {"object": None, "workload": ("pods", "kind")}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "column 1: the expression ends too soon"),
        ("workload.pods >", "column 16: the expression ends too soon"),
        ("workload.pods = 1", "column 15: unexpected '='; did you mean '=='?"),
        ("true and false", "column 6: unexpected 'and'; did you mean '&&'?"),
        ("true &&\n  'abc", 'line 2, column 3: unexpected "\'": the string is never closed'),
        ("1 \x1b[2J", "column 3: unexpected '\\x1b'"),
        ("objet.kind", "column 1: unknown variable 'objet'; did you mean 'object'?"),
        ("True", "column 1: unknown variable 'True'; did you mean 'true'?"),
        ("true || x", "column 9: unknown variable 'x'; there are object, workload"),
        ("[1].all(x, true) && x", "column 21: unknown variable 'x'; there are object, workload"),
        ("workload.podz", "column 10: unknown workload field 'podz'; did you mean 'pods'?"),
        ("workload.?podz", "column 11: unknown workload field 'podz'; did you mean 'pods'?"),
        ("workload['podz']", "column 10: unknown workload field 'podz'; did you mean 'pods'?"),
        ("has(workload.podz)", "column 14: unknown workload field 'podz'; did you mean 'pods'?"),
        (
            "'a'.startswith('a')",
            "column 5: unknown function 'startswith'; did you mean 'startsWith'?",
        ),
        (
            "sets.contain([], [])",
            "column 6: unknown function 'sets.contain'; did you mean 'sets.contains'?",
        ),
        ("sum([1])", "column 1: sum is a method; did you mean x.sum(...)?"),
        ("'1'.int()", "column 5: int is not a method; did you mean int(x)?"),
        ("'a'.split()", "column 5: split() takes 1 or 2 arguments, not 0"),
        ("size(1, 2)", "column 1: size() takes 1 argument, not 2"),
        ("[1].filter(true)", "column 5: expected filter(x, test)"),
        ("[1].all(1, true)", "column 9: all() needs a variable's name here"),
        ("[1].all(x, x, true)", "column 12: all() needs two different names"),
        (
            "has(object['a'])",
            "column 1: has() takes one field, as in has(a.b); for a key, write 'b' in a",
        ),
        ("'a'.matches('(')", "column 13: bad regular expression: 'missing ): ('"),
        (
            "matches('a', '(?=a)')",
            "column 14: bad regular expression: 'invalid perl operator: (?='",
        ),
        (r"'\d'", "column 1: a backslash can't come before 'd'; double it, or write r'...'"),
        ("9223372036854775808", "column 1: this number is out of range"),
        ("[18446744073709551616u]", "column 2: this number is out of range"),
        ("Job{a: 1}", "column 4: there are no message types; write a map, {'key': value}"),
    ],
)
def test_a_mistake_is_refused_at_load_with_its_place(source, message):
    with pytest.raises(CelError) as caught:
        compile_expression(source, VARIABLES)
    assert str(caught.value) == message


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("object.spec.template.spec", "column 13: object.spec has no field 'template'"),
        (
            "object.spec.size.x",
            "column 18: object.spec.size is of type int, so it has no field 'x'",
        ),
        ("object.status.phase", "column 15: object.status is null, so it has no field 'phase'"),
        ("object.spec['a/b']", "column 12: object.spec has no key 'a/b'"),
        ("object.spec.size > '1'", "column 18: '>' can't be applied to int and string"),
        ("object.spec.size.matches('a')", "column 18: there is no int.matches(string)"),
        ("object.spec.size || false", "column 18: expected a bool, not int"),
        ("object.status.all(x, true)", "column 15: expected a list or a map, not null_type"),
        ("object.spec.orValue(1)", "column 13: expected an optional, not map"),
        ("workload.pods > 1", "column 1: workload has no value here"),
        ("object.spec.size", "the expression must give a bool, not int"),
    ],
)
def test_a_failure_names_what_was_written(source, message):
    expression = compile_expression(source, VARIABLES)
    with pytest.raises(CelError) as caught:
        expression.holds({"object": {"spec": {"size": 2}, "status": None}})
    assert str(caught.value) == message


def calls():
    for function in (*FUNCTIONS.values(), *METHODS.values()):
        for count in sorted({len(types) for types in function.overloads}):
            names = list("abcd"[:count])
            if function.is_method:
                yield f"a.{function.name}({', '.join(names[1:])})"
            elif function.name.endswith("_"):
                operator = function.name.strip("_")
                yield f"a {operator} b" if count == 2 else f"{operator}a"
            else:
                yield f"{function.name}({', '.join(names)})"
    yield from ("a[b]", "a.f", "{a: 1, b: 2}", "a.map(k, a[k].f)", "a ? b : c", "[?a]")
    yield from ("timestamp(0).getHours(a)", "a.sortBy(k, b)", "a.transformMapEntry(k, v, b)")


def test_no_call_crashes_or_quotes_the_bindings(capfd):
    secrets = ["S3cret", "(S3cret%S3cret", 7331, -7331 * 10**15, 7331e300, None]
    secrets += [["S3cret", 7331], {"S3cret": "S3cret"}]
    messages = set()
    for source in calls():
        expression = compile_expression(source, dict.fromkeys("abcd"))
        for values in product(secrets, repeat=len(expression.variables)):
            try:
                expression.evaluate(dict(zip(sorted(expression.variables), values, strict=True)))
            except CelError as error:
                assert error.__context__ is None
                messages.update(traceback.format_exception_only(error))

    assert len(messages) > 1000
    leaks = ("s3cret", "7331", "7.331", "could not be evaluated")
    assert [each for each in messages if any(leak in each.lower() for leak in leaks)] == []
    assert capfd.readouterr() == ("", "")


def test_bindings_that_are_not_json_give_an_error_too():
    with pytest.raises(CelError, match="can't be applied to Python's tuple and int"):
        compile_expression("x == 1", {"x": None}).evaluate({"x": (1,)})
    with pytest.raises(CelError, match=r"could not be evaluated \(OverflowError\)"):
        compile_expression("x < 1.0", {"x": None}).evaluate({"x": 10**400})
