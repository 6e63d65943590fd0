"""An explanation for people: a heading, then labelled paragraphs, as `kubectl describe` has."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import click

from webhook.explain.model import DomainChoice, Event, Explanation, GangReport, Whereabouts
from webhook.manifests.formats.text import printable
from webhook.wording import counted

_LABEL_WIDTH = 10
_NODES_SHOWN = 4
_PLACES_SHOWN = 8
_GANGS_SHOWN = 10
_COLOURS = {"denied": "red", "waiting": "yellow", "placed": "green", "admitted": "green"}
_STARTS = {
    "gate": "held at the gate until all fit",
    "": "started one by one",
    None: "held at the gate if the nodes allow",
}
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))


def render(account: Explanation, now: float) -> str:
    """Styled; `click.echo` drops the styles when it is not writing to a terminal."""
    subject = printable(f"{account.kind}/{account.name} in {account.namespace}")
    state = click.style(account.state.replace("-", " "), fg=_COLOURS.get(account.state), bold=True)
    lines = [f"{click.style(subject, bold=True)}: {state}"]
    for label, paragraph in _paragraphs(account, now):
        for number, line in enumerate(paragraph):
            margin = ("" if number else label).ljust(_LABEL_WIDTH)
            lines.append(f"  {click.style(margin, dim=True)}{printable(line)}".rstrip())
    return "\n".join(lines)


def _paragraphs(account: Explanation, now: float) -> Iterator[tuple[str, Sequence[str]]]:
    yield "Why", account.why
    # Those that wait are the ones to read about.
    gangs = sorted(account.gangs, key=lambda gang: not gang.waits)
    for gang in gangs[:_GANGS_SHOWN]:
        yield "Pods", list(_pods(gang, named=len(gangs) > 1))
        yield "Waiting", gang.waits
    if more := gangs[_GANGS_SHOWN:]:
        yield "Pods", [f"And {counted(len(more), 'more gang')}, which --format json lists."]
    if account.roles:
        yield "Gang", list(_gang(account))
    if level := account.level:
        strength = f"left to {account.backend}" if level.strength == "delegated" else level.strength
        yield "Level", [f"{level.name}, {strength} ({level.key})", *level.why]
    if domain := account.domain:
        yield "Domain", [domain.value or "none", *domain.why]
        yield "Room", _candidates(domain)
    yield "Events", _events(account.events, now)
    for finding in account.findings:
        yield finding.severity.title(), [f"{finding.message} [{finding.rule}]"]
    yield "Note", account.notes


def _gang(account: Explanation) -> Iterator[str]:
    start = _STARTS.get(account.backend, f"started by {account.backend}")
    yield f"{counted(account.gang_size, 'pod')}, {start} (policy {account.policy!r})"
    for role in account.roles if len(account.roles) > 1 else ():
        outside = "" if role.in_gang else ", free to run anywhere"
        yield f"{role.name}: {counted(role.pods, 'pod')}{outside}"


def _pods(gang: GangReport, *, named: bool) -> Iterator[str]:
    counts = ", ".join(f"{count} {state}" for state, count in gang.pods.items())
    yield f"{counts} (the gang of {gang.name})" if named else counts
    yield from map(_place, gang.places[:_PLACES_SHOWN])
    if more := gang.places[_PLACES_SHOWN:]:
        yield f"{sum(place.pods for place in more)} in {counted(len(more), 'other domain')}"


def _place(place: Whereabouts) -> str:
    nodes = ", ".join(place.nodes[:_NODES_SHOWN])
    if more := place.nodes[_NODES_SHOWN:]:
        nodes += f" and {len(more)} more"
    return f"{place.pods}{f' in {place.domain},' if place.domain else ''} on {nodes}"


def _candidates(domain: DomainChoice) -> list[str]:
    if not domain.candidates:
        return []
    rows = [
        [each.domain, each.instance_type or "-", str(each.room), str(each.room_when_idle)]
        for each in domain.candidates
    ]
    lines = _table([["DOMAIN", "TYPE", "PODS NOW", "WHEN IDLE"], *rows])
    more = domain.domains - len(rows)
    return [*lines, f"and {more} more"] if more else lines


def _events(events: list[Event], now: float) -> list[str]:
    return _table([[_age(event.time, now), event.reason, event.message] for event in events])


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _age(time: str, now: float) -> str:
    seconds = max(int(now - datetime.fromisoformat(time).timestamp()), 0)
    unit, size = next(((u, size) for u, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{seconds // size}{unit} ago"
