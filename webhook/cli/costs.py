"""The values of `simulate --checkpoint` and `--slowdown`."""

import math
import re
from collections.abc import Iterable

import click

from webhook.policy.durations import parse_duration
from webhook.simulate.nodes import Site

_SLOWDOWN = re.compile(r"\s*([^=\s]+)\s*=\s*([0-9]{1,4}(?:\.[0-9]+)?)\s*%\s*")


def read_checkpoint(_context: click.Context, _option: click.Parameter, text: str | None) -> float:
    try:
        return math.inf if text is None else parse_duration(text)
    except ValueError as cause:
        raise click.BadParameter(f"{text!r} is not a duration such as 10m: {cause}.") from None


def read_slowdowns(
    _context: click.Context, _option: click.Parameter, texts: Iterable[str]
) -> dict[str, float]:
    slowdowns: dict[str, float] = {}
    for text in texts:
        if not (given := _SLOWDOWN.fullmatch(text)):
            raise click.BadParameter(
                f"{text!r} is not a level and a percentage from 0 to 9999, such as bottom=20%."
            )
        if given[1] in slowdowns:
            raise click.BadParameter(f"{given[1]!r} is given twice.")
        slowdowns[given[1]] = float(given[2]) / 100
    return slowdowns


def check_levels(levels: Iterable[str], site: Site) -> None:
    for level in levels:
        if not (reason := site.context.policies.levels.unknown(level)) and not site.domains(level):
            reason = f"No node has the level {level!r}."
        if reason:
            raise click.BadParameter(reason, param_hint="'--slowdown'")
