"""When nodes are taken away: by a MaintenanceWindow, by GKE, or at the end of a Capacity Block."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import numpy as np

from webhook.capacity.arrays import Floats, Ids
from webhook.capacity.capacity_blocks import CapacityBlocks
from webhook.capacity.table import NodeTable
from webhook.workloads.selectors import Selector, matches

DAY = 86_400.0
GKE_LABEL = "cloud.google.com/scheduled-maintenance-time"  # in Unix seconds
_GKE_SECONDS = 4 * 3600.0  # a guess, as the label gives no end
_LATEST = 253_370_764_800  # the year 9999 begins


class Work(NamedTuple):
    """What windows and probation ask of a gang or a pod."""

    namespace: str
    namespace_labels: Mapping[str, str]
    labels: Mapping[str, str]  # of its pods
    limit: float  # in seconds, or 0 for none
    pods: int = 1
    has_started: bool = False


class Users(NamedTuple):
    namespaces: tuple[str, ...]  # patterns
    namespace_selector: Selector
    pod_selector: Selector

    def include(self, work: Work) -> bool:
        return (
            any(fnmatchcase(work.namespace, each) for each in self.namespaces or ("*",))
            and matches(self.namespace_selector, work.namespace_labels)
            and matches(self.pod_selector, work.labels)
        )


class Schedule(NamedTuple):
    start: datetime  # in the zone whose clocks it follows
    seconds: float
    every_days: int = 0

    def occurrence(self, now: float) -> tuple[float, float] | None:
        """The start and the end of the first that has not ended."""
        first, step = self.start.timestamp(), self.every_days
        # One fewer, since a day is not always as long.
        past = max(int((now - first - self.seconds) // (step * DAY)) - 1, 0) if step else 0
        for number in range(past, past + 4) if step else [0]:
            start = (self.start + timedelta(number * step)).timestamp()
            if now < start + self.seconds:
                return start, start + self.seconds
        return None


class Window(NamedTuple):
    kind: Literal["MaintenanceWindow", "GKE", "CapacityBlock"]
    name: str
    nodes: Selector = ()
    schedule: Schedule | None = None  # None where each node has its own time
    lead_seconds: float = 0  # before its start, in which work with no limit doesn't begin
    drains: bool = False  # what still runs there at its start is stopped
    users: Users | None = None

    def admits(self, work: Work) -> bool:
        return self.users is not None and self.users.include(work)


class Occurrence(NamedTuple):
    """One time that a window is open. The arrays have an entry for each of its nodes."""

    window: Window
    slots: Ids
    starts: Floats
    ends: Floats  # infinite for nodes that don't come back

    def begun_by(self, moment: float) -> "Occurrence":
        chosen = self.starts <= moment
        return Occurrence(self.window, self.slots[chosen], self.starts[chosen], self.ends[chosen])

    def __str__(self) -> str:
        start, end = self.starts.min().item(), self.ends.max().item()
        if self.window.kind == "CapacityBlock":
            return f"a Capacity Block that drains by {_clock(self.starts.max().item())} UTC"
        what = (
            "GKE's maintenance"
            if self.window.kind == "GKE"
            else f"the MaintenanceWindow {self.window.name}"
        )
        return f"{what} ({_clock(start)} until {_clock(end)} UTC)"


class Windows:
    """False if no node has any."""

    def __init__(
        self, table: NodeTable, planned: tuple[Window, ...], blocks: CapacityBlocks
    ) -> None:
        self.planned = planned
        self._blocks = blocks
        self._table = table
        self._version = -1
        self._slots: list[tuple[Window, Ids]] = []
        self._of_nodes: list[Occurrence] = []
        self._upcoming: tuple[float, float, list[Occurrence]] | None = None  # from when, until when

    def __bool__(self) -> bool:
        self._refresh()
        return bool(self._slots or self._of_nodes)

    def upcoming(self, now: float) -> list[Occurrence]:
        """The first of each window that has not ended."""
        self._refresh()
        if not (self._upcoming and self._upcoming[0] <= now < self._upcoming[1]):
            found = list(self._not_ended(now))
            self._upcoming = now, min((each.ends.min() for each in found), default=math.inf), found
        return self._upcoming[2]

    def _not_ended(self, now: float) -> Iterator[Occurrence]:
        for window, slots in self._slots:
            if window.schedule and (times := window.schedule.occurrence(now)):
                yield Occurrence(window, slots, *(np.full(len(slots), each) for each in times))
        for window, slots, starts, ends in self._of_nodes:
            if (lasts := ends > now).any():
                yield Occurrence(window, slots[lasts], starts[lasts], ends[lasts])

    def closed_to(self, work: Work, now: float, within: float = 0) -> list[Occurrence]:
        """Where it may not start, now or `within` so many seconds."""
        others = (each for each in self.upcoming(now) if not each.window.admits(work))
        closed = (each.begun_by(now + within + reach(each.window, work)) for each in others)
        return [each for each in closed if len(each.slots)]

    def ends(self, now: float) -> list[float]:
        """In order, and for a window that repeats the next two."""
        found: set[float] = set()
        for each in self.upcoming(now):
            found.update(each.ends.tolist())
            schedule = each.window.schedule
            if schedule and (following := schedule.occurrence(each.ends.item(0))):
                found.add(following[1])
        return sorted(found - {math.inf})

    def _refresh(self) -> None:
        table = self._table
        if self._version == table.version:
            return
        self._version = table.version
        each = (
            (w, np.flatnonzero(table.labels.selecting(w.nodes) & table.present))
            for w in self.planned
        )
        self._slots = [(window, slots) for window, slots in each if len(slots)]
        self._of_nodes, self._upcoming = [], None
        if column := table.labels.columns.get(GKE_LABEL):
            starts = np.array([_unix_time(value) for value in column.values])[column.ids]
            self._add(Window("GKE", "gke-maintenance"), starts, _GKE_SECONDS)
        if (drains_at := self._blocks.drains_at(table)) is not None:
            self._add(Window("CapacityBlock", "capacity-block"), drains_at, math.inf)

    def _add(self, window: Window, starts: Floats, seconds: float) -> None:
        if len(slots := np.flatnonzero(starts < _LATEST)):
            self._of_nodes.append(Occurrence(window, slots, starts[slots], starts[slots] + seconds))


def reach(window: Window, work: Work) -> float:
    """How long before its start a window is closed to this work. A gang that runs is better off
    whole for as long as it can be, so its new pods may go anywhere until a window opens."""
    return 0 if work.has_started else work.limit or window.lead_seconds


def _unix_time(label: str | None) -> float:
    return float(label) if label and label.isascii() and label.isdecimal() else math.inf


def _clock(moment: float) -> str:
    return f"{datetime.fromtimestamp(max(moment, 0), UTC):%Y-%m-%d %H:%M}"
