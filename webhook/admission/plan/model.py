"""The plan: all that admission has decided about one workload."""

from typing import NamedTuple

from webhook.admission.findings import Finding
from webhook.backends.base import Backend
from webhook.capacity.layout import Domain
from webhook.fit.gang_spec import ANYWHERE, GangSpec
from webhook.fit.request import TopologyRequest
from webhook.policy.placement import PlacementPolicy
from webhook.topology.levels import Level, depth_of
from webhook.workloads.objects import Json
from webhook.workloads.selectors import Requirement
from webhook.workloads.workload import Role


class Colocation(NamedTuple):
    """A gang's level, its strength and its domain."""

    levels: tuple[Level, ...] = ()  # those of the nodes that it will run on
    key: str = ""  # empty for no affinity at all
    required_key: str = ANYWHERE  # the same key, or a broader one
    domain: Domain | None = None
    topology_request: TopologyRequest | None = None  # where the index can count the gang now
    can_be_gated: bool = False
    independent: bool = False  # its pods are single pods, to which all of this is a hint
    family: str = ""  # of the nodes that can hold it
    corrected: tuple[str, str] | None = None  # a key in its own podAffinity, and its replacement
    doubt: str = ""  # why its nodes may not have the key at all
    findings: tuple[Finding, ...] = ()

    def key_of(self, level: str) -> str:
        depth = depth_of(level, self.levels)
        return "" if depth is None else self.levels[depth].key


class GangPlan(NamedTuple):
    policy: PlacementPolicy
    roles: list[Role]
    backend: Backend | None
    colocation: Colocation
    has_affinity: bool  # false where the backend picks the domain
    domain: Domain | None
    required_nodes: list[Requirement]
    preferred_nodes: list[Requirement]
    spec: GangSpec | None  # None unless its pods are gated

    @property
    def size(self) -> int:
        return sum(role.count for role in self.roles)


class SinglePlan(NamedTuple):
    """One pod that takes its turn as a gang of one."""

    policy: PlacementPolicy
    role: Role
    spec: GangSpec


class TierAssignment(NamedTuple):
    role: Role
    toleration: Json | None  # None if it has one of its own
    requirements: tuple[Requirement, ...]


class Plan(NamedTuple):
    tiers: tuple[TierAssignment, ...] = ()
    audit_only: bool = False  # what follows is reported, but not written
    requirements: tuple[Requirement, ...] = ()  # of a reservation and a pin, for the working roles
    serving: tuple[Role, ...] = ()  # these keep apart, by terms of their own or those that follow
    one_per_node: tuple[Role, ...] = ()
    across_zones: tuple[Role, ...] = ()
    colocation: Colocation | None = None  # None for what is no gang
    gang: GangPlan | None = None  # None also for a gang that is left alone
    single: SinglePlan | None = None
    findings: tuple[Finding, ...] = ()
