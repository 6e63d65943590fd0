"""What can go wrong. No message may hold a value or a key from the bindings: they are secrets."""

from collections.abc import Iterable


class CelError(Exception):
    """An expression can't be compiled or evaluated. Its text is one line, safe to show."""


class Fault(Exception):
    """CEL's error value, which `||`, `&&`, `all` and `exists` may absorb."""

    def __init__(self, message: str, offset: int | None = None) -> None:
        self.message = message
        self.offset = offset

    def at(self, offset: int) -> None:
        if self.offset is None:
            self.offset = offset

    def locate(self, source: str) -> CelError:
        if self.offset is None:
            return CelError(self.message)
        lines = source[: self.offset].split("\n")
        line = f"line {len(lines)}, " if "\n" in source.rstrip() else ""
        return CelError(f"{line}column {len(lines[-1]) + 1}: {self.message}")


class OverBudget(Exception):
    """Ends the evaluation. It is no Fault, so that nothing can absorb it."""


def quoted(text: str) -> str:
    """A piece of the expression, short and with its control characters escaped."""
    return repr(text if len(text) <= 64 else f"{text[:61]}...")


def unknown(what: str, name: str, known: Iterable[str], offset: int) -> Fault:
    from difflib import get_close_matches

    by_lower = {each.lower(): each for each in sorted(known)}
    message = f"unknown {what} {quoted(name)}"
    if close := get_close_matches(name.lower(), by_lower, n=1):
        message += f"; did you mean {by_lower[close[0]]!r}?"
    elif 0 < len(by_lower) <= 16:
        message += f"; there are {', '.join(by_lower.values())}"
    return Fault(message, offset)
