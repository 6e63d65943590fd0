"""The standard string functions and the string extensions. Places count code points."""

from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library.registry import Library

library = Library()
# Unicode's White_Space. Python's own idea of it takes in four control characters too.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_QUOTED = {
    ord(raw): f"\\{name}" for raw, name in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)
}


@library.function("size", (str, bytes, list, dict), cost=2)
@library.method("size", (str, bytes, list, dict), cost=2)
def _size(frame: Frame, value: Any) -> int:
    return len(value)


@library.method("contains", str, str, cost=4)
def _contains(frame: Frame, text: str, part: str) -> bool:
    frame.search(text, part)
    return part in text


@library.method("startsWith", str, str, cost=4)
def _starts_with(frame: Frame, text: str, part: str) -> bool:
    frame.read(len(part))
    return text.startswith(part)


@library.method("endsWith", str, str, cost=4)
def _ends_with(frame: Frame, text: str, part: str) -> bool:
    frame.read(len(part))
    return text.endswith(part)


def _place(text: str, place: int) -> int:
    if not 0 <= place <= len(text):
        raise Fault("the index is out of range for the string")
    return place


@library.method("charAt", str, int, cost=4)
def _char_at(frame: Frame, text: str, place: int) -> str:
    return text[_place(text, place) : place + 1]


@library.method("indexOf", str, str)
@library.method("indexOf", str, str, int, cost=10)
def _index_of(frame: Frame, text: str, part: str, start: int = 0) -> int:
    frame.search(text, part)
    return text.find(part, _place(text, start))


@library.method("lastIndexOf", str, str)
@library.method("lastIndexOf", str, str, int, cost=10)
def _last_index_of(frame: Frame, text: str, part: str, start: int | None = None) -> int:
    frame.search(text, part)
    return text.rfind(part, 0, None if start is None else _place(text, start) + len(part))


@library.method("substring", str, int)
@library.method("substring", str, int, int, cost=10)
def _substring(frame: Frame, text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else _place(text, end)
    if _place(text, start) > end:
        raise Fault("the substring starts after its end")
    frame.write(end - start)
    return text[start:end]


def _ascii(frame: Frame, text: str) -> bytes:
    """Bytes change case in ASCII only, which is what is wanted."""
    frame.write(len(text) * (1 if text.isascii() else 32))
    return text.encode(errors="surrogatepass")


@library.method("lowerAscii", str, cost=7)
def _lower(frame: Frame, text: str) -> str:
    return _ascii(frame, text).lower().decode(errors="surrogatepass")


@library.method("upperAscii", str, cost=7)
def _upper(frame: Frame, text: str) -> str:
    return _ascii(frame, text).upper().decode(errors="surrogatepass")


@library.method("trim", str, cost=5)
def _trim(frame: Frame, text: str) -> str:
    frame.write(2 * len(text))
    return text.strip(_SPACE)


@library.method("reverse", str, cost=5)
def _reverse(frame: Frame, text: str) -> str:
    frame.write(len(text))
    return text[::-1]


@library.method("replace", str, str, str)
@library.method("replace", str, str, str, int, cost=12)
def _replace(frame: Frame, text: str, old: str, new: str, limit: int = -1) -> str:
    frame.search(text, old)
    count = text.count(old) if limit < 0 else min(text.count(old), limit)
    frame.search(text, old)
    frame.write(len(text) + count * (len(new) + 4))
    return text.replace(old, new, count)


@library.method("split", str, str)
@library.method("split", str, str, int, cost=12)
def _split(frame: Frame, text: str, separator: str, limit: int = -1) -> list[str]:
    frame.search(text, separator)
    count = text.count(separator) + 1 if separator else len(text)
    count = count if limit < 0 else min(count, limit)
    if count == 0:
        return []
    frame.spend(count)
    frame.write(len(text))
    if separator:
        return text.split(separator, count - 1)
    return [*text[: count - 1], text[count - 1 :]]


@library.method("join", list)
@library.method("join", list, str, cost=12)
def _join(frame: Frame, items: list[Any], separator: str = "") -> str:
    frame.spend(len(items))
    if not set(map(type, items)) <= {str}:
        raise Fault("join() needs a list of strings")
    frame.write(sum(map(len, items)) + len(separator) * len(items))
    return separator.join(items)


@library.function("strings.quote", str, cost=6)
def _quote(frame: Frame, text: str) -> str:
    frame.spend(len(text))
    return f'"{text.translate(_QUOTED)}"'
