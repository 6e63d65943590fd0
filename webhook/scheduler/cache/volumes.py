"""Where a pod's claims let it run, and whether they let it run at all."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.capacity.pods import PodTable
from webhook.scheduler.cache.attachments import Attachments
from webhook.scheduler.cache.pods import PodClaim, PodInfo
from webhook.scheduler.cache.storage import (
    Attachment,
    Capacity,
    Choice,
    ClaimSpec,
    LateClass,
    Volume,
    VolumeClaim,
    union,
)
from webhook.workloads.selectors import NODE_NAME, Requirement

_Name = tuple[str, str]  # a namespace, or "", and a name
_EXCLUSIVE = "ReadWriteOncePod"


class Supply(NamedTuple):
    """What an unbound claim could get."""

    reach: Choice | None  # where it could ever have a volume; None for nowhere
    available: Counter[Choice]  # the volumes that are free now, by their reach
    is_provisioned: bool = False  # one can be made now,
    made_on: tuple[Choice, ...] = ()  # for the nodes that match all of these


@dataclass(slots=True)
class Volumes:
    claims: Mapping[_Name, VolumeClaim] = field(default_factory=dict)
    volumes: Mapping[_Name, Volume] = field(default_factory=dict)
    late_classes: Mapping[_Name, LateClass] = field(default_factory=dict)
    reporting_drivers: Mapping[_Name, bool] = field(default_factory=dict)
    capacities: Mapping[_Name, Capacity] = field(default_factory=dict)
    known: bool = False  # until then no claim limits or holds a pod
    attachments: Attachments = field(init=False)
    _supplies: dict[ClaimSpec, Supply] = field(default_factory=dict)
    _kept: dict[_Name, str] | None = None  # the names of volumes, by the claims that they name
    _users: dict[_Name, str] = field(default_factory=dict)  # the uid of the last pod to be bound
    _used: dict[str, list[_Name]] = field(default_factory=dict)  # by uid

    def __post_init__(self) -> None:
        self.attachments = Attachments(self._attachment_of)

    def changed(self) -> None:
        self.attachments.storage_changed()
        self._supplies.clear()
        self._kept = None

    def put_user(self, uid: str, namespace: str, node: str, names: Sequence[str]) -> bool:
        """Notes the claims of a bound pod. Returns whether one that only one may use is free."""
        if not (names or uid in self._used):
            return False
        before = [name for name in self._used.pop(uid, ()) if self._users.get(name) == uid]
        for name in before:
            del self._users[name]
        if names:
            self._used[uid] = [(namespace, name) for name in names]
            self._users.update(dict.fromkeys(self._used[uid], uid))
        self.attachments.put_pod(uid, node, self._used.get(uid, ()))
        freed = (self.claims.get(name) for name in before if name not in self._users)
        return any(claim and _EXCLUSIVE in claim.spec.access_modes for claim in freed)

    def used_by(self, uid: str) -> list[str]:
        """The names of a bound pod's claims."""
        return [name for _, name in self._used.get(uid, ())]

    def claims_of(self, pod: PodInfo) -> list[VolumeClaim]:
        found = (self.claims.get((pod.gang.namespace, each.name)) for each in pod.claims)
        return list(filter(None, found)) if self.known else []

    def claims_like(self, pod: PodInfo, index: int) -> Iterator[VolumeClaim]:
        """Those that the pod with this index will have. A StatefulSet's may be there already."""
        name = f"{pod.name.rpartition('-')[0]}-{index}"
        for claim in self.claims_of(pod):
            if claim.pod == pod.uid:
                yield VolumeClaim(f"{claim.name}/{index}", claim.spec)
            elif claim.name.endswith(f"-{pod.name}"):
                own = pod.gang.namespace, claim.name.removesuffix(pod.name) + name
                yield self.claims.get(own) or VolumeClaim(own[1], claim.spec, self._kept_for(own))
            else:
                yield claim

    def reach(self, claim: VolumeClaim) -> Choice | None:
        """The nodes on which it could ever be used. None if that can't be told yet."""
        if not claim.volume:
            return self.supply(claim.spec).reach
        volume = self.volumes.get(("", claim.volume))
        return volume.reach if volume else None

    def limited(self, namespace: str, claims: Iterable[VolumeClaim]) -> set[Attachment]:
        """Their volumes that count against some node's limit, whether made yet or not."""
        found = set()
        for claim in claims:
            if volume := self.volumes.get(("", claim.volume)):
                found.add(volume.attachment)
            elif late := self.late_classes.get(("", claim.spec.storage_class)):
                found.add(Attachment(late.driver, f"{namespace}/{claim.name}"))
        return {each for each in found if each.driver in self.attachments.limits}

    def could_attach(self, namespace: str, claims: Iterable[VolumeClaim]) -> Iterator[Choice]:
        """The nodes whose limits would let one pod have them all, were there no other pod."""
        volumes = self.limited(namespace, claims) if self.attachments.limits else ()
        for driver, count in sorted(Counter(each.driver for each in volumes).items()):
            if nodes := self.attachments.nodes_limited_below(driver, count):
                yield ((Requirement(NODE_NAME, "NotIn", nodes),),)

    def waits_for_pod(self, claim: VolumeClaim) -> bool:
        """Whether it gets its volume only once its pod has a node."""
        return not claim.volume and ("", claim.spec.storage_class) in self.late_classes

    def supply(self, spec: ClaimSpec) -> Supply:
        if spec not in self._supplies:
            self._supplies[spec] = self._supply(spec)
        return self._supplies[spec]

    def is_binding(self, pod: PodInfo) -> bool:
        """Whether kube-scheduler is waiting for one of its volumes to be made."""
        return any(claim.is_binding for claim in self.claims_of(pod))

    def obstacle(self, pods: Sequence[PodInfo], bound: PodTable) -> str | None:
        """Why one of these pods, which are to run together, could not be bound anywhere."""
        exclusive: set[str] = set()
        for pod in pods if self.known else ():
            for each in pod.claims:
                claim = self.claims.get((pod.gang.namespace, each.name))
                why = self._why_unusable(pod, each, claim)
                if claim and not why and _EXCLUSIVE in claim.spec.access_modes:
                    if each.name in exclusive or self._is_held(pod, each, bound):
                        why = f"is {_EXCLUSIVE}, and another pod has it"
                    exclusive.add(each.name)
                if why:
                    return f"the claim {each.name} of pod {pod.name} {why}"
        return None

    def _attachment_of(self, name: _Name) -> Attachment | None:
        claim = self.claims.get(name)
        volume = self.volumes.get(("", claim.volume)) if claim else None
        return volume.attachment if volume else None

    def _why_unusable(
        self, pod: PodInfo, wanted: PodClaim, claim: VolumeClaim | None
    ) -> str | None:
        if claim is None:
            return "is missing"
        if claim.is_unusable:
            return "is being deleted, or has lost its volume"
        if wanted.is_ephemeral and claim.pod != pod.uid:
            return "was made for another pod"
        if claim.is_binding or self._is_about_to_bind(pod, claim):
            return "is still being given its volume"
        if self.reach(claim) is not None:
            return None
        return "matches no volume" if self.waits_for_pod(claim) else "is not bound"

    def _is_about_to_bind(self, pod: PodInfo, claim: VolumeClaim) -> bool:
        volume = self.volumes.get(("", self._kept_for((pod.gang.namespace, claim.name))))
        return not claim.volume and volume is not None and volume.suits(claim.spec)

    def _kept_for(self, claim: _Name) -> str:
        if self._kept is None:
            self._kept = {v.kept_for: name for (_, name), v in self.volumes.items() if v.kept_for}
        return self._kept.get(claim, "")

    def _is_held(self, pod: PodInfo, claim: PodClaim, bound: PodTable) -> bool:
        """By a pod that kube-scheduler would not preempt for this one."""
        row = bound.rows.get(self._users.get((pod.gang.namespace, claim.name), ""))
        may_preempt = pod.constraints is not None and pod.constraints.may_preempt
        return row is not None and not (
            may_preempt and bound.priorities.item(row) < pod.footprint.priority
        )

    def _supply(self, spec: ClaimSpec) -> Supply:
        late = self.late_classes.get(("", spec.storage_class))
        if late is None:
            return Supply(None, Counter())
        suitable = [volume for volume in self.volumes.values() if volume.suits(spec)]
        available = Counter(volume.reach for volume in suitable if volume.is_available)
        if not late.provisioner:
            # One that is in use may come back, which is no reason to take a broader level.
            return Supply(union(v.reach for v in suitable) if suitable else None, available)
        reach = union([late.reach, *available])
        if ("", late.provisioner) not in self.reporting_drivers:
            return Supply(reach, available, True, (late.reach,))
        roomy = [
            (each.nodes,)
            for each in self.capacities.values()
            if each.storage_class == spec.storage_class and each.largest >= spec.size
        ]
        return Supply(reach, available, bool(roomy), (late.reach, union(roomy)))
