"""One run, from its pods."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate

from msgspec.structs import replace

from webhook.runs.pods import PodRun, digest
from webhook.runs.record import Outcome, Run

_MOST_STEPS = 16
# A failed rank takes the others with it, and a launcher that has succeeded its workers.
_LAST_MOMENTS_SECONDS = 120
_MOST_DOMAINS = 256  # of one level


@dataclass(slots=True, eq=False)
class OpenRun:
    """`stored` counts up to its last change, and the pods count from then on."""

    pods: list[PodRun]
    stored: Run | None = None

    def includes(self, new: PodRun) -> bool:
        """The pods of a gang's next run are made only once all of these have been told to end."""
        return any(new.created < p.leaving or new.created <= p.start for p in reversed(self.pods))

    def assemble(self) -> Run:
        pods = self.pods
        earlier = self.stored or _new(pods)
        since = earlier.changed_at
        accelerators, counts = Counter({since: 0}), Counter[int]()
        domains = defaultdict(set, {level: set(names) for level, names in earlier.domains})
        for pod in pods:
            for moment, sign in ((pod.start, 1), (pod.end, -1)):
                if moment < math.inf:
                    accelerators[max(int(moment), since)] += sign * pod.accelerators
                    counts[max(int(moment), since)] += sign
            for level, name in pod.place.domains:
                domains[level].add(name)
        moments = sorted(accelerators)
        held = list(accumulate(accelerators[moment] for moment in moments))
        steps = [(moment - earlier.start, each) for moment, each in zip(moments, held, strict=True)]
        # Steps are whole seconds, so one that ends at once may have none with all its first pods.
        began = earlier.start
        first = [p.accelerators for p in pods if p.created <= began and p.start <= began + 1]
        most_pods = max(*accumulate(counts[moment] for moment in moments), len(first), 1)
        outcome, reason = self._outcome()
        return replace(
            earlier,
            steps=_shortened([*earlier.steps[:-1], *steps]),
            accelerators=max(earlier.accelerators, *held, sum(first)),
            pods=max(earlier.pods, most_pods),
            domains=tuple((k, tuple(sorted(v)[:_MOST_DOMAINS])) for k, v in domains.items()),
            outcome=outcome,
            reason=reason,
        )

    def advance(self, run: Run) -> None:
        """A service may replace its pods for years."""
        self.stored = run
        self.pods = [p for p in self.pods if p.end >= run.changed_at - _LAST_MOMENTS_SECONDS]

    def _outcome(self) -> tuple[Outcome | None, str]:
        if not all(pod.outcome for pod in self.pods):
            return None, ""
        # A pod that was replaced says nothing about the end.
        joined_at = max(pod.start for pod in self.pods)
        unreplaced = [p for p in self.pods if p.leaving > joined_at or p.start == joined_at]
        since = max(pod.leaving for pod in unreplaced) - _LAST_MOMENTS_SECONDS
        last = [pod for pod in unreplaced if pod.leaving >= since]
        order: list[Outcome | None] = list(Outcome)
        pod = min(last, key=lambda each: order.index(each.outcome))
        return pod.outcome, pod.reason


def _new(pods: list[PodRun]) -> Run:
    first = min(pods, key=lambda pod: (pod.start, pod.uid))
    worker = max(pods, key=lambda pod: pod.accelerators)
    origin = worker.origin
    return Run(
        id=digest(first.uid),
        gang=first.gang,
        kind=origin.kind,
        name=origin.name,
        pod="" if first.gang else first.name,
        user=origin.user,
        share=origin.share,
        instance_type=worker.place.instance_type,
        priority=worker.traits.footprint.priority,
        time_limit=worker.time_limit,
        submitted=min(pod.created for pod in pods),
        start=first.start,
        steps=((0, 0),),
        accelerators=0,
        pods=0,
        domains=(),
    )


def _shortened(steps: list[tuple[int, float]]) -> tuple[tuple[int, float], ...]:
    """The briefest neighbours become their mean, which keeps the total."""
    while len(steps) > _MOST_STEPS:
        at = min(range(len(steps) - 2), key=lambda n: steps[n + 2][0] - steps[n][0])
        (start, first), (middle, second), (end, _) = steps[at : at + 3]
        mean = (first * (middle - start) + second * (end - middle)) / (end - start)
        steps[at : at + 2] = [(start, round(mean, 4))]
    return tuple(steps)
