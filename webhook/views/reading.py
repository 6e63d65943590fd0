"""What was read of a cluster or a snapshot, and all that a page shows of it."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.capacity.fleet import Fleet
from webhook.scheduler.status import Gang
from webhook.views.counting import capacity_report
from webhook.views.gangs import GangPods
from webhook.views.model import CapacityReport
from webhook.views.standings import Standing, standings
from webhook.views.work import Work, all_work


class Reading(NamedTuple):
    fleet: Fleet
    gang_pods: GangPods
    gangs: list[Gang]
    source: str  # a file's name or a cluster's address
    now: float
    has_policies: bool  # other than the packaged defaults
    notes: Sequence[str] = ()  # on what could not be read
    has_nodes: bool = True  # false for a reader who sees one namespace


class View(NamedTuple):
    now: float
    capacity: CapacityReport
    queue: list[Standing]
    work: list[Work]


def view_of(reading: Reading) -> View:
    fleet, gangs = reading.fleet, standings(reading.gangs, reading.fleet.worths)
    return View(
        reading.now,
        capacity_report(fleet, reading.gang_pods, gangs, reading.now),
        [gang for gang in gangs if gang.waiting_pods],
        all_work(fleet, reading.gang_pods, gangs),
    )
