"""All the policy that is in force, as one value that a reload replaces whole."""

from collections.abc import Mapping
from dataclasses import dataclass

from webhook.capacity.health import Sign
from webhook.capacity.windows import Window
from webhook.documents import Document
from webhook.policy.exceptions import PolicyException
from webhook.policy.placement import PlacementPolicy
from webhook.policy.shares import Share
from webhook.policy.tiers import HardwareTier
from webhook.policy.topology import Topology
from webhook.topology.families import Families
from webhook.topology.levels import Levels
from webhook.workloads.accelerators import Worths
from webhook.workloads.kinds import Kinds


@dataclass(frozen=True, slots=True)
class PolicySet:
    revision: str  # a digest of the content, which comments and file names don't change
    placements: tuple[PlacementPolicy, ...]  # by falling priority, then by name
    strict_placements: frozenset[str]  # the names of the user's own that set `colocate` or `gang`
    tiers: tuple[HardwareTier, ...]
    shares: tuple[Share, ...]  # by name, and where two overlap the first counts
    exceptions: tuple[PolicyException, ...]
    topologies: tuple[Topology, ...]
    levels: Levels
    families: Families
    kinds: Kinds
    worths: Worths
    signs: tuple[Sign, ...]  # that a node is unwell
    probation_seconds: float
    windows: tuple[Window, ...]  # by name
    window_documents: Mapping[str, Document]
    own: frozenset[str]  # the user's resources as KIND/NAME, and their rules as Rule/POLICY/NAME
