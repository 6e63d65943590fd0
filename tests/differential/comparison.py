"""Takes both sides of a scenario through its steps, and judges each step's outcome."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from tests.differential import manifests
from tests.differential.reckoning import NO_QUOTA, NO_ROOM, cause_of_wait, is_short_of_quota
from tests.differential.scenarios import Scenario, Step, Workload, scenario
from tests.differential.side import Side, Watches
from tests.differential.state import State
from tests.harness import ControlPlane
from tests.harness.storage import provisioners
from tests.harness.watching import Watch

RUNS = "runs on both sides"
RUNS_ON_NEITHER = "runs on neither side"
RUNS_ONLY_WITH = "runs only with closeranks"
_SAID_BY_OTHERS = (RUNS_ON_NEITHER, NO_ROOM, NO_QUOTA)

# A longer wait is for good: closeranks takes a minute to be sure that no node is coming.
PATIENCE_SECONDS = 100.0
# A side on which a pod waits has come to rest when nothing has changed for this long.
_REST_SECONDS = 2.0
_LOOK_SECONDS = 0.2


@dataclass
class Result:
    seed: int
    outcomes: Counter[str] = field(default_factory=Counter)  # one for each workload and step
    breach: str = ""
    seconds: float = 0


def compare(
    cluster: ControlPlane, seeds: Iterable[int], at_once: int, patience: float = PATIENCE_SECONDS
) -> Iterator[Result]:
    """closeranks must be in force, with its default policy."""
    cluster.create(manifests.URGENT)
    with (
        Watch(cluster, "/api/v1/pods") as pods,
        provisioners(cluster) as (_, volumes),
        ThreadPoolExecutor(at_once) as pool,
    ):
        watches = Watches(pods, volumes)
        each = (_Comparison(cluster, watches, scenario(seed), patience) for seed in seeds)
        for done in as_completed([pool.submit(comparison.run) for comparison in each]):
            yield done.result()


class _Comparison:
    def __init__(
        self, cluster: ControlPlane, watches: Watches, scenario: Scenario, patience: float
    ) -> None:
        self._scenario = scenario
        self._patience = patience
        self._stock = Side(cluster, watches, scenario, enabled=False)
        self._ours = Side(cluster, watches, scenario, enabled=True)
        self._have_run: set[str] = set()
        self._result = Result(scenario.seed)

    def run(self) -> Result:
        began, sides = time.monotonic(), (self._ours, self._stock)
        for side in sides:
            side.build()
        for step in self._scenario.steps:
            pods = self._ours.state().pods_of(step.workloads[0])
            host = next((pod.host for pod in pods if pod.host), self._scenario.nodes[0].host)
            for side in sides:
                side.do(step, host)
            if not self._await_outcome(step):
                break
        for side in sides:
            side.erase()
        self._result.seconds = time.monotonic() - began
        return self._result

    def _await_outcome(self, step: Step) -> bool:
        """Returns whether it is a good one. Only one that lasts is held against closeranks."""
        began = changed_at = time.monotonic()
        before = None
        while True:
            time.sleep(_LOOK_SECONDS)
            now, stock, ours = time.monotonic(), self._stock.state(), self._ours.state()
            if (stock, ours) != before:
                before, changed_at = (stock, ours), now
            self._note_runs(ours)
            is_late = now > began + self._patience
            if not (is_late or self._is_at_rest(stock, ours, now - changed_at)):
                continue
            active = [each for each in ours.workloads.values() if each.active]
            outcomes = {each: self._outcome(each, stock, ours) for each in active}
            if all(outcomes.values()):
                self._result.outcomes.update(filter(None, outcomes.values()))
                return True
            if is_late:
                failed = [each for each, outcome in outcomes.items() if not outcome]
                self._result.breach = self._report(step, failed, stock, ours)
                return False
            changed_at = now

    def _is_at_rest(self, stock: State, ours: State, quiet_seconds: float) -> bool:
        short = [(s, w) for s in (stock, ours) for w in s.workloads.values() if not s.is_whole(w)]
        return not short or (
            quiet_seconds >= _REST_SECONDS
            and not any(pod.ending for pod in stock.pods | ours.pods)
            and all(
                state.is_blocked(workload) or is_short_of_quota(self._scenario, state, workload)
                for state, workload in short
            )
        )

    def _note_runs(self, ours: State) -> None:
        for workload in ours.workloads.values():
            bound = sum(bool(pod.host) for pod in ours.pods_of(workload))
            if not bound:
                self._have_run.discard(workload.name)
            elif bound >= workload.pods:
                self._have_run.add(workload.name)

    def _outcome(self, workload: Workload, stock: State, ours: State) -> str | None:
        """None for a breach."""
        if ours.is_whole(workload):
            return RUNS if stock.is_whole(workload) else RUNS_ONLY_WITH
        cause: str | None = RUNS_ON_NEITHER
        if stock.is_whole(workload):
            has_run = workload.name in self._have_run
            cause = cause_of_wait(self._scenario, ours, workload, has_run=has_run)
        # Where kube-scheduler or a quota is all that stops it, Kubernetes says why.
        is_held = any(pod.gated for pod in ours.pods_of(workload))
        must_tell = cause and (is_held or (workload.is_strict and cause not in _SAID_BY_OTHERS))
        return None if must_tell and not self._ours.is_told(workload) else cause

    def _report(self, step: Step, failed: list[Workload], stock: State, ours: State) -> str:
        scenario = self._scenario
        lines = [
            f"Seed {scenario.seed}, after `{step}` of: {'; '.join(map(str, scenario.steps))}",
            *(f"Breach: {each}" for each in failed),
            *(f"Other: {each}" for each in ours.workloads.values() if each not in failed),
            *map(str, scenario.nodes),
            f"Lone pod on {scenario.lone_pod.host}, refusing by {scenario.lone_pod_refuses}; "
            f"quota {scenario.quota}; cordoned {sorted(ours.cordoned)}; {ours.disks}",
            f"Without: {'; '.join(map(str, sorted(stock.pods)))}",
            f"With: {'; '.join(map(str, sorted(ours.pods)))}",
            *self._ours.history(),
        ]
        return "\n  ".join(lines)
