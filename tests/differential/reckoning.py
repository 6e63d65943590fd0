"""Whether a workload that doesn't run has anywhere to go. It shares no code with closeranks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tests.differential.scenarios import GPUS, Node, Scenario, Workload
from tests.differential.state import Pod, State

NO_ROOM = "no node has room"
NO_QUOTA = "other workloads hold the quota"
NO_DOMAIN = "a strict gang has no domain"
FULL_DOMAIN = "a strict gang's own domain is full"
UNSOUND_DOMAIN = "the domain that its owner asked for has room only on a node that rejects pods"

_LEVELS = ("leaf", "zone", "")  # a spine has the same nodes as a zone
_DAEMON = Workload("daemon", "Pods", pods=1, gpus=0, host_port=True, default_cpu=True)


def cause_of_wait(
    scenario: Scenario, state: State, workload: Workload, *, has_run: bool
) -> str | None:
    """None if there is no good one. `has_run` is whether its bound pods were ever all of it."""
    own = state.pods_of(workload)
    waiting = [pod for pod in own if not pod.host and not pod.ending]
    current = [pod for pod in own if pod.revision == workload.revision]
    if not waiting or (len(own) < workload.pods and not workload.ordered):
        return NO_QUOTA if is_short_of_quota(scenario, state, workload) else None
    room = _Room(scenario, state, workload)
    if not any(room.holds([pod.name], scenario.nodes) for pod in waiting):
        return NO_ROOM
    if not workload.is_strict:
        return None

    domains = room.domains()
    hosts = {pod.host for pod in current if pod.host}
    is_rolling = any(pod.host for pod in own if pod not in current)
    if hosts or (is_rolling and workload.kind == "StatefulSet"):
        home = _around(scenario, hosts or {pod.host for pod in own if pod.host})
        if any(room.holds([pod.name], home) for pod in waiting):
            sound = [node for node in home if node.host not in state.rejecting]
            has_room = any(room.holds([pod.name], sound) for pod in waiting)
            return UNSOUND_DOMAIN if workload.asks_for_level and not has_room else None
        if has_run or is_rolling:
            return FULL_DOMAIN
    # All of it must fit once its own pods have gone, and in a rollout one must fit before that.
    emptied = _Room(scenario, replace(state, pods=state.pods - set(own)), workload, own)
    for domain in domains:
        can_begin = not is_rolling or any(room.holds([pod.name], domain) for pod in waiting)
        if can_begin and emptied.holds(_names(workload), domain):
            return None
    return NO_DOMAIN


def is_short_of_quota(scenario: Scenario, state: State, workload: Workload) -> bool:
    used = sum(state.workloads[pod.workload].gpus for pod in state.pods)
    return scenario.quota is not None and used + workload.gpus > scenario.quota


def fits_on_sound_nodes(scenario: Scenario, state: State, workload: Workload) -> bool:
    """Whether all of a workload that has no pods would have room on nodes that reject none."""
    sound = [node for node in scenario.nodes if node.host not in state.rejecting]
    return _Room(scenario, state, workload).holds(_names(workload), sound)


def _names(workload: Workload) -> list[str]:
    return [f"{workload.name}-{number}" for number in range(workload.pods)]


def _grouped(nodes: Iterable[Node], level: str) -> Iterator[list[Node]]:
    for value in sorted({getattr(node, level, "") for node in nodes}):
        yield [node for node in nodes if getattr(node, level, "") == value]


def _around(scenario: Scenario, hosts: set[str]) -> list[Node]:
    """The narrowest domain that has them all."""
    domains = (domain for level in _LEVELS for domain in _grouped(scenario.nodes, level))
    return next(domain for domain in domains if hosts <= {node.host for node in domain})


class _Room:
    """For one workload's pods. `gone` are pods whose ephemeral volumes count as available."""

    def __init__(
        self, scenario: Scenario, state: State, workload: Workload, gone: Sequence[Pod] = ()
    ) -> None:
        self._scenario = scenario
        self._state = state
        self._workload = workload
        self._freed = {"", *(f"{pod.name}-data" for pod in gone)}
        self._reaches = {disk.claim: disk.reach for disk in state.disks}

    def domains(self) -> list[list[Node]]:
        """Those of the narrowest level at which an idle one could hold the workload."""
        workload, nodes = self._workload, self._scenario.nodes
        for level in _LEVELS:
            domains = list(_grouped(nodes, level))
            if any(map(workload.could_fit, domains)):
                return domains
        return [list(nodes)]

    def holds(self, pods: Sequence[str], nodes: Sequence[Node]) -> bool:
        """The pods differ only in where their volumes are, so the most confined choose first."""
        free = Counter({node: self._free(node) for node in nodes if self._admits(node)})
        disks = Counter(disk.reach for disk in self._state.disks if disk.claim in self._freed)
        for reach in sorted(map(self._reach, pods), key=len, reverse=True):
            needs_disk = self._workload.storage == "local" and not reach
            options = (n for n in +free if reach in ("", n.host, n.zone))
            node = next((n for n in options if disks[n.host] or not needs_disk), None)
            if node is None:
                return False
            free[node] -= 1
            disks[node.host] -= needs_disk
        return True

    def _reach(self, pod: str) -> str:
        return self._reaches.get(f"data-{pod}") or self._reaches.get(f"{pod}-data", "")

    def _admits(self, node: Node) -> bool:
        workload, scenario = self._workload, self._scenario
        levels = [workload.avoids_lone_pod] if workload.avoids_lone_pod else []
        levels += [scenario.lone_pod_refuses] * workload.avoided_by_lone_pod
        # All volumes but local ones have one driver, so its limit holds for them all.
        is_limited = "limited" in scenario.storages and workload.storage not in ("", "local")
        return (
            workload.suits(node)
            and node.host not in self._state.closed
            and (node.attaches or not is_limited)
            and all(getattr(node, level) != getattr(scenario.lone_pod, level) for level in levels)
        )

    def _free(self, node: Node) -> int:
        workload, state = self._workload, self._state
        there = (state.workloads[pod.workload] for pod in state.pods if pod.host == node.host)
        staying = [other for other in there if other.urgent or not workload.urgent]
        most = [(GPUS - sum(other.gpus for other in staying)) // workload.gpus]
        if node.host in state.daemons and not workload.urgent:
            staying.append(_DAEMON)
        if workload.host_port:
            most.append(1 - sum(other.host_port for other in staying))
        if workload.default_cpu:
            most.append(1 - sum(other.default_cpu for other in staying))
        if workload.one_per_node:
            counts = Counter(pod.host for pod in state.pods_of(workload))
            selected = (n for n in self._scenario.nodes if n.fast or not workload.selects_fast)
            fewest = min((counts[n.host] for n in selected), default=0)
            most.append(1 + fewest * (workload.one_per_node == "spread") - counts[node.host])
        return max(min(most), 0)
