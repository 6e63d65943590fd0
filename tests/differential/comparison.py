"""Takes both sides of a scenario through its steps, and judges each step's outcome."""

import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.differential.harm import UNDONE_START, WHOLE_GANG, Harm, excess
from tests.differential.reckoning import NO_QUOTA, NO_ROOM, cause_of_wait, is_short_of_quota
from tests.differential.scenarios import Scenario, Step, Workload
from tests.differential.side import Side
from tests.differential.state import State
from tests.harness import ControlPlane, Object

RUNS = "runs on both sides"
RUNS_ON_NEITHER = "runs on neither side"
RUNS_ONLY_WITH = "runs only with closeranks"
_SAID_BY_OTHERS = (RUNS_ON_NEITHER, NO_ROOM, NO_QUOTA)

# A side on which a pod waits has come to rest when nothing has changed for this long.
_REST_SECONDS = 2.0
_LOOK_SECONDS = 0.2
# Time in which Kubernetes itself has work to do counts for this much, so that a busy machine
# causes no breach, and pods that are made and stopped for ever still do.
_BUSY_WEIGHT = 0.2


@dataclass
class Result:
    seed: int
    outcomes: Counter[str] = field(default_factory=Counter)  # one for each workload and step
    # By measure. The first leaves out whole gangs, which closeranks stops by design.
    harm_with: Counter[str] = field(default_factory=Counter)
    harm_without: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)  # of the steps that cost closeranks more
    breach: str = ""
    errors: list[Object] = field(default_factory=list)  # logged since the last result, for any seed
    fault: str = ""  # the traceback of what kept it from being judged, such as a timeout


class Comparison:
    """`patience` is the seconds after which a wait counts as one for good."""

    def __init__(self, cluster: ControlPlane, scenario: Scenario, patience: float) -> None:
        self.result = Result(scenario.seed)
        self.scenario = scenario
        self._stock = Side(cluster, scenario, enabled=False)
        self._ours = Side(cluster, scenario, enabled=True)
        self.sides = (self._ours, self._stock)
        self._cluster = cluster
        self._patience = patience
        self._have_run: set[str] = set()
        self._is_uninstalled = False

    def begin(self) -> None:
        """Takes the steps that come before its outage."""
        with self._noting_faults():
            for side in self.sides:
                side.build()
        self._take(self.scenario.steps[: self.scenario.outage_step])

    def act(self) -> None:
        """Takes the step that falls in its outage. That is judged once the outage is over."""
        self._is_uninstalled = self.scenario.outage == "closeranks is uninstalled"
        with self._noting_faults():
            for side in () if self._is_over else self.sides:
                side.do(self.scenario.steps[self.scenario.outage_step])

    def end(self) -> Result:
        step, *rest = self.scenario.steps[self.scenario.outage_step :]
        if not self._is_over:
            with self._noting_faults():
                self._await_outcome(step)
        self._take(rest)
        names = {side.name for side in self.sides}
        self._cluster.erase(lambda key: not names.isdisjoint(key.replace("-", "/").split("/")))
        return self.result

    @property
    def _is_over(self) -> bool:
        return bool(self.result.breach or self.result.fault)

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        """One must not cost the results of all the scenarios that run beside it."""
        try:
            yield
        except Exception:
            self.result.fault = f"Seed {self.result.seed} was not judged: {traceback.format_exc()}"

    def _take(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if self._is_over:
                return
            with self._noting_faults():
                for side in self.sides:
                    side.do(step)
                self._await_outcome(step)

    def _await_outcome(self, step: Step) -> None:
        """Only a bad one that lasts is held against closeranks."""
        changed_at, waited, before = time.monotonic(), 0.0, None
        while True:
            time.sleep(_LOOK_SECONDS)
            now, stock, ours = time.monotonic(), self._stock.state(), self._ours.state()
            if (stock, ours) != before:
                before, changed_at = (stock, ours), now
                self._note_runs(ours)
            is_busy = any(pod.is_in_transit for pod in stock.pods | ours.pods)
            waited += _LOOK_SECONDS * (_BUSY_WEIGHT if is_busy else 1)
            is_late = waited > self._patience
            if not (is_late or self._is_at_rest(step, stock, ours, now - changed_at)):
                continue
            outcomes = {each: self._outcome(each, stock, ours) for each in _wanted(ours)}
            harms = self._ours.harms(), self._stock.harms()
            breaches = [
                *(f"it doesn't run: {each}" for each, outcome in outcomes.items() if not outcome),
                *(f"worse off: {harm}" for harm in excess(*harms) if not harm.cause),
            ]
            if is_late or not breaches:
                self.result.outcomes.update(filter(None, outcomes.values()))
                self._count(*harms)
                self.result.breach = self._report(step, breaches, stock, ours) if breaches else ""
                return
            changed_at = now

    def _is_at_rest(self, step: Step, stock: State, ours: State, quiet_seconds: float) -> bool:
        short = [
            (state, workload)
            for state in (stock, ours)
            for workload in state.workloads.values()
            if not (state.is_whole(workload) or workload.name in state.failed)
        ]
        # These change no pod at once, so harm would come later.
        is_slow = step.verb in ("lose GPUs", "lose all GPUs", "add a DaemonSet")
        return not (short or is_slow) or (
            quiet_seconds >= _REST_SECONDS
            and not any(pod.is_in_transit for pod in stock.pods | ours.pods)
            and all(
                state.is_blocked(workload) or is_short_of_quota(self.scenario, state, workload)
                for state, workload in short
            )
        )

    def _note_runs(self, ours: State) -> None:
        for workload in ours.workloads.values():
            pods = ours.pods_of(workload)
            if not any(pod.host for pod in pods):
                self._have_run.discard(workload.name)
            elif sum(pod.running for pod in pods) >= workload.pods:
                self._have_run.add(workload.name)

    def _outcome(self, workload: Workload, stock: State, ours: State) -> str | None:
        """None for a breach."""
        if ours.is_whole(workload):
            return RUNS if stock.is_whole(workload) else RUNS_ONLY_WITH
        is_held = any(pod.gated for pod in ours.pods_of(workload))
        cause: str | None = RUNS_ON_NEITHER
        if stock.is_whole(workload):
            has_run = self._is_uninstalled or workload.name in self._have_run
            cause = cause_of_wait(self.scenario, ours, workload, has_run=has_run)
        if self._is_uninstalled:
            # All that may outlast closeranks is a level that the owner asked for.
            is_excused = cause in _SAID_BY_OTHERS or workload.asks_for_level
            return cause if is_excused and not is_held else None
        # Where kube-scheduler or a quota is all that stops it, Kubernetes says why.
        must_tell = cause and (is_held or (workload.is_strict and cause not in _SAID_BY_OTHERS))
        return None if must_tell and not self._ours.is_told(workload) else cause

    def _count(self, ours: list[Harm], stock: list[Harm]) -> None:
        for harm in ours:
            is_by_design = harm.cause in (WHOLE_GANG, UNDONE_START)
            self.result.harm_with[harm.measure] += harm.amount * (not is_by_design)
        for harm in stock:
            self.result.harm_without[harm.measure] += harm.amount
        self.result.causes.update({harm.cause for harm in excess(ours, stock) if harm.cause})

    def _report(self, step: Step, breaches: list[str], stock: State, ours: State) -> str:
        scenario = self.scenario
        steps = list(map(str, scenario.steps))
        if scenario.outage:
            steps[scenario.outage_step] += f" while {scenario.outage}"
        lines = [
            f"Seed {scenario.seed}, after `{step}` of: {'; '.join(steps)}",
            *(f"Breach: {each}" for each in breaches),
            *map(str, ours.workloads.values()),
            *map(str, scenario.nodes),
            f"Lone pod on {scenario.lone_pod.host}, refusing by {scenario.lone_pod_refuses}; "
            f"quota {scenario.quota}",
            f"Without: {stock}",
            f"With: {ours}",
            *self._ours.history(),
        ]
        return "\n  ".join(lines)


def _wanted(state: State) -> list[Workload]:
    """A Job that has failed is judged as harm."""
    return [w for w in state.workloads.values() if w.active and w.name not in state.failed]
