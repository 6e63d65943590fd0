"""Bits of English that many messages share."""

from collections.abc import Sequence

_NAMES_SHOWN = 4


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str]) -> str:
    more = names[_NAMES_SHOWN:]
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {len(more)} more" if more else "")


def duration(seconds: float) -> str:
    """In one unit, as kubectl gives an age."""
    units = (("d", 86_400), ("h", 3600), ("m", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{max(int(seconds), 0) // size}{unit}"


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
