"""The pods that have been released and are not yet bound, as kube-scheduler assumes its own.

Each stands in for our patch until the watch shows that. A new leader finds them from the pods.
"""

import math
from collections.abc import Collection, Container, Iterator
from typing import NamedTuple

from webhook.fit.assignment import PodAssignment
from webhook.scheduler import config
from webhook.scheduler.cache.pods import PodInfo, State
from webhook.scheduler.operations import Operation


class AssumedPod(NamedTuple):
    assignment: PodAssignment | None
    since: float  # when we sent the patch, and then when we saw it land
    landed: bool = False
    error: str = ""  # why the last patch failed
    is_denied: bool = False  # that failure was the API server's verdict, and no outage
    retry_at: float = math.inf
    displaced: bool = False  # its host has no room for it, and no other that it may take has
    awaits_victims: bool = False  # when we last looked


class AssumedPods:
    __slots__ = ("_announcements", "_pods")

    def __init__(self) -> None:
        self._pods: dict[str, AssumedPod] = {}  # by uid
        self._announcements: list[tuple[frozenset[str], list[Operation]]] = []

    def __contains__(self, uid: str) -> bool:
        return uid in self._pods

    def __getitem__(self, uid: str) -> AssumedPod:
        return self._pods[uid]

    def assume(self, uid: str, assignment: PodAssignment | None, now: float) -> None:
        self._pods[uid] = AssumedPod(assignment, now)

    def forget(self, uid: str) -> None:
        del self._pods[uid]

    def follow(self, pods: Collection[PodInfo], now: float) -> None:
        """Assumes the pods that somebody else has released, and forgets those that are bound."""
        before, self._pods = self._pods, {}
        for pod in pods:
            assumed = before.get(pod.uid)
            if pod.state is State.RELEASED and not (assumed and assumed.landed):
                assumed = AssumedPod(assumed.assignment if assumed else None, now, landed=True)
            if assumed and not pod.is_bound:
                self._pods[pod.uid] = assumed

    def fail(self, uid: str, error: str, is_denied: bool, now: float) -> None:
        if (pod := self._pods.get(uid)) and not pod.landed:
            pause = min(0.2 + (now - pod.since) / 2, config.LONGEST_RELEASE_RETRY_SECONDS)
            self._pods[uid] = pod._replace(error=error, is_denied=is_denied, retry_at=now + pause)

    @property
    def retry_at(self) -> float:
        return min((pod.retry_at for pod in self._pods.values()), default=math.inf)

    def take_retries(self, now: float) -> Iterator[tuple[str, PodAssignment | None]]:
        for uid, pod in self._pods.items():
            if pod.retry_at <= now:
                self._pods[uid] = pod._replace(retry_at=math.inf)
                yield uid, pod.assignment

    def displace(self, uid: str, displaced: bool, now: float) -> None:
        """kube-scheduler gets its time afresh once the pod has a host again."""
        pod = self._pods[uid]
        since = now if pod.displaced and not displaced and pod.landed else pod.since
        self._pods[uid] = pod._replace(displaced=displaced, since=since)

    def await_victims(self, uid: str, awaits: bool, now: float) -> None:
        """Likewise once they have ended, as it refused the pod only for their sake."""
        pod = self._pods[uid]
        since = now if pod.awaits_victims and not awaits and pod.landed else pod.since
        self._pods[uid] = pod._replace(
            awaits_victims=awaits, since=since, displaced=pod.displaced and not awaits
        )

    def announce(self, uids: frozenset[str], operations: list[Operation]) -> None:
        """What is true only once these pods' gates are gone."""
        self._announcements.append((uids, operations))

    def take_announcements(self, placed: Container[str]) -> Iterator[Operation]:
        pending, self._announcements = self._announcements, []
        for uids, operations in pending:
            if any(uid in self._pods and not self._pods[uid].landed for uid in uids):
                self._announcements.append((uids, operations))
            elif any(uid in placed for uid in uids):
                yield from operations
