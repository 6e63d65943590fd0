"""Bits of English that many messages share."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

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


def period(seconds: float) -> str:
    """As a policy would have it: 2h30m."""
    if seconds < 60:
        return f"{max(round(seconds, 1), 0):g}s"
    left, parts = round(seconds), []
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        number, left = divmod(left, size)
        parts += [f"{number}{unit}"] if number else []
    return "".join(parts)


def by_when(moment: datetime, now: float) -> str:
    """Such as: 18:40 UTC (in 2h59m). People plan by it, so it is rounded up, to the minute."""
    left = moment.timestamp() - now
    clock = datetime.fromtimestamp(math.ceil(moment.timestamp() / 60) * 60, UTC)
    is_today = clock.date() == datetime.fromtimestamp(now, UTC).date()
    day = "" if is_today else f"{clock:%b %d} "
    wait = f"in {period(math.ceil(left / 60) * 60)}" if left > 0 else "due now"
    return f"{day}{clock:%H:%M} UTC ({wait})"


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
