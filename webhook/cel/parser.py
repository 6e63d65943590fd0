"""Text to tree, in Kubernetes' dialect, whose optional fields cel-python's parser refuses."""

from functools import cache
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from webhook.cel import literals
from webhook.cel.errors import Fault, quoted
from webhook.cel.syntax import (
    Call,
    Conditional,
    Index,
    Item,
    ListOf,
    Literal,
    Logic,
    MapOf,
    Name,
    Node,
    Select,
)
from webhook.cel.values import UInt

LONGEST_SOURCE = 10_000

# A number has no sign, or `a-1` would be two operands. A string ends at its first unescaped quote.
_GRAMMAR = r"""
?expr: either | either "?" either ":" expr -> conditional
?either: both | either "||" both -> logic
?both: relation | both "&&" relation -> logic
?relation: sum | relation ("<" | "<=" | ">" | ">=" | "==" | "!=" | "in") sum -> binary
?sum: product | sum ("+" | "-") product -> binary
?product: signed | product ("*" | "/" | "%") signed -> binary
?signed: member | ("!" | "-") signed -> unary
?member: primary
    | member "." ["?"] (NAME | QUOTED_FIELD) -> select
    | member "." NAME "(" [arguments] ")" -> method
    | member "[" ["?"] expr "]" -> index
    | member "{" [NAME ":" expr ("," NAME ":" expr)*] "}" -> message
?primary: literal
    | ["."] NAME -> name
    | ["."] NAME "(" [arguments] ")" -> function
    | "(" expr ")" -> parenthesised
    | "[" [item ("," item)*] [","] "]" -> list_of
    | "{" [entry ("," entry)*] [","] "}" -> map_of
arguments: expr ("," expr)*
item: ["?"] expr
entry: item ":" expr
literal: NULL | BOOL | INT | UINT | DOUBLE | STRING | LONG_STRING | BYTES

NAME: /[_a-zA-Z][_a-zA-Z0-9]*/
QUOTED_FIELD: /`[a-zA-Z0-9_.\/ -]+`/
NULL: "null"
BOOL.2: /(true|false)\b/
INT: /0[xX][0-9a-fA-F]+/ | /[0-9]+/
UINT.2: INT /[uU]/
DOUBLE.2: /[0-9]*\.[0-9]+([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+/
STRING.2: /[rR]("[^"\n\r]*"|'[^'\n\r]*')/ | /"(\\.|[^"\\\n\r])*"/ | /'(\\.|[^'\\\n\r])*'/
LONG_STRING.3: /[rR]("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3})/
    | /"{3}(\\.|[^\\])*?"{3}|'{3}(\\.|[^\\])*?'{3}/
BYTES.4: /[bB]/ LONG_STRING | /[bB]/ STRING
%ignore /[\t\n\f\r ]+/
%ignore /\/\/.*/
"""
_HINTS = {
    "=": "; did you mean '=='?",
    "&": "; did you mean '&&'?",
    "|": "; did you mean '||'?",
    "and": "; did you mean '&&'?",
    "or": "; did you mean '||'?",
    "'": ": the string is never closed",
    '"': ": the string is never closed",
}


def parse(source: str) -> Node:
    if len(source) > LONGEST_SOURCE:
        raise Fault(f"the expression is longer than {LONGEST_SOURCE:,} characters")
    try:
        tree: Any = _parser().parse(source)
    except UnexpectedCharacters as error:
        found, offset = error.char, error.pos_in_stream
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise Fault("the expression ends too soon", len(source.rstrip())) from None
        found, offset = str(error.token), error.token.start_pos
    else:
        assert isinstance(tree, Node)
        return tree
    raise Fault(f"unexpected {quoted(found)}{_HINTS.get(found, '')}", offset)


@cache
def _parser() -> Lark:
    return Lark(
        _GRAMMAR,
        start="expr",
        parser="lalr",
        lexer="basic",
        keep_all_tokens=True,
        maybe_placeholders=False,
        transformer=_Builder(),
    )


def _offset(token: Token) -> int:
    return token.start_pos or 0


def _without_tokens(parts: list[Any]) -> tuple[Any, ...]:
    return tuple(part for part in parts if not isinstance(part, Token))


class _Builder:
    """One method a rule. Lark calls them as it reduces, so no depth of nesting recurses."""

    def conditional(self, parts: list[Any]) -> Node:
        return Conditional(_offset(parts[1]), *parts[::2])

    def logic(self, parts: list[Any]) -> Node:
        left, operator, right = parts
        decisive = operator == "||"
        continues = isinstance(left, Logic) and left.decisive == decisive
        return Logic(
            _offset(operator), decisive, (*(left.operands if continues else [left]), right)
        )

    def binary(self, parts: list[Any]) -> Node:
        left, operator, right = parts
        return Call(_offset(operator), f"_{operator}_", (left, right))

    def unary(self, parts: list[Any]) -> Node:
        operator, operand = parts
        number = operand.value if isinstance(operand, Literal) else None
        # The least int has no positive twin, so its sign must be part of the literal.
        if operator == "-" and type(number) is int and number > 0:
            return Literal(_offset(operator), -number)
        return Call(_offset(operator), f"{operator}_", (operand,))

    def select(self, parts: list[Any]) -> Node:
        return Select(_offset(parts[-1]), parts[0], parts[-1].strip("`"), optional=len(parts) == 4)

    def method(self, parts: list[Any]) -> Node:
        receiver, _, name, _, *arguments, _ = parts
        return Call(_offset(name), str(name), arguments[0] if arguments else (), receiver)

    def index(self, parts: list[Any]) -> Node:
        return Index(_offset(parts[1]), parts[0], parts[-2], optional=len(parts) == 5)

    def message(self, parts: list[Any]) -> Node:
        raise Fault("there are no message types; write a map, {'key': value}", _offset(parts[1]))

    def name(self, parts: list[Any]) -> Node:
        return Name(_offset(parts[0]), "".join(parts))

    def function(self, parts: list[Any]) -> Node:
        name, _, *arguments, _ = parts[parts[0] == "." :]
        return Call(_offset(name), str(name), arguments[0] if arguments else ())

    def parenthesised(self, parts: list[Any]) -> Any:
        return parts[1]

    def arguments(self, parts: list[Any]) -> tuple[Node, ...]:
        return _without_tokens(parts)

    def item(self, parts: list[Any]) -> Item:
        return Item(parts[-1], optional=len(parts) == 2)

    def entry(self, parts: list[Any]) -> tuple[Node, Item]:
        key, _, value = parts
        return key.value, Item(value, key.optional)

    def list_of(self, parts: list[Any]) -> Node:
        return ListOf(_offset(parts[0]), _without_tokens(parts))

    def map_of(self, parts: list[Any]) -> Node:
        return MapOf(_offset(parts[0]), _without_tokens(parts))

    def literal(self, parts: list[Any]) -> Node:
        token, offset = str(parts[0]), _offset(parts[0])
        match parts[0].type:
            case "NULL":
                return Literal(offset, None)
            case "BOOL":
                return Literal(offset, token == "true")
            case "INT":
                return Literal(offset, literals.whole_number(token, offset))
            case "UINT":
                return Literal(offset, UInt(literals.whole_number(token, offset)))
            case "DOUBLE":
                return Literal(offset, literals.double(token, offset))
        return Literal(offset, literals.text(token, offset))
