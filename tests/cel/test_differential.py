"""Random expressions, here and in the CEL project's C++ runtime."""

import random
import re

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_optional, ext_strings

from webhook.cel import CelError, compile_expression

BINDINGS = {
    "o": {"n": 3, "s": "gpu-a", "l": [3, 1, 2], "m": {"a": 1, "b": 2}, "d": 2.5, "t": True},
}
# For each type, its leaves and its forms. <type> is a hole, and `x` is the int that macros bind.
GRAMMAR = {
    "int": (
        "0 ; 1 ; 2 ; -1 ; -7 ; o.n ; o.m.a ; x ; x ; 9223372036854775807 ; -9223372036854775808",
        "<int> + <int> ; <int>-<int> ; <int> * <int> ; <int> / <int> ; <int> % <int> ; -(<int>)"
        " ; (<int>) ; size(<text>) ; (<list>).size() ; (<list>)[<int>] ; (<map>)[<text>]"
        " ; (<map>).a ; int(<uint>) ; int(<double>) ; int(string(<int>)) ; o.absent"
        " ; (<bool> ? <int> : <int>) ; <maybe>.orValue(<int>) ; <maybe>.value()"
        " ; (<text>).indexOf(<text>) ; (<span>).getMinutes()"
        " ; (<time>).getDayOfYear() ; (<time>).getDayOfWeek('-08:00') ; int(<time>)",
    ),
    "uint": (
        "0u ; 1u ; 5u ; 18446744073709551615u",
        "<uint> + <uint> ; <uint> - <uint> ; <uint> * <uint> ; <uint> / <uint> ; <uint> % <uint>"
        " ; uint(<int>)",
    ),
    "double": (
        "0.0 ; 1.0 ; -2.5 ; 1e308 ; o.d",
        "<double> + <double> ; <double> - <double> ; <double> * <double> ; <double> / <double>"
        " ; -(<double>) ; double(<int>) ; double(<uint>)",
    ),
    "text": (
        r"""'' ; 'a' ; "b" ; 'a,b' ; ' Ab ' ; 'é\u732b' ; r'\n' ; o.s""",
        "<text> + <text> ; string(<int>) ; (<text>).lowerAscii() ; (<text>).upperAscii()"
        " ; (<text>).trim() ; (<text>).replace('a', <text>) ; (<text>).split(',').join(<text>)"
        " ; (<text>).substring(<int>) ; (<text>).charAt(<int>) ; (<text>).reverse()"
        " ; string(bytes(<text>)) ; string(<time>) ; strings.quote(<text>)"
        " ; '%s:%d'.format([<text>, <int>])",
    ),
    "bool": (
        "true ; false ; o.t ; has(o.m.a) ; has(o.m.z)",
        "<bool> && <bool> ; <bool> || <bool> ; !(<bool>) ; (<int> < <int>) ; (<int> >= <double>)"
        " ; (<uint> > <int>) ; (<double> <= <double>) ; (<text> < <text>) ; (<any> == <any>)"
        " ; (<any> != <any>) ; (<any> < <any>) ; (<any> in <list>) ; (<text> in <map>)"
        " ; has(o.absent.a) ; has((<map>).b) ; (<list>).all(x, <bool>) ; (<list>).exists(x, <bool>)"
        " ; (<list>).exists_one(x, <bool>) ; (<map>).exists(k, k == <text>) ; <maybe>.hasValue()"
        " ; (<text>).contains(<text>) ; (<text>).startsWith(<text>) ; (<text>).endsWith(<text>)"
        " ; (<text>).matches('^[a-c]+,?.$') ; (<time> < <time>) ; (<span> >= <span>)"
        " ; (type(<any>) == type(<any>)) ; (<any> || <bool>)",
    ),
    "list": (
        "[] ; [1] ; [0, 1, 1] ; o.l",
        "[<int>, <int>] ; <list> + <list> ; [?<maybe>, <int>] ; (<list>).map(x, <int>)"
        " ; (<list>).filter(x, <bool>) ; (<list>).map(x, <bool>, <int>) ; (<list>).sort()"
        " ; (<list>).distinct() ; (<list>).reverse() ; (<list>).slice(<int>, <int>)"
        " ; [<list>, <list>].flatten()",
    ),
    "map": ("{} ; {'a': 1} ; o.m", "{<text>: <int>} ; {'a': <int>, 'b': <int>} ; {?'a': <maybe>}"),
    "maybe": (
        "optional.none() ; o.?n ; o.?absent ; o.?m.a ; o.?absent.a",
        "optional.of(<int>) ; optional.ofNonZeroValue(<int>) ; (<map>).?a ; (<map>)[?<text>]"
        " ; (<list>)[?<int>] ; <maybe>.or(<maybe>) ; <maybe>.optMap(x, <int>)"
        " ; <maybe>.optFlatMap(x, <maybe>)",
    ),
    "time": (
        "timestamp('2024-02-29T23:59:59Z') ; timestamp('1969-12-31T01:00:00+05:30')",
        "<time> + (<span>) ; <time> - (<span>)",
    ),
    "span": ("duration('90s') ; duration('-1h1m') ; duration('1000h')", "<span> + <span>"),
    "any": (
        "dyn(null) ; dyn(1) ; dyn(1u) ; dyn(1.0) ; dyn(true) ; dyn([1.0]) ; dyn([true])",
        "dyn(<int>) ; dyn(<uint>) ; dyn(<double>) ; dyn(<text>) ; dyn(<list>) ; dyn(<map>)",
    ),
}
RESULTS = ["bool", "bool", "bool", "int", "int", "uint", "double", "text", "list", "map"]
FAILS = "fails"


def generate(chance, kind, depth):
    leaves, forms = GRAMMAR[kind]
    form = chance.choice((leaves if depth == 0 or chance.random() < 0.2 else forms).split(" ; "))
    return re.sub(r"<(\w+)>", lambda hole: generate(chance, hole[1], depth - 1), form)


def comparable(value):
    """Tells 1 from 1.0 and true, and takes NaN for itself."""
    return repr(sorted(value.items()) if isinstance(value, dict) else value)


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions_agree_with_the_reference_runtime(seed):
    extensions = [
        ext_lists.ExtLists(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    oracle = cel.NewEnv(variables={"o": cel.Type.DYN, "x": cel.Type.DYN}, extensions=extensions)
    bindings = {**BINDINGS, "x": 2}
    chance = random.Random(seed)
    disagreements, failures = [], 0
    for _ in range(1000):
        source = generate(chance, chance.choice(RESULTS), chance.randint(1, 4))
        answer = oracle.compile(source, disable_check=True).eval(data=bindings)
        theirs = FAILS if answer.type() == cel.Type.ERROR else comparable(answer.plain_value())
        expression = compile_expression(source, dict.fromkeys(bindings))
        try:
            ours = comparable(expression.evaluate(bindings))
        except CelError:
            ours = FAILS
        failures += ours == FAILS
        if ours != theirs:
            disagreements.append((source, ours, theirs))

    assert sorted(disagreements, key=lambda each: len(each[0])) == []
    assert 50 < failures < 500, "the expressions should mostly work, and sometimes fail"
