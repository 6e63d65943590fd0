"""Text to tree, by cel-python's grammar and what it lacks of Kubernetes' dialect."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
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

# Optionals, quoted fields and trailing commas. Numbers lose their sign, or `a-1` would be two
# operands, and need a digit after the point. A string ends at its first unescaped quote.
_AMENDMENTS = r"""
%extend member_dot: member "." "?" IDENT | member "." ["?"] QUOTED_FIELD
%extend member_index: member "[" "?" expr "]"
%override list_lit: "[" [item ("," item)*] [","] "]"
%override map_lit: "{" [entry ("," entry)*] [","] "}"
item: ["?"] expr
entry: item ":" expr

QUOTED_FIELD: /`[a-zA-Z0-9_.\/ -]+`/
%override BOOL_LIT.2: /(true|false)\b/
%override INT_LIT: /0[xX][0-9a-fA-F]+/ | /[0-9]+/
%override UINT_LIT.2: INT_LIT /[uU]/
%override FLOAT_LIT.2: /[0-9]*\.[0-9]+([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+/
%override STRING_LIT.2: /[rR]("[^"\n\r]*"|'[^'\n\r]*')/
    | /"(\\.|[^"\\\n\r])*"/ | /'(\\.|[^'\\\n\r])*'/
%override MLSTRING_LIT.3: /[rR]("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3})/
    | /"{3}(\\.|[^\\])*?"{3}|'{3}(\\.|[^\\])*?'{3}/
%override BYTES_LIT.4: /[bB]/ MLSTRING_LIT | /[bB]/ STRING_LIT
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
    # Found, not imported: celpy's own modules are slow to load, and none of them is needed.
    spec = find_spec("celpy")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("cel-python is not installed", name="celpy")
    grammar = Path(spec.origin).with_name("cel.lark").read_text(encoding="utf-8")
    return Lark(
        grammar + _AMENDMENTS,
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

    def expr(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        return Conditional(_offset(parts[1]), *parts[::2])

    def conditionalor(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        left, operator, right = parts
        decisive = operator == "||"
        continues = isinstance(left, Logic) and left.decisive == decisive
        return Logic(
            _offset(operator), decisive, (*(left.operands if continues else [left]), right)
        )

    conditionaland = conditionalor

    def relation(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        left, operator = parts[0].children
        return Call(_offset(operator), f"_{operator}_", (left, parts[1]))

    addition = multiplication = relation

    def unary(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        operator, operand = parts[0].children[0], parts[1]
        number = operand.value if isinstance(operand, Literal) else None
        # The least int has no positive twin, so its sign must be part of the literal.
        if operator == "-" and type(number) is int and number > 0:
            return Literal(_offset(operator), -number)
        return Call(_offset(operator), f"{operator}_", (operand,))

    def member(self, parts: list[Any]) -> Any:
        return parts[0]

    primary = member

    def member_dot(self, parts: list[Any]) -> Node:
        return Select(_offset(parts[-1]), parts[0], parts[-1].strip("`"), optional=len(parts) == 4)

    def member_dot_arg(self, parts: list[Any]) -> Node:
        receiver, _, name, _, *arguments, _ = parts
        return Call(_offset(name), str(name), arguments[0] if arguments else (), receiver)

    def member_index(self, parts: list[Any]) -> Node:
        return Index(_offset(parts[1]), parts[0], parts[-2], optional=len(parts) == 5)

    def member_object(self, parts: list[Any]) -> Node:
        raise Fault("there are no message types; write a map, {'key': value}", _offset(parts[1]))

    def ident(self, parts: list[Any]) -> Node:
        return Name(_offset(parts[0]), "".join(parts))

    dot_ident = ident

    def ident_arg(self, parts: list[Any]) -> Node:
        name, _, *arguments, _ = parts
        return Call(_offset(name), str(name), arguments[0] if arguments else ())

    def dot_ident_arg(self, parts: list[Any]) -> Node:
        return self.ident_arg(parts[1:])

    def paren_expr(self, parts: list[Any]) -> Any:
        return parts[1]

    def exprlist(self, parts: list[Any]) -> tuple[Node, ...]:
        return _without_tokens(parts)

    def item(self, parts: list[Any]) -> Item:
        return Item(parts[-1], optional=len(parts) == 2)

    def entry(self, parts: list[Any]) -> tuple[Node, Item]:
        key, _, value = parts
        return key.value, Item(value, key.optional)

    def list_lit(self, parts: list[Any]) -> Node:
        return ListOf(_offset(parts[0]), _without_tokens(parts))

    def map_lit(self, parts: list[Any]) -> Node:
        return MapOf(_offset(parts[0]), _without_tokens(parts))

    def literal(self, parts: list[Any]) -> Node:
        token, offset = str(parts[0]), _offset(parts[0])
        match parts[0].type:
            case "NULL_LIT":
                return Literal(offset, None)
            case "BOOL_LIT":
                return Literal(offset, token == "true")
            case "INT_LIT":
                return Literal(offset, literals.whole_number(token, offset))
            case "UINT_LIT":
                return Literal(offset, UInt(literals.whole_number(token, offset)))
            case "FLOAT_LIT":
                return Literal(offset, literals.double(token, offset))
        return Literal(offset, literals.text(token, offset))
