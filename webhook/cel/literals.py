"""The values of number, string and bytes tokens."""

import math
import re

from webhook.cel.errors import Fault, quoted
from webhook.cel.values import utf8

_ESCAPE = re.compile(r"(\\(?:[0-3][0-7]{2}|[xX]\w{2}|u\w{4}|U\w{8}|.))", re.DOTALL | re.ASCII)
_NAMED = dict(zip("abfnrtv\\?\"'`", b"\a\b\f\n\r\t\v\\?\"'`", strict=True))
_HEX = re.compile(r"[0-9a-fA-F]+")


def whole_number(token: str, offset: int) -> int:
    hexadecimal = token[:2] in ("0x", "0X")
    digits = token[2 if hexadecimal else 0 :].rstrip("uU").lstrip("0") or "0"
    if len(digits) > 20:
        raise Fault("this number is out of range", offset)
    return int(digits, 16 if hexadecimal else 10)


def double(token: str, offset: int) -> float:
    if math.isinf(value := float(token)):
        raise Fault("this number is out of range", offset)
    return value


def text(token: str, offset: int) -> str | bytes:
    quotation = token.lstrip("bBrR")
    prefix = token[: -len(quotation)].lower()
    quotes = 3 if quotation[:3] in ('"""', "'''") else 1
    body = quotation[quotes:-quotes].replace("\r\n", "\n").replace("\r", "\n")
    # Plain text and escapes alternate.
    pieces = [body] if "r" in prefix else _ESCAPE.split(body)
    if "b" in prefix:
        return b"".join(
            bytes([_code(piece, offset, "xX")]) if place % 2 else utf8(piece)
            for place, piece in enumerate(pieces)
        )
    return "".join(
        chr(_code(piece, offset, "xXuU")) if place % 2 else piece
        for place, piece in enumerate(pieces)
    )


def _code(escape: str, offset: int, hex_letters: str) -> int:
    letter, digits = escape[1], escape[2:]
    if letter in _NAMED:
        return _NAMED[letter]
    if letter in "0123" and digits:
        return int(escape[1:], 8)
    if letter in hex_letters and _HEX.fullmatch(digits):
        code = int(digits, 16)
        if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
            return code
    raise Fault(
        f"a backslash can't come before {quoted(escape[1:])}; double it, or write r'...'", offset
    )
