"""The placer's own reasoning, run once on a reading of the cluster. Nothing is written."""

from collections.abc import Iterable

import msgspec

from webhook.capacity.fleet import Fleet
from webhook.capacity.records import PodRecord
from webhook.fit.diagnosis import described
from webhook.placement.giving_up import why_waiting_is_useless
from webhook.placement.joining import Joiner
from webhook.placement.members import read_member
from webhook.placement.owners import read_owner
from webhook.placement.phases import Phase, phase_of, ready_units
from webhook.placement.placer import Placer
from webhook.placement.reservations import Reservations
from webhook.placement.standing import Standing
from webhook.placement.starting import find_start
from webhook.placement.volumes import Volumes
from webhook.placement.waits import why_waiting
from webhook.workloads.kinds import Kinds
from webhook.workloads.objects import Json
from webhook.workloads.workload import Workload

# The leader keeps both kinds of room in memory only, so a reading of the cluster can't see them.
_IF_STILL_HELD = (
    "If it stays gated, that room is kept for another gang, which its Events will say, or no "
    "placer is running. `closeranks release --all` lets gated pods go without one."
)


class Rehearsal:
    def __init__(
        self,
        fleet: Fleet,
        kinds: Kinds,
        workload: Workload,
        gang_pods: Iterable[Json],
        volumes: Volumes,
        now: float,
    ) -> None:
        placer = Placer(fleet)
        self._world, self._now = placer.world, now
        self._world.volumes = volumes
        placer.change_owner(None, read_owner(workload) if workload.kind.group else None)
        for pod in gang_pods:
            footprint = msgspec.convert(pod, PodRecord).footprint
            if member := read_member(pod, footprint, kinds, now):
                placer.put_member(member, now)
        self._world.promises.adopt(self._world.roster.members.values(), now)

    def why_gated(self, pods: list[Json]) -> str | None:
        """For the pods of one gang."""
        roster = self._world.roster
        members = (roster.members.get(pod["metadata"]["uid"]) for pod in pods)
        if (member := next(filter(None, members), None)) is None:
            return None
        standing = Standing(self._world, roster.gangs[member.gang])
        phase = phase_of(standing, self._now)
        if where := self._room(standing, phase):
            return f"There is room for it now, in {where}. {_IF_STILL_HELD}"
        if why := why_waiting_is_useless(standing, phase, self._now):
            return f"The placer will leave it to the scheduler: {why}."
        wait = why_waiting(standing, phase, Reservations(self._world.fleet), self._now)
        return wait.message if wait else None

    def _room(self, standing: Standing, phase: Phase) -> str | None:
        fit = None
        if phase is Phase.STARTING and (start := find_start(standing, self._now)):
            fit = start.fit
        elif phase is Phase.JOINING:
            joiner = Joiner(standing, standing.present, self._now)
            fit = joiner.fit(ready_units(standing, self._now)[0], preempt=True)
        return described(fit.domain) if fit else None
