"""What was read of a cluster or a snapshot, and all that `capacity` and the pages show of it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from webhook.capacity.fleet import Fleet
from webhook.scheduler.cache.controls import Action, Control
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.moves.advice import Advice
from webhook.scheduler.status import Gang
from webhook.views.counting import capacity_report
from webhook.views.gangs import GangPods
from webhook.views.model import CapacityReport
from webhook.views.standings import Standing, standings
from webhook.views.work import Work, all_work

Moves = Mapping[GangKey, Advice]


class Reading(NamedTuple):
    fleet: Fleet
    gang_pods: GangPods
    gangs: list[Gang]
    source: str  # a file's name or a cluster's address
    now: float
    has_policies: bool  # other than the packaged defaults
    notes: Sequence[str] = ()  # on what could not be read
    has_nodes: bool = True  # false for a reader who sees one namespace
    controls: Sequence[Control] = ()
    moves: Moves = MappingProxyType({})

    def with_moves(self) -> "Reading":
        """It searches the fleet, which must have every pod."""
        return self._replace(moves=self.gang_pods.adviser.advise(self.fleet, self.gangs, self.now))


class View(NamedTuple):
    now: float
    capacity: CapacityReport
    queue: list[Standing]
    work: list[Work]
    controls: list[Control]  # the holds and tops that are in force, oldest first


def view_of(reading: Reading) -> View:
    fleet, gangs = reading.fleet, standings(reading.gangs, reading.fleet.worths)
    return View(
        reading.now,
        capacity_report(fleet, reading.gang_pods, gangs, reading.now, reading.moves),
        [gang for gang in gangs if gang.waiting_pods],
        all_work(fleet, reading.gang_pods, gangs),
        sorted(filter(_is_in_force, reading.controls), key=lambda control: control.created),
    )


def _is_in_force(control: Control) -> bool:
    lasts = control.spec.action in (Action.HOLD, Action.TOP)
    return lasts and control.status is not None and control.status.accepted
