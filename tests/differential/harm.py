"""What a step has cost one side, and whether anything accounts for that."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tests.differential.reckoning import fits_on_sound_nodes
from tests.differential.scenarios import GPUS, Scenario, Step, Workload
from tests.differential.state import Pod, State

FAILED_JOBS = "Jobs that failed"
STOPPED_PODS = "Running pods that were stopped"
LOST_REPLICAS = "Ready replicas that services lacked at their fewest"
MEASURES = (FAILED_JOBS, STOPPED_PODS, LOST_REPLICAS)

WHOLE_GANG = "a higher priority took a whole gang"
IN_THE_WAY = "a higher priority needed the pod's room"
UNDONE_START = "a gang that was never whole gave its nodes back"
NO_SOUND_NODE = "only a node that rejects pods had room"
ASKED_FOR = "a drain or the owner's own rollout took them"


class Harm(NamedTuple):
    measure: str
    workload: str
    amount: int
    cause: str | None


class Record:
    """Follows the pods of one side from the beginning of a step."""

    def __init__(self, step: Step, before: State, after: dict[str, Workload]) -> None:
        self.drained: set[Pod] = set()
        self._step = step
        self._before = before
        self._workloads = after
        self._bound: dict[int, Pod] = {}  # during this step, by `created_at`
        self._nominations: set[tuple[int, str]] = set()  # likewise, with the host
        self._stopped: list[Pod] = []
        self._stopped_starting: set[Pod] = set()  # before their workload had been whole
        self._ready = Counter(pod.workload for pod in before.pods if pod.is_ready)
        self._fewest_ready = Counter(self._ready)
        self._whole = {name for name, each in after.items() if self._ready[name] >= each.pods}
        self._whole |= {name for name, each in before.workloads.items() if before.is_whole(each)}

    def saw(self, old: Pod | None, new: Pod | None) -> None:
        """None is a pod that doesn't exist, or has finished."""
        if new and new.host and not (old and old.host):
            self._bound[new.created_at] = new
        if new and new.nominated:
            self._nominations.add((new.created_at, new.nominated))
        was_ready, is_ready = bool(old and old.is_ready), bool(new and new.is_ready)
        if (pod := old or new) and was_ready != is_ready:
            name = pod.workload
            self._ready[name] += is_ready - was_ready
            self._fewest_ready[name] = min(self._fewest_ready[name], self._ready[name])
            self._stopped += [pod] * was_ready
            if was_ready and name not in self._whole:
                self._stopped_starting.add(pod)
            if self._ready[name] >= self._workloads[name].pods:
                self._whole.add(name)

    def harms(self, scenario: Scenario, state: State) -> Iterator[Harm]:
        for name, workload in self._workloads.items():
            if name in state.failed - self._before.failed:
                had_room = fits_on_sound_nodes(scenario, state, workload) or not state.rejecting
                yield Harm(FAILED_JOBS, name, 1, None if had_room else NO_SOUND_NODE)
            elif workload.active and name not in state.failed:
                yield from self._losses(scenario, state, workload)

    def _losses(self, scenario: Scenario, state: State, workload: Workload) -> Iterator[Harm]:
        name = workload.name
        was = self._before.workloads.get(name, workload)
        stopped = [pod for pod in self._stopped if pod.workload == name]
        causes = {pod: self._cause(pod, workload, stopped) for pod in stopped}
        # Its own controller ends surplus pods and those of old revisions.
        unasked = [p for p in stopped if p.revision == workload.revision and p not in self.drained]
        unasked.sort(key=lambda pod: causes[pod] is not None)
        for pod in unasked[max(was.pods - workload.pods, 0) :]:
            yield Harm(STOPPED_PODS, name, 1, causes[pod])

        ready = [pod for pod in self._before.pods_of(workload) if pod.is_ready]
        lost = min(len(ready), workload.pods) - self._fewest_ready[name]
        if not workload.is_service or lost <= 0:
            return
        drained = sum(pod in self.drained for pod in ready)
        is_rolling = any(pod.revision != workload.revision for pod in ready)
        asked_for = drained + _may_be_unavailable(workload) * is_rolling
        taken = [cause for cause in causes.values() if cause]
        if lost > asked_for + len(taken) or _was_piled_up(scenario, workload, ready, drained):
            yield Harm(LOST_REPLICAS, name, lost, None)
        else:
            yield Harm(LOST_REPLICAS, name, lost, taken[0] if lost > asked_for else ASKED_FOR)

    def _cause(self, pod: Pod, workload: Workload, stopped: list[Pod]) -> str | None:
        """`stopped` are all of its workload's that were."""
        if workload.is_strict and not self._fewest_ready[workload.name]:
            if any(self._preemptors(each) for each in stopped):
                return WHOLE_GANG
            if pod in self._stopped_starting:
                return UNDONE_START
        if not (preemptors := self._preemptors(pod)):
            return None
        there = [each for each in self._before.pods if each.host == pod.host]
        staying = [each for each in there if each not in self._stopped]
        return None if self._fit_on_one_node([pod, *preemptors, *staying]) else IN_THE_WAY

    def _preemptors(self, victim: Pod) -> list[Pod]:
        """The urgent pods that took its node, or for which kube-scheduler cleared it by itself.

        A pod that was started in room for which they already waited is no fair victim.
        """
        if self._workloads[victim.workload].urgent:
            return []
        came_together = any(each.name == victim.workload for each in self._step.workloads)
        was_there = came_together or victim in self._before.pods
        return [
            pod
            for pod in self._bound.values()
            if self._workloads[pod.workload].urgent
            and (pod.host == victim.host or (pod.created_at, victim.host) in self._nominations)
            and (was_there or victim.bound_at < pod.created_at)
        ]

    def _fit_on_one_node(self, pods: Iterable[Pod]) -> bool:
        workloads = [self._workloads[pod.workload] for pod in pods]
        return (
            sum(each.gpus for each in workloads) <= GPUS
            and sum(each.host_port for each in workloads) <= 1
            and sum(each.default_cpu for each in workloads) <= 1
        )


def excess(ours: list[Harm], stock: list[Harm]) -> Iterator[Harm]:
    """Our harms on each measure on which closeranks is worse. Services are compared one by one."""

    def measured(harm: Harm) -> tuple[str, str]:
        return harm.measure, harm.workload if harm.measure == LOST_REPLICAS else ""

    balance: Counter[tuple[str, str]] = Counter()
    for harms, sign in ((ours, 1), (stock, -1)):
        for harm in harms:
            balance[measured(harm)] += sign * harm.amount
    return (harm for harm in ours if balance[measured(harm)] > 0)


def _may_be_unavailable(workload: Workload) -> int:
    if workload.kind == "StatefulSet":
        return 1
    most = workload.max_unavailable
    return most if isinstance(most, int) else workload.pods * int(most.rstrip("%")) // 100


def _was_piled_up(scenario: Scenario, workload: Workload, ready: list[Pod], drained: int) -> bool:
    """Whether one drain took all the replicas of a service that asked for no closeness."""
    had_a_choice = sum(map(workload.suits, scenario.nodes)) > 1
    return not workload.is_strict and had_a_choice and drained == len(ready) > 1
