"""What the placer keeps of a gang's workload: the pods that it is going to have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from webhook import keys
from webhook.fit.gang_spec import read_gang_spec
from webhook.placement.members import Member, Reference
from webhook.workloads.objects import annotations, labels, mapping
from webhook.workloads.shape import PodShape
from webhook.workloads.workload import Kind, Workload


class RolePlan(NamedTuple):
    ranks: range
    shape: PodShape
    rank_labels: tuple[tuple[str, int], ...] = ()
    first_index: int = 0
    finished: bool = False

    def rank_of(self, member: Member) -> int | None:
        if not self.rank_labels or any(key not in member.indexes for key, _ in self.rank_labels):
            return None
        index = sum(int(member.indexes[key]) * factor for key, factor in self.rank_labels)
        return self.ranks.start + max(index - self.first_index, 0)


@dataclass(frozen=True, slots=True)
class Owner:
    namespace: str
    label: str
    reference: Reference
    kind: Kind
    roles: Mapping[str, RolePlan]
    wanted: int  # pods that should exist now
    minimum: int = 0  # that are enough to start, if fewer will do
    staged: bool = False  # some pods are created only once others run
    has_one_gang: bool = True
    domain: str = ""  # these three are its annotations
    key: str = ""
    stated_size: str = ""

    @property
    def size(self) -> int:
        return sum(len(role.ranks) for role in self.roles.values())


def read_owner(workload: Workload) -> Owner | None:
    roles = [role for role in workload.roles if role.in_gang]
    terms = (
        read_gang_spec(annotations(roles[0].template).get(keys.PLACEMENT, "")) if roles else None
    )
    if terms is None or terms.kind != workload.kind.resource:
        return None  # not gated, or the child of the workload that is
    plans, size = {}, 0
    for role in roles:
        ranks = range(size, size := size + role.count)
        plans[role.name] = RolePlan(
            ranks, role.shape, role.rank_labels, role.first_index, finished=role.left == 0
        )
    left = sum(role.count if role.left is None else min(role.count, role.left) for role in roles)
    outsiders = sum(role.count for role in workload.roles) - size
    metadata, notes = mapping(workload.object, "metadata"), workload.annotations
    kind = workload.kind
    return Owner(
        namespace=metadata["namespace"],
        label=labels(roles[0].template)[keys.GANG],
        reference=Reference(
            f"{kind.group}/{kind.version}", kind.kind, metadata["name"], metadata["uid"]
        ),
        kind=kind,
        roles=plans,
        wanted=0 if workload.idle or metadata.get("deletionTimestamp") else left,
        minimum=max(workload.minimum - outsiders, 1) if workload.minimum else 0,
        staged=any(role.one_by_one or plans.keys() & role.after for role in roles),
        has_one_gang=workload.gangs == 1,
        domain=notes.get(keys.DOMAIN, ""),
        key=notes.get(keys.TOPOLOGY_KEY, ""),
        stated_size=notes.get(keys.GANG_SIZE, ""),
    )


class Owners:
    """The runs of one `generateName` share a gang label, so a label may have many owners."""

    def __init__(self) -> None:
        self._by_label: dict[tuple[str, str], dict[str, Owner]] = {}

    def put(self, owner: Owner) -> None:
        self._by_label.setdefault((owner.namespace, owner.label), {})[owner.reference.uid] = owner

    def remove(self, owner: Owner) -> None:
        alike = self._by_label.get((owner.namespace, owner.label), {})
        alike.pop(owner.reference.uid, None)
        if not alike:
            self._by_label.pop((owner.namespace, owner.label), None)

    def of(self, member: Member) -> Owner | None:
        alike = self._by_label.get(member.gang[:2], {})
        direct = member.controller
        if found := alike.get(direct.uid if direct else "") or alike.get(member.gang.run):
            return found
        candidates = [
            owner
            for owner in alike.values()
            if owner.kind.resource == member.terms.kind
            # A namesake of its own controller is a later workload.
            and not (direct and direct[:2] == owner.reference[:2])
        ]
        if len(candidates) > 1:
            candidates = [o for o in candidates if member.name.startswith(o.reference.name)]
        return max(candidates, key=lambda owner: len(owner.reference.name), default=None)
