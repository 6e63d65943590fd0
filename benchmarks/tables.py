"""What a benchmark reports, and how it is printed."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Check:
    """One target, and how it came out."""

    measure: str
    measured: str  # the raw figures, ours first
    target: str
    figure: str
    met: bool


def at_most(measure: str, measured: str, figure: float, limit: float, unit: str = "x") -> Check:
    shown = f"{number(figure)}{unit}"
    return Check(measure, measured, f"at most {limit:g}{unit}", shown, figure <= limit)


def ratio(measure: str, our_seconds: float, their_seconds: float, limit: float) -> Check:
    return at_most(measure, beside(our_seconds, their_seconds), our_seconds / their_seconds, limit)


def at_least(measure: str, measured: str, figure: float, limit: float, unit: str = "x") -> Check:
    shown = f"{number(figure)}{unit}"
    return Check(measure, measured, f"at least {limit:g}{unit}", shown, figure >= limit)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        lines = ["| " + " | ".join(map(str, row)) + " |" for row in (self.header, *self.rows)]
        return "\n".join([lines[0], "|---" * len(self.header) + "|", *lines[1:]])


@dataclass(frozen=True)
class Report:
    checks: Sequence[Check] = ()
    details: Sequence[Table] = field(default=())
    skipped: str = ""  # why

    def __str__(self) -> str:
        if self.skipped:
            return f"Skipped: {self.skipped}"
        rows = [
            (c.measure, c.measured, c.target, c.figure, "met" if c.met else "**missed**")
            for c in self.checks
        ]
        targets = [Table(("Measure", "Measured", "Target", "Figure", "Result"), rows)]
        return "\n\n".join(map(str, [*(targets if rows else ()), *self.details]))


def number(value: float) -> str:
    """Three digits, or two decimals at most: no benchmark here repeats more closely."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.{1 if value >= 9.995 else 2}f}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def beside(ours: float, theirs: float) -> str:
    return f"{duration(ours)} against {duration(theirs)}"
