"""One team has borrowed the whole fleet, and the other wants a leaf: closeranks beside Kueue."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple

from benchmarks.sides import for_kueue, set_up_kueue
from benchmarks.tables import Report, Table, at_most, duration
from tests import builders
from tests.builders import Json
from tests.harness import ControlPlane, kueue, wait_for
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import await_running, create_all, domains, hosts, pods_of, uids
from tests.harness.launching import launched, why_not

TEAMS = OWNER, BORROWER = "owner", "borrower"
LEAVES, LEAF_NODES, JOB_NODES = "abcd", 16, 4
_HALF = len(LEAVES) * LEAF_NODES * 8 // 2
_PATIENCE_SECONDS = 60
_FAIR = "[fairSharing, {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}]"
# By arrangement, how many Jobs of each leaf end and are replaced before the gang comes.
_ARRANGEMENTS = {"The newest Jobs share a leaf": 0, "The newest Jobs are in all leaves": 2}

_Adapt = Callable[[Json], Json]


class _Outcome(NamedTuple):
    seconds: float | None  # until all of the gang was bound, in one leaf
    stopped: int  # Jobs

    def __str__(self) -> str:
        start = f"Starts in {duration(self.seconds)}" if self.seconds else "Doesn't start"
        return f"{start}; {self.stopped} Jobs stopped"


@contextmanager
def _with_closeranks(cluster: ControlPlane) -> Iterator[_Adapt]:
    shares = (
        builders.policy(team, "Share", match={"namespaces": [team]}, accelerators=_HALF)
        for team in TEAMS
    )
    with Closeranks(cluster, policies=shares):
        yield lambda job: job


@contextmanager
def _with_kueue(cluster: ControlPlane, *flags: str) -> Iterator[_Adapt]:
    lending = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    with launched(cluster, {"kueue": flags}):
        queues = (kueue.cluster_queue(team, {"all": _HALF}, **lending) for team in TEAMS)
        set_up_kueue(cluster, *queues)
        for team in TEAMS:
            cluster.create(kueue.local_queue(team), team)
        yield for_kueue


_SIDES: dict[str, Callable[[ControlPlane], AbstractContextManager[_Adapt]]] = {
    "closeranks": _with_closeranks,
    "Kueue": _with_kueue,
    "Kueue with fair sharing": lambda cluster: _with_kueue(cluster, _FAIR),
}


def _play(cluster: ControlPlane, adapt: _Adapt, replaced: int) -> _Outcome:
    running: list[tuple[Json, list[Json]]] = []  # the oldest first

    def submit(team: str, pods: int) -> Json:
        return cluster.create(adapt(builders.job(f"{team}-", pods)), team)

    def borrow() -> None:
        running.append((job := submit(BORROWER, JOB_NODES), await_running(cluster, job)))

    for _ in range(len(LEAVES) * LEAF_NODES // JOB_NODES):
        borrow()
    for leaf in LEAVES * replaced:
        oldest = next(each for each in running if domains(cluster, each[1]) == {leaf})
        running.remove(oldest)
        cluster.kubelet.finish(oldest[1])
        borrow()

    began, gang, seconds = time.monotonic(), submit(OWNER, LEAF_NODES), None
    while not seconds and time.monotonic() < began + _PATIENCE_SECONDS:
        time.sleep(0.25)
        if len(pods := pods_of(cluster, gang)) == LEAF_NODES and all(hosts(pods)):
            seconds = time.monotonic() - began
    if seconds and len(domains(cluster, pods)) > 1:
        raise AssertionError("the gang should be in one leaf")
    stopped = sum(uids(pods_of(cluster, job)) != uids(first) for job, first in running)
    for job in (*(job for job, _ in running), gang):
        cluster.delete(job)
    wait_for(partial(_is_idle, cluster), "the fleet to be idle")
    return _Outcome(seconds, stopped)


def _is_idle(cluster: ControlPlane) -> bool:
    return not cluster.list("Pod", fieldSelector="status.phase!=Succeeded")


def outcomes(side: str) -> list[_Outcome]:
    with ControlPlane() as cluster:
        create_all(cluster, builders.leaves(dict.fromkeys(LEAVES, LEAF_NODES)))
        for team in TEAMS:
            cluster.create_namespace(team)
        with _SIDES[side](cluster) as adapt:
            return [_play(cluster, adapt, replaced) for replaced in _ARRANGEMENTS.values()]


def run() -> Report:
    if reason := why_not("kueue"):
        return Report(skipped=reason)
    columns = list(map(outcomes, _SIDES))
    least = LEAF_NODES // JOB_NODES
    misses = sum(not each.seconds or each.stopped > least for each in columns[0])
    measure = f"Times that the owner gets no leaf, or more than {least} Jobs are stopped"
    rows = list(zip(_ARRANGEMENTS, *columns, strict=True))
    check = at_most(measure, f"of {len(rows)}", misses, 0, "")
    return Report([check], [Table(("When the gang comes", *_SIDES), rows)])
