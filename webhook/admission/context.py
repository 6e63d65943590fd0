"""All that a decision may depend on, besides the request."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from webhook.admission.picks import GangId, RecentPicks
from webhook.admission.rivals import RecentPods
from webhook.backends.kueue_queues import KueueQueues
from webhook.capacity.devices.claims import Claims
from webhook.capacity.fleet import Fleet
from webhook.fit.movable import NewHost
from webhook.policy.policy_set import PolicySet
from webhook.policy.shares import Share
from webhook.workloads.native_groups import NativeGroups
from webhook.workloads.objects import Json
from webhook.workloads.quotas import ResourceQuota
from webhook.workloads.shape import PodShape


@dataclass(slots=True)
class Context:
    policies: PolicySet
    fleet: Fleet | None = None
    namespaces: Mapping[str, Json] = field(default_factory=dict)
    is_enabled: Callable[[str], bool] = lambda namespace: True
    # Stored workloads that ask for accelerators, as JSON: by resource, then namespace and name.
    workloads: dict[str, Mapping[tuple[str, str], bytes]] = field(default_factory=dict)
    # By namespace and name, as they are noted on a TrainJob.
    runtimes: Mapping[tuple[str, str], str] = field(default_factory=dict)
    native_groups: NativeGroups = field(default_factory=dict)
    has_trainer: bool = False  # so a runtime that isn't among them is there, and can't be seen
    kueue: KueueQueues | None = None  # None where its queues can't be seen
    quotas: dict[str, dict[str, ResourceQuota]] = field(default_factory=dict)  # by namespace
    given_claims: Claims | None = None  # among the inputs of a dry run
    kept_hosts: Callable[[], Collection[str]] = frozenset  # where room is reserved for a gang
    # Where room is reserved for moved work, by its controller's digest.
    new_hosts: Mapping[str, Collection[NewHost]] = field(default_factory=dict)
    # Of the gangs that are preempting for room that no nomination keeps.
    preemptor_priorities: Collection[int] = ()
    # Whether a gang waits for nodes that a single pod of this shape and priority could use.
    has_rival: Callable[[PodShape, int], bool] = lambda shape, priority: False
    recent_pods: RecentPods = field(default_factory=RecentPods)
    picks: RecentPicks | None = None  # only a server has these
    username: str = ""  # our own, once the API server has told it
    has_pods: Callable[[GangId], bool] = lambda gang: False  # gated ones too
    # The shares that cover a namespace, after the policies and the object that they were found by.
    shares_by_namespace: dict[str, tuple[PolicySet, Json | None, list[Share]]] = field(
        default_factory=dict
    )
    clock: Callable[[], float] = time.time

    def namespace_object(self, name: str) -> Json:
        bare = {"metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}}}
        return self.namespaces.get(name, bare)

    @property
    def fresh_fleet(self) -> Fleet | None:
        return None if self.fleet is None or self.fleet.stale else self.fleet

    @property
    def claims(self) -> Claims:
        stored = self.fleet.claims if self.fleet else Claims()
        return self.given_claims.over(stored) if self.given_claims else stored
