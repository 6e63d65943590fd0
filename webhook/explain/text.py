"""An explanation for people: a heading, then labelled paragraphs, as `kubectl describe` has."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import click

from webhook import keys
from webhook.explain.model import (
    DomainChoice,
    Event,
    Explanation,
    GangReport,
    GangStatus,
    InTheWay,
    RankPlace,
    Reserved,
    Whereabouts,
    WorkloadInTheWay,
)
from webhook.manifests.formats.text import printable
from webhook.scheduler.moves.advice import Advice
from webhook.wording import by_when, counted, duration, some_of, table

_LABEL_WIDTH = 10
_WORKLOADS_SHOWN = 10
_PLACES_SHOWN = 8
_GANGS_SHOWN = 10
_COLOURS = {
    **dict.fromkeys(("denied", "stuck", "failed"), "red"),
    **dict.fromkeys(("waiting", "degraded"), "yellow"),
    **dict.fromkeys(("placed", "admitted"), "green"),
}
_STARTS = {
    "gate": "gang-scheduled by closeranks",
    "": "started one by one",
    None: "gang-scheduled if the nodes allow",
}
_RESERVED_FOR = {
    "Released": "on the way there",
    "Replacement": "that it lacks",
    "Queued": "when its turn comes",
}


class Table(NamedTuple):
    headings: Sequence[str]
    rows: list[list[str]]
    is_plain: bool = False  # a terminal leaves its headings out


Paragraph = Sequence[str | Table]


def render(account: Explanation, now: float) -> str:
    """Styled; `click.echo` drops the styles when it is not writing to a terminal."""
    subject, word = heading(account)
    state = click.style(word, fg=_COLOURS.get(word), bold=True)
    lines = [f"{click.style(printable(subject), bold=True)}: {state}"]
    for label, paragraph in paragraphs(account, now):
        for number, line in enumerate(line for part in paragraph for line in _lines(part)):
            margin = ("" if number else label).ljust(_LABEL_WIDTH)
            lines.append(f"  {click.style(margin, dim=True)}{printable(line)}".rstrip())
    return "\n".join(lines)


def heading(account: Explanation) -> tuple[str, str]:
    """The workload, and its state."""
    word = account.condition if account.condition in ("suspended", "failed") else account.state
    return f"{account.kind}/{account.name} in {account.namespace}", word.replace("-", " ")


def paragraphs(account: Explanation, now: float) -> list[tuple[str, Paragraph]]:
    """Each with its label, for the terminal and the page alike."""
    return [(label, paragraph) for label, paragraph in _paragraphs(account, now) if paragraph]


def _lines(part: str | Table) -> list[str]:
    if isinstance(part, str):
        return [part]
    return table(part.rows if part.is_plain else [list(map(str.upper, part.headings)), *part.rows])


def _paragraphs(account: Explanation, now: float) -> Iterator[tuple[str, Paragraph]]:
    yield "Why", account.why
    # Those that wait are the ones to read about.
    gangs = sorted(account.gangs, key=lambda gang: not gang.waits)
    for gang in gangs[:_GANGS_SHOWN]:
        yield "Pods", list(_pods(gang, named=len(gangs) > 1))
        if gang.status:
            yield "Phase", list(_phase(gang.status, gang.waits, now))
        yield "Waiting", gang.waits
        if gang.in_the_way:
            yield "Behind", list(_in_the_way(gang.in_the_way, now))
        if gang.move:
            yield "Move", list(_move(gang.move))
        if gang.status:
            yield "Reserved", [_reserved(room, now) for room in gang.status.reserved]
    if more := gangs[_GANGS_SHOWN:]:
        yield "Pods", [f"And {counted(len(more), 'more gang')}, which --format json lists."]
    if isinstance(account.ranks, list):
        yield "Ranks", [_ranks(account.ranks) if account.ranks else "It has no pods in a gang."]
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
    start = "independent, so they never wait for a domain" if account.independent else start
    yield f"{counted(account.gang_size, 'pod')}, {start} (policy {account.policy!r})"
    for role in account.roles if len(account.roles) > 1 else ():
        outside = "" if role.in_gang else ", free to run anywhere"
        yield f"{role.name}: {counted(role.pods, 'pod')}{outside}"


def _pods(gang: GangReport, *, named: bool) -> Iterator[str]:
    counts = ", ".join(f"{count} {state}" for state, count in gang.pods.items()) or "none"
    yield f"{counts} (the gang of {gang.name})" if named else counts
    yield from map(_place, gang.places[:_PLACES_SHOWN])
    if more := gang.places[_PLACES_SHOWN:]:
        yield f"{sum(place.pods for place in more)} in {counted(len(more), 'other domain')}"


def _place(place: Whereabouts) -> str:
    return f"{place.pods}{f' in {place.domain},' if place.domain else ''} on {some_of(place.nodes)}"


def _ranks(places: list[RankPlace]) -> Table:
    rows = [
        [
            "-" if each.rank is None else str(each.rank),
            each.pod,
            each.state,
            each.node or "-",
            "/".join(each.domains) or "-",
        ]
        for each in places
    ]
    return Table(("Rank", "Pod", "State", "Node", "Domains"), rows)


def _phase(status: GangStatus, waits: list[str], now: float) -> Iterator[str]:
    line = status.phase
    if status.position:
        line += f", number {status.position} in the queue"
    if status.expected_start:
        line += f", expected to start by {by_when(status.expected_start, now)} at the latest"
    yield f"{line} (gang/{status.name})"
    if status.message and status.message not in waits:
        yield status.message


def _in_the_way(found: InTheWay, now: float) -> Iterator[str | Table]:
    work = _summary(found.workloads)
    if not found.is_complete:
        yield f"{work} in the room that is kept for it, and maybe work of other namespaces."
    elif found.is_kept:
        yield f"{work} in {found.domain}, where room is kept for it."
    else:
        yield f"{work}, whose leaving would make room in {found.domain}."
    ends = [each.ends_by for each in found.workloads if each.ends_by]
    if unlimited := len(found.workloads) - len(ends):
        which = f"{unlimited} of them" if ends else "Each" if unlimited > 1 else "It"
        yield f"{which} {'have' if ends and unlimited > 1 else 'has'} no time limit."
    else:
        yield f"{'The last' if len(ends) > 1 else 'It'} should end by {by_when(max(ends), now)}."
    rows = [
        [
            f"{each.namespace}/{each.kind}/{each.name}",
            *map(str, (each.pods, each.accelerators, each.priority)),
            by_when(each.ends_by, now) if each.ends_by else "-",
        ]
        for each in found.workloads[:_WORKLOADS_SHOWN]
    ]
    yield Table(("Workload", "Pods", "Accelerators", "Priority", "Ends by"), rows)
    if more := found.workloads[_WORKLOADS_SHOWN:]:
        yield f"and {len(more)} more, which --format json lists"


def _summary(workloads: list[WorkloadInTheWay]) -> str:
    """Such as: 4 Jobs of research."""
    kinds = {each.kind for each in workloads}
    namespaces = sorted({each.namespace for each in workloads})
    noun = kinds.pop() if len(kinds) == 1 else "workload"
    return f"{counted(len(workloads), noun)} of {some_of(namespaces)}"


def _move(advice: Advice) -> Iterator[str | Table]:
    yield f'It could start now in {advice.domain}, if these had {keys.MOVABLE}: "true":'
    rows = [
        [each.title, str(each.pods), str(each.accelerators), some_of(each.new_nodes)]
        for each in advice.workloads[:_WORKLOADS_SHOWN]
    ]
    yield Table(("Workload", "Pods", "Accelerators", "Would go to"), rows)
    if more := advice.workloads[_WORKLOADS_SHOWN:]:
        yield f"and {len(more)} more, which --format json lists"


def _reserved(room: Reserved, now: float) -> str:
    # Room for its turn is renewed until that comes, so its end would mislead.
    ends_at = None if room.reason == "Queued" else room.until
    until = f", for another {duration(ends_at.timestamp() - now)}" if ends_at else ""
    pods = f"{counted(room.pods, 'pod')} {_RESERVED_FOR.get(room.reason, '')}".rstrip()
    return f"Room on {some_of(room.nodes)} for {pods}{until}"


def _candidates(domain: DomainChoice) -> Paragraph:
    if not domain.candidates:
        return []
    rows = [
        [each.domain, each.instance_type or "-", str(each.room), str(each.room_when_idle)]
        for each in domain.candidates
    ]
    shown = Table(("Domain", "Type", "Pods now", "When idle"), rows)
    more = domain.domains - len(rows)
    return [shown, f"and {more} more"] if more else [shown]


def _events(events: list[Event], now: float) -> Paragraph:
    rows = [[_age(event.time, now), event.reason, event.message] for event in events]
    return [Table(("When", "Reason", "Message"), rows, is_plain=True)] if rows else []


def _age(time: str, now: float) -> str:
    return f"{duration(now - datetime.fromisoformat(time).timestamp())} ago"
