"""Where pods have lately failed.

It is a function of the failed pods that were seen, in whatever order and however often, and of the
times that they carry. So replicas agree, and a new one knows as much as those pods still tell.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from webhook import keys
from webhook.workloads.objects import Json, dig, labels, name_of, sequence

# Longer than a Job's longest back-off, which is six minutes.
FAILURE_SECONDS = 30 * 60.0
# For a node that rejects pods. It doubles each time that the node does so again once it is over.
FIRST_PENALTY_SECONDS, LONGEST_PENALTY_SECONDS = 10 * 60.0, 8 * 3600.0
_REJECTION_SECONDS = 24 * 3600.0  # for which a rejection counts towards that doubling
_MOST_WORKLOADS, _MOST_FAILURES = 4096, 256  # the latter of each workload

# The kubelet's reasons that say more of the node than of the pod, besides `OutOf` a resource.
_NODE_REASONS = ("UnexpectedAdmissionError", "TopologyAffinityError", "Evicted", "NodeShutdown")
_REJECTED = "Pod was rejected"  # the start of its message
# Its reasons for ending a pod that was doing well.
_STOPPED = ("Evicted", "Preempting", "Terminated", "NodeShutdown", "Shutdown", "DeadlineExceeded")

WorkloadId = tuple[str, str]  # a namespace, and one of `workload_names`


class Failure(NamedTuple):
    at: float
    node: str
    pod: str  # its uid
    created_at: float


def workload_names(pod: Json) -> list[str]:
    """What a pod has in common with its replacement. Names outlast a JobSet's restart."""
    owners = sequence(pod, "metadata", "ownerReferences")
    own = next((each for each in owners if dig(each, "controller")), None)
    maker = f"{own.get('kind')}/{own.get('name')}" if own else f"Pod/{name_of(pod)}"
    return [maker, str(gang)] if (gang := labels(pod).get(keys.GANG)) else [maker]


class Failures:
    def __init__(self) -> None:
        self._by_workload: dict[WorkloadId, dict[str, Failure]] = {}  # by pod; last changed last
        self._rejections: dict[str, set[float]] = {}  # by node: the minutes that had any
        self._penalties: dict[str, float] = {}  # by node: when it ends
        self._rejected: dict[WorkloadId, float] = {}  # until when each counts as just rejected

    def note(self, pod: Json, now: float) -> bool:
        """Of a pod in the phase Failed. Returns whether its node has just come to be avoided."""
        node, reason = dig(pod, "spec", "nodeName"), str(dig(pod, "status", "reason") or "")
        if not node:
            return False
        failure = _failure(pod, now)
        if _was_rejected(pod, reason):
            is_news = self._note_rejection(failure, now)
            self._note_rejected(pod, self._penalties.get(node, 0), now)
            return is_news
        if failure.at > now - FAILURE_SECONDS and not _was_stopped(pod, reason):
            for name in workload_names(pod):
                self._note_failure((str(dig(pod, "metadata", "namespace")), name), failure, now)
        return False

    def rejecting(self, now: float) -> list[str]:
        """The nodes that reject pods. The one whose penalty ends first comes first."""
        ends = ((end, node) for node, end in self._penalties.items() if end > now)
        return [node for _, node in sorted(ends)]

    def rejected_until(self, namespace: str, names: Iterable[str]) -> float:
        """Until then, a workload takes it that the nodes that reject pods would reject its own."""
        return max(self._rejected.get((namespace, name), 0) for name in names)

    def failed_on(self, namespace: str, names: Iterable[str], now: float) -> list[str]:
        """The nodes where a workload has just failed, those with the fewest failures first.

        Of equals, the one that failed first comes last: when one rank fails, the others follow.
        """
        times = self._times_by_node(namespace, names, now)
        return sorted(times, key=lambda node: (len(times[node]), -max(times[node]), node))

    def suspect(self, namespace: str, names: Iterable[str], now: float) -> str | None:
        """The node where a workload has failed again, and more often than on any other.

        One failure may be chance, and a bug that fails all ranks singles out no node.
        """
        times = self._times_by_node(namespace, names, now)
        most = max(map(len, times.values()), default=0)
        worst = [node for node, each in times.items() if len(each) == most]
        return worst[0] if most > 1 and len(worst) == 1 else None

    def _times_by_node(
        self, namespace: str, names: Iterable[str], now: float
    ) -> dict[str, list[float]]:
        found = {f for name in names for f in self._by_workload.get((namespace, name), {}).values()}
        times: dict[str, list[float]] = {}
        for at, node, *_ in found:
            if at > now - FAILURE_SECONDS:
                times.setdefault(node, []).append(at)
        return times

    def _note_failure(self, workload: WorkloadId, failure: Failure, now: float) -> None:
        known = self._by_workload
        own = known[workload] = known.pop(workload, {})
        own.setdefault(failure.pod, failure)
        if len(own) > _MOST_FAILURES:
            del own[min(own.values()).pod]
        while (oldest := next(iter(known))) != workload and (
            len(known) > _MOST_WORKLOADS or max(known[oldest].values()).at <= now - FAILURE_SECONDS
        ):
            del known[oldest]

    def _note_rejected(self, pod: Json, until: float, now: float) -> None:
        known = self._rejected
        for name in workload_names(pod):
            workload = str(dig(pod, "metadata", "namespace")), name
            known[workload] = max(until, known.pop(workload, 0))
        while known and (len(known) > _MOST_WORKLOADS or next(iter(known.values())) <= now):
            del known[next(iter(known))]

    def _note_rejection(self, failure: Failure, now: float) -> bool:
        node, since = failure.node, now - _REJECTION_SECONDS
        for over in [each for each, end in self._penalties.items() if end <= since]:
            del self._penalties[over], self._rejections[over]
        if failure.at <= since:
            return False
        was_avoided = self._penalties.get(node, 0) > now
        minutes = {*self._rejections.get(node, ()), failure.at // 60 * 60}
        self._rejections[node] = {each for each in minutes if each + 60 > since}
        self._penalties[node] = _end_of_penalty(self._rejections[node])
        return self._penalties[node] > now and not was_avoided


def own_failure(pod: Json, now: float) -> Failure | None:
    """Of a pod in the phase Failed. None if it never ran, or somebody stopped it."""
    reason = str(dig(pod, "status", "reason") or "")
    has_run = dig(pod, "spec", "nodeName") and not _was_rejected(pod, reason)
    return _failure(pod, now) if has_run and not _was_stopped(pod, reason) else None


def _failure(pod: Json, now: float) -> Failure:
    """It ended at the latest time on it. A node's clock may be ahead."""
    times = [datetime.fromisoformat(text).timestamp() for text in _times(pod) if text] or [now]
    uid = str(dig(pod, "metadata", "uid"))
    return Failure(min(max(times), now), pod["spec"]["nodeName"], uid, min(times))


def _end_of_penalty(rejections: Iterable[float]) -> float:
    """A burst of pods that are rejected together is one offence."""
    end, penalty = 0.0, FIRST_PENALTY_SECONDS / 2
    for at in sorted(rejections):
        if at >= end:
            penalty = min(penalty * 2, LONGEST_PENALTY_SECONDS)
        end = at + penalty
    return end


def _was_rejected(pod: Json, reason: str) -> bool:
    if reason in _STOPPED and not str(dig(pod, "status", "message")).startswith(_REJECTED):
        return False
    return reason in _NODE_REASONS or reason.startswith("OutOf")


def _was_stopped(pod: Json, reason: str) -> bool:
    """Evicted, preempted, deleted, or suspended with its Job."""
    is_disrupted = any(
        (dig(each, "type"), dig(each, "status")) == ("DisruptionTarget", "True")
        for each in sequence(pod, "status", "conditions")
    )
    return is_disrupted or reason in _STOPPED or bool(dig(pod, "metadata", "deletionTimestamp"))


def _times(pod: Json) -> Iterator[str | None]:
    yield dig(pod, "metadata", "creationTimestamp")
    yield dig(pod, "status", "startTime")
    yield from (dig(each, "lastTransitionTime") for each in sequence(pod, "status", "conditions"))
    for field in ("initContainerStatuses", "containerStatuses"):
        for each in sequence(pod, "status", field):
            yield dig(each, "state", "terminated", "finishedAt")
