"""What the scheduler keeps of a gang's workload: the pods that it is going to have."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from webhook import keys
from webhook.capacity.records import PodTraits
from webhook.fit.gang_spec import GangSpec, read_gang_spec
from webhook.scheduler.cache.pods import PodInfo
from webhook.workloads.claims import PodResourceClaim, pod_resource_claims
from webhook.workloads.kinds.batch import JOB, SUSPEND
from webhook.workloads.objects import Path, dig, mapping, sequence
from webhook.workloads.reference import Reference
from webhook.workloads.shape import PodShape
from webhook.workloads.workload import Kind, Workload

_JOB = ("batch/v1", JOB.kind)
_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
_MANAGERS = ("kueue.x-k8s.io/", "jobset.sigs.k8s.io/")  # by the labels that they give to pods
_PARENTS = ("JobSet", "TrainJob")


class RoleInfo(NamedTuple):
    ranks: range
    shape: PodShape
    rank_labels: tuple[tuple[str, int], ...] = ()
    first_index: int = 0
    is_idle: bool = False  # it has finished, or it runs only once another role has
    over: Container[int] = frozenset()  # indexes that will never run again
    device_claims: tuple[PodResourceClaim, ...] = ()
    may_add: int = 0  # pods, by its own account

    def rank_of(self, pod: PodInfo) -> int | None:
        if not self.rank_labels or any(key not in pod.indexes for key, _ in self.rank_labels):
            return None
        index = sum(int(pod.indexes[key]) * factor for key, factor in self.rank_labels)
        return self.ranks.start + max(index - self.first_index, 0)

    def will_run(self, rank: int) -> bool:
        index = rank - self.ranks.start + self.first_index
        return not self.is_idle and index not in self.over


@dataclass(frozen=True, slots=True)
class Owner:
    namespace: str
    label: str
    reference: Reference
    kind: Kind
    spec: GangSpec | None  # as its annotations and its policy are now; None if they hold no gang
    roles: Mapping[str, RoleInfo]
    wanted: int  # pods that each of its gangs should have now
    minimum: int = 0  # that are enough to start, if fewer will do
    gangs: int = 1
    staged: bool = False  # some pods are created only once others run
    suspend_path: Path = ()
    requeued: bool = False  # we have suspended it, and must resume it
    makes_pods_again: bool = True
    deadline_seconds: int = 0  # that runs while its pods wait
    domain: str = ""  # these three are its annotations
    topology_key: str = ""
    stated_size: str = ""

    @property
    def size(self) -> int:
        return sum(len(role.ranks) for role in self.roles.values())

    @property
    def can_be_requeued(self) -> bool:
        can_be_stopped = bool(self.suspend_path) or self.kind.replaces_evicted_pods
        return can_be_stopped and self.makes_pods_again

    def role_of(self, rank: int) -> RoleInfo | None:
        return next((role for role in self.roles.values() if rank in role.ranks), None)


def read_owner(workload: Workload, spec: GangSpec | None) -> Owner | None:
    roles = [role for role in workload.roles if role.in_gang]
    stored = read_gang_spec(roles[0].annotations.get(keys.PLACEMENT, "")) if roles else None
    if stored is None or stored.independent or stored.kind != workload.kind.resource:
        # It is not gated, or is the child of the workload that is.
        return _to_resume(workload) if is_requeued(workload) else None
    infos, size = {}, 0
    unfinished = {role.name for role in workload.roles if role.left != 0}
    current = [role for role in roles if unfinished.isdisjoint(role.after_end_of)]
    for role in roles:
        ranks = range(size, size := size + role.count)
        infos[role.name] = RoleInfo(
            ranks,
            role.shape._replace(devices=None),  # which are read when they are needed
            role.rank_labels,
            role.first_index,
            role.left == 0 or not unfinished.isdisjoint(role.after_end_of),
            role.over,
            pod_resource_claims({"spec": role.spec}),
            role.largest_count - role.count,
        )
    left = sum(role.count if role.left is None else min(role.count, role.left) for role in current)
    outsiders = sum(role.count for role in workload.roles) - size
    metadata, notes, kind = (
        mapping(workload.object, "metadata"),
        workload.annotations,
        workload.kind,
    )
    requeued = is_requeued(workload)
    is_over = metadata.get("deletionTimestamp") or (workload.idle and not requeued)
    return Owner(
        namespace=metadata["namespace"],
        label=roles[0].labels[keys.GANG],
        reference=Reference(
            f"{kind.group}/{kind.version}", kind.kind, metadata["name"], metadata["uid"]
        ),
        kind=kind,
        spec=spec,
        roles=infos,
        wanted=0 if is_over or not workload.gangs else left,
        minimum=max(workload.minimum - outsiders, 1) if workload.minimum else 0,
        gangs=workload.gangs,
        staged=any(r.one_by_one or infos.keys() & {*r.after} - {*r.after_end_of} for r in current),
        suspend_path=() if _is_suspended_by_another(workload) else workload.suspend_path,
        requeued=requeued,
        deadline_seconds=workload.deadline_seconds,
        makes_pods_again=not is_over and _makes_pods_again(workload),
        domain=notes.get(keys.DOMAIN, ""),
        topology_key=notes.get(keys.TOPOLOGY_KEY, ""),
        stated_size=notes.get(keys.GANG_SIZE, ""),
    )


def lone_job(pod: PodTraits) -> Owner | None:
    """The Job of an accelerator pod that is in no gang, if it is ours to suspend."""
    is_managed = any(key.startswith(_MANAGERS) for key, _ in pod.labels)
    if pod.owner and pod.owner[:2] == _JOB and pod.footprint.accelerators and not is_managed:
        return Owner(pod.namespace, "", pod.owner, JOB, None, {}, 0, suspend_path=SUSPEND)
    return None


def is_requeued(workload: Workload) -> bool:
    """Anyone can write our annotation, so it counts only beside a suspension that could be ours."""
    path = workload.suspend_path
    is_suspended = bool(path) and dig(workload.object, *path) is True
    is_marked = keys.REQUEUED in workload.annotations
    return is_marked and is_suspended and not _is_suspended_by_another(workload)


def why_not_suspended(workload: Workload, *, is_a_gang: bool) -> str | None:
    """Asked again at the write, as the cache knows a Job that is no gang only by its pod."""
    if _is_suspended_by_another(workload):
        return "another controller suspends and resumes it"
    if not _makes_pods_again(workload):
        return "it would not recreate its pods"
    if not is_a_gang and (dig(workload.object, "status", "active") or 0) > 1:
        return "it has other pods, which needn't stop"
    return None


def _makes_pods_again(workload: Workload) -> bool:
    """A Job with no `completions` makes no pod after its first success, and ends with its last."""
    obj = workload.object
    is_open_ended = workload.kind is JOB and dig(obj, "spec", "completions") is None
    return not (is_open_ended and dig(obj, "status", "succeeded"))


def _to_resume(workload: Workload) -> Owner:
    """All that resuming it takes."""
    metadata, kind = mapping(workload.object, "metadata"), workload.kind
    own = Reference(f"{kind.group}/{kind.version}", kind.kind, metadata["name"], metadata["uid"])
    path = workload.suspend_path
    return Owner(
        metadata["namespace"], "", own, kind, None, {}, 0, suspend_path=path, requeued=True
    )


def _is_suspended_by_another(workload: Workload) -> bool:
    """Kueue, or the controller of its parent, would undo our suspension."""
    parents = sequence(workload.object, "metadata", "ownerReferences")
    return _KUEUE_QUEUE in workload.labels or any(p.get("kind") in _PARENTS for p in parents)


class Owners:
    """The runs of one `generateName` share a gang label, so a label may have many owners."""

    def __init__(self) -> None:
        self.by_uid: dict[str, Owner] = {}
        self.requeued: dict[str, Owner] = {}
        self._by_label: dict[tuple[str, str], dict[str, Owner]] = {}

    def put(self, owner: Owner) -> None:
        uid = owner.reference.uid
        self._by_label.setdefault((owner.namespace, owner.label), {})[uid] = owner
        self.by_uid[uid] = owner
        if owner.requeued:
            self.requeued[uid] = owner

    def remove(self, owner: Owner) -> None:
        alike = self._by_label.get((owner.namespace, owner.label), {})
        for owners in (alike, self.by_uid, self.requeued):
            owners.pop(owner.reference.uid, None)
        if not alike:
            self._by_label.pop((owner.namespace, owner.label), None)

    def of(self, pod: PodInfo) -> Owner | None:
        alike = self._by_label.get(pod.gang[:2], {})
        direct = pod.controller
        if found := alike.get(direct.uid if direct else "") or alike.get(pod.gang.run):
            return found
        candidates = [
            owner
            for owner in alike.values()
            if owner.kind.resource == pod.spec.kind
            # A namesake of its own controller is a later workload.
            and not (direct and direct[:2] == owner.reference[:2])
        ]
        if len(candidates) > 1:
            candidates = [o for o in candidates if pod.name.startswith(o.reference.name)]
        return max(candidates, key=lambda owner: len(owner.reference.name), default=None)
