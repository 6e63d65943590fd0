"""What the leader has yet to store of one namespace's runs.

A run is stored when it starts, when its pods change, and when it ends. So a new leader can tell of
each pod that it finds whether its run is stored as ended, is stored as running, or is new.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from webhook.capacity.records import Footprint, PodTraits
from webhook.runs.assembly import OpenRun
from webhook.runs.pods import UNSAVED, Origin, Place, PodRun, digest
from webhook.runs.record import Outcome, Run

_MOST_STOPPED = 1000  # workloads whose interruptions are being counted
_NO_TRAITS = PodTraits("", (), None, Footprint(), ())
_NO_ORIGIN = Origin("", "", "", "", "", is_final=True)


class Recorder:
    """Call `read` with all that is stored, oldest first, and then `take_over`."""

    def __init__(self, pods: Iterable[PodRun] = ()) -> None:
        self._found: defaultdict[str, list[PodRun]] = defaultdict(list)
        for pod in pods:
            pod.saved_in = UNSAVED
            self._found[pod.gang or digest(pod.uid)].append(pod)
        self._running: dict[str, tuple[Run, int]] = {}  # as stored, by id
        self._ended_at: dict[str, int] = {}  # by gang, for those that have pods
        self._gangs: dict[str, list[OpenRun]] = {}  # a stopped run may outlast the next one's start
        self._due: dict[OpenRun | PodRun, None] = {}  # a single pod is a run by itself
        self._stops: dict[tuple[str, str], int] = {}

    def __len__(self) -> int:
        return len(self._due)

    def read(self, run: Run, number: int) -> None:
        if run.outcome:
            self._running.pop(run.id, None)
            self._note_stops(run)
        if not run.gang and run.id in self._found:
            self._found[run.id][0].saved_in = math.inf if run.outcome else number
        elif not run.outcome:
            self._running[run.id] = run, number
        elif run.gang in self._found:
            self._ended_at[run.gang] = max(run.changed_at, self._ended_at.get(run.gang, 0))

    def take_over(self, *, unwatched_since: float, pruned_until: float) -> Iterator[None]:
        """Pods that have gone without a trace are charged until `unwatched_since`."""
        running = sorted(self._running.values(), key=lambda each: each[0].start, reverse=True)
        for stored, number in running:
            found = self._found[stored.gang] if stored.gang else []
            own = [pod for pod in found if stored.start <= pod.start <= stored.changed_at]
            found[:] = [pod for pod in found if not stored.start <= pod.start <= stored.changed_at]
            for pod in own:
                pod.saved_in = number
            run = OpenRun([*own, *_vanished(stored, own, unwatched_since)], stored)
            self._gangs.setdefault(stored.gang or stored.id, []).insert(0, run)
            if run.assemble() != stored:
                self._due[run] = None
            yield
        for gang, pods in self._found.items():
            ended_at = self._ended_at.get(gang, -math.inf)
            for pod in sorted(pods, key=lambda each: each.start):
                is_stored = pod.outcome and (pod.start < ended_at or pod.end <= ended_at)
                if is_stored or (pod.end <= pruned_until and pod.saved_in == UNSAVED):
                    pod.saved_in = math.inf
                elif pod.outcome or pod.saved_in == UNSAVED:
                    self.note(pod)
            yield
        self._found, self._running, self._ended_at = defaultdict(list), {}, {}

    def note(self, pod: PodRun) -> None:
        """It is new, or has changed. New pods must come in the order of their starts."""
        if pod.saved_in == math.inf:
            return
        if not pod.gang:
            if pod.accelerators:
                self._due[pod] = None
            return
        runs = self._gangs.setdefault(pod.gang, [])
        run = next((each for each in runs if pod in each.pods), None)
        if run is None:
            if not (runs and runs[-1].includes(pod)):
                runs.append(OpenRun([]))
            run = runs[-1]
            run.pods.append(pod)
        self._due[run] = None

    def take(self, most: int) -> list[tuple[Run, list[PodRun]]]:
        """The caller stores these runs, and tells their pods where."""
        taken = []
        for due in list(islice(self._due, most)):
            del self._due[due]
            open_run = due if isinstance(due, OpenRun) else OpenRun([due])
            run = open_run.assemble()
            stops = self._stops.get((run.kind, run.name), 0) + (run.outcome is Outcome.INTERRUPTED)
            run = replace(run, stops=stops)
            open_run.advance(run)
            if run.outcome:
                self._close(open_run, run)
            taken.append((run, [] if run.outcome else open_run.pods))
        return taken

    def not_stored_as_ended(self, singles: Iterable[PodRun]) -> Iterator[Run]:
        yield from (run.assemble() for runs in list(self._gangs.values()) for run in runs)
        unstored = (pod for pod in singles if not pod.gang and pod.saved_in < math.inf)
        yield from (OpenRun([pod]).assemble() for pod in unstored)

    def _close(self, open_run: OpenRun, run: Run) -> None:
        self._note_stops(run)
        for pod in open_run.pods:
            pod.saved_in = math.inf
        key = run.gang or run.id
        if others := [each for each in self._gangs.pop(key, ()) if each is not open_run]:
            self._gangs[key] = others

    def _note_stops(self, run: Run) -> None:
        self._stops.pop((run.kind, run.name), None)
        if run.outcome is Outcome.INTERRUPTED:
            self._stops[run.kind, run.name] = run.stops
            if len(self._stops) > _MOST_STOPPED:
                del self._stops[next(iter(self._stops))]


def _vanished(stored: Run, pods: list[PodRun], until: float) -> Iterator[PodRun]:
    """One pod that stands for all that the run had, and that are nowhere to be found."""
    since = stored.changed_at
    left = [pod for pod in pods if pod.end > since]
    missing = round(stored.steps[-1][1]) - sum(pod.accelerators for pod in left)
    if missing > 0 or not pods:
        end = int(max(until, since))
        unknown = "", "", _NO_TRAITS, max(missing, 0), Place(), _NO_ORIGIN, stored.gang, 0
        yield PodRun(*unknown, stored.submitted, stored.start, end, end, Outcome.UNKNOWN)
