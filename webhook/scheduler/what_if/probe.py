"""A gang that doesn't exist. It is in no cache, and in the queue only between two steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from webhook.fit.gang_spec import GangSpec
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.gang.assumed import AssumedPods
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.info import GangInfo, Rank
from webhook.scheduler.gang.levels import settled
from webhook.scheduler.gang.lifecycle import GangState
from webhook.scheduler.session import Session
from webhook.scheduler.timers import Timers


class Probe(NamedTuple):
    """A Job as admission would store it."""

    pod: PodInfo  # they are all alike
    pods: int
    spec: GangSpec
    owner: Owner | None
    is_gated: bool  # or else its pods go straight to kube-scheduler
    max_runtime: float  # its policy's, or infinity


def as_a_gang(probe: Probe, gangs: Gangs, now: float) -> GangInfo:
    pod = replace(probe.pod, since=now)
    gang = GangInfo(
        cache=gangs.cache,
        timers=Timers(),  # which nobody reads
        state=GangState(pod.gang),
        assumed=AssumedPods(),
        workload=pod.controller or pod.reference,
        owner=probe.owner,
        spec=probe.spec,
        is_unmanaged=not probe.is_gated,
        wanted=probe.pods,
        waiting=[Rank(number, probe.spec.role, pod) for number in range(probe.pods)],
        placed=[],
        leaving=[],
        revisions=[],
    )
    return settled(gang, now)[0]


@contextmanager
def in_the_queue(gang: GangInfo, session: Session, now: float) -> Iterator[None]:
    """Nothing in the block may yield to the scheduler, which would give the gang room."""
    gangs, teams, demand = session.gangs, session.gangs.teams, None
    try:
        if teams:
            teams.note(gang)
            demand = teams.enqueue(gang, gang.waiting, had_room=False)
        gangs.queue.put(gang, gang.request(gang.waiting, now), gang.wanted, demand)
        yield
    finally:
        gangs.queue.remove(gang.key)
        session.forget_attempt(gang.key)
        if teams:
            teams.forget(gang.key)
