"""Regular expressions, by RE2: the syntax that Kubernetes has, in time linear in the text."""

from typing import Any

from webhook.cel.errors import Fault, quoted
from webhook.cel.frame import Frame
from webhook.cel.library.conversions import bytes_of_string
from webhook.cel.library.registry import Library
from webhook.cel.values import utf8

library = Library()
TAKE_A_PATTERN = frozenset({"matches", "find", "findAll"})
# Caps a pattern at about 20,000 instructions, and so the time to compile or to refuse it.
_MEMORY_BYTES = 256 * 1024
_REFUSAL_COST = 50_000


class Pattern(str):
    """A string that has been compiled. It matches UTF-8, which spares RE2 counting code points."""

    program: Any
    size: int


def written(source: str, offset: int) -> Pattern:
    """A pattern that stands in the expression, and so may be quoted."""
    try:
        return _compile(source)
    except ValueError as error:
        raise Fault(f"bad regular expression: {quoted(str(error))}", offset) from None


def _compile(source: str) -> Pattern:
    import re2

    options = re2.Options()
    options.max_mem = _MEMORY_BYTES
    options.log_errors = False
    options.never_capture = True
    pattern = Pattern(source)
    try:
        pattern.program = re2.compile(utf8(source), options)
    except re2.error as error:
        reason = error.args[0]
        raise ValueError(
            reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        ) from None
    pattern.size = pattern.program.programsize
    return pattern


def _compiled(frame: Frame, source: str) -> Pattern:
    if isinstance(source, Pattern):
        return source
    frame.read(len(source))
    pattern: Pattern | None = frame.loaded.get(("pattern", source))
    if pattern is None:
        # Counted repeats and Unicode classes are expanded before RE2 checks the size.
        expansions = source.count("{") + source.lower().count("\\p")
        per_character = 20 if source.isascii() or "(?" not in source else 1_000
        frame.spend(500 + per_character * len(source) + 3_000 * expansions)
        try:
            pattern = frame.loaded["pattern", source] = _compile(source)
        except ValueError:
            frame.spend(_REFUSAL_COST)
            raise Fault("the string is not a regular expression that RE2 accepts") from None
        frame.spend(6 * pattern.size)
    return pattern


def _search(frame: Frame, pattern: Pattern, text: bytes, start: int = 0) -> Any:
    # At worst, every instruction runs at every byte.
    frame.spend(45 + ((len(text) - start + 1) * pattern.size >> 3))
    return pattern.program.search(text, start)


@library.function("matches", str, (str, Pattern))
@library.method("matches", str, (str, Pattern))
def _matches(frame: Frame, text: str, source: str) -> bool:
    return _search(frame, _compiled(frame, source), bytes_of_string(frame, text)) is not None


@library.method("find", str, (str, Pattern))
def _find(frame: Frame, text: str, source: str) -> str:
    return "".join(_find_all(frame, text, source, 1))


@library.method("findAll", str, (str, Pattern))
@library.method("findAll", str, (str, Pattern), int, cost=10)
def _find_all(frame: Frame, text: str, source: str, limit: int = -1) -> list[str]:
    pattern, raw = _compiled(frame, source), bytes_of_string(frame, text)
    found: list[str] = []
    start, last_end = 0, -1
    while len(found) != limit and start <= len(raw):
        match = _search(frame, pattern, raw, start)
        if match is None:
            break
        frame.spend(15)
        begin, end = match.span()
        # As in Go, an empty match right after another match doesn't count.
        if end != last_end:
            found.append(raw[begin:end].decode(errors="replace"))
        start = last_end = end
        if begin == end:
            start += 1
            while start < len(raw) and raw[start] & 0xC0 == 0x80:  # inside a code point
                start += 1
    return found
