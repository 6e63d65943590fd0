"""The nodes that are unwell, on probation or in a window, and what still runs on them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from webhook.capacity.fleet import Fleet
from webhook.capacity.records import RESIDENT
from webhook.views.model import NOTICE_STATES, NodeNotices, Notice, Tenant


def node_notices(fleet: Fleet, now: float) -> list[NodeNotices]:
    """The worst first."""
    table, by_slot = fleet.table, defaultdict[int, list[Notice]](list)
    for slot, notice in (*_marks(fleet), *_windows(fleet, now), *_probation(fleet, now)):
        by_slot[slot].append(notice)
    tenants = _tenants(fleet, list(by_slot))
    found = [
        NodeNotices(table.names[slot], sorted(notices, key=_rank), tenants[slot])
        for slot, notices in by_slot.items()
    ]
    return sorted(found, key=lambda node: (_rank(node.notices[0]), node.name))


def _rank(notice: Notice) -> tuple[int, float]:
    start = notice.since.timestamp() if notice.state == "window-ahead" and notice.since else 0
    return NOTICE_STATES.index(notice.state), start


def _marks(fleet: Fleet) -> Iterator[tuple[int, Notice]]:
    health, changed_at = fleet.health, fleet.table.conditions.changed_at
    for slot in np.flatnonzero(health.unwell | health.ignored).tolist():
        for mark in health.marks_on(slot):
            since = None if mark.is_label else _time(changed_at[mark.key].item(slot))
            yield slot, Notice("unwell" if health.unwell[slot] else "ignored", str(mark), since)


def _windows(fleet: Fleet, now: float) -> Iterator[tuple[int, Notice]]:
    for window, slots, starts, ends in fleet.windows.upcoming(now):
        cause = window.name + " (booked)" * bool(window.users)
        for slot, start, end in zip(slots.tolist(), starts.tolist(), ends.tolist(), strict=True):
            notice = Notice("window-ahead", cause, _time(start), _time(end))
            notice.state = "in-window" if start <= now else notice.state
            yield slot, notice


def _probation(fleet: Fleet, now: float) -> Iterator[tuple[int, Notice]]:
    probation = fleet.probation
    for slot in probation.slots(now).tolist():
        for cause, times in zip(
            ("recovered from a fault", "gangs failed here first"), probation.causes, strict=True
        ):
            if (since := times.item(slot)) and (until := since + probation.seconds) > now:
                yield slot, Notice("probation", cause, _time(since), _time(until))


def _tenants(fleet: Fleet, slots: list[int]) -> defaultdict[int, list[Tenant]]:
    """Pods with accelerators, or in a gang, by their controllers."""
    pods, nodes = fleet.pods, np.zeros(fleet.table.capacity, bool)
    nodes[slots] = True
    counts, accelerators = Counter[tuple[int, str, str, str]](), Counter[object]()
    for row in pods.on(nodes).tolist():
        traits = pods.traits(row)
        if traits.footprint.priority < RESIDENT and (traits.gang or traits.footprint.accelerators):
            name = fleet.pod_names.get(pods.uids[row]) or pods.name(row)
            kind, name = (traits.owner.kind, traits.owner.name) if traits.owner else ("Pod", name)
            counts[key := (pods.slots.item(row), traits.namespace, kind, name)] += 1
            accelerators[key] += traits.footprint.accelerators
    found = defaultdict(list)
    for key, count in sorted(counts.items()):
        found[key[0]].append(Tenant(*key[1:], count, accelerators[key]))
    return found


def _time(moment: float) -> datetime | None:
    return datetime.fromtimestamp(int(moment), UTC) if 0 < moment < math.inf else None
