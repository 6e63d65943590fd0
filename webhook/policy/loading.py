"""From folders of files to a PolicySet: taken whole, or not at all."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from webhook.documents import Document
from webhook.policy.accelerators import Accelerators
from webhook.policy.base import Resource
from webhook.policy.catalogue import RULES
from webhook.policy.custom_kinds import WorkloadKind
from webhook.policy.exceptions import PolicyException
from webhook.policy.families import InstanceFamilies
from webhook.policy.files import fault, policy_documents, suggestion, validated
from webhook.policy.health import NodeHealth
from webhook.policy.placement import PlacementPolicy
from webhook.policy.policy_set import PolicySet
from webhook.policy.shares import Share
from webhook.policy.tiers import HardwareTier
from webhook.policy.topology import Topology
from webhook.policy.windows import MaintenanceWindow
from webhook.topology.families import Families
from webhook.topology.levels import Level, Levels, depth_of
from webhook.workloads.accelerators import Worths
from webhook.workloads.kinds import Kinds

R = TypeVar("R", bound=Resource)

MODELS: dict[str, type[Resource]] = {
    model.__name__: model
    for model in (
        PlacementPolicy,
        HardwareTier,
        Share,
        NodeHealth,
        MaintenanceWindow,
        PolicyException,
        Topology,
        InstanceFamilies,
        WorkloadKind,
        Accelerators,
    )
}
TEST_KIND = "PolicyTest"  # read by `closeranks test` alone
KINDS = (*MODELS, TEST_KIND)

# A wheel carries the defaults inside the package. A checkout has them at its top.
_PACKAGED = Path(__file__).with_name("defaults")
DEFAULTS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "policies" / "defaults"


class _Resources:
    """Resources by kind and name, each with the document that it came from."""

    def __init__(self, folder: Path | None) -> None:
        own = self._read(folder) if folder else {}
        defaults = {name: found for name, found in self._read(DEFAULTS).items() if name not in own}
        self._found = own | defaults
        self.own = [resource for resource, _ in own.values()]

    def of(self, model: type[R]) -> Iterator[tuple[R, Document]]:
        """The user's first, so that they win wherever order decides."""
        for resource, document in self._found.values():
            if isinstance(resource, model):
                yield resource, document

    def digest(self) -> str:
        values = [document.value for _, (_, document) in sorted(self._found.items())]
        return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:12]

    @staticmethod
    def _read(folder: Path) -> dict[tuple[str, str], tuple[Resource, Document]]:
        found: dict[tuple[str, str], tuple[Resource, Document]] = {}
        for document in policy_documents(folder, KINDS):
            kind = str(document.value.get("kind"))
            if kind == TEST_KIND:
                continue
            if not document.value.get("kind"):
                raise fault(document, ("kind",), f"is required: one of {', '.join(KINDS)}")
            if kind not in MODELS:
                hint = suggestion(kind, KINDS)
                raise fault(document, ("kind",), f"{kind!r} is not a kind of policy{hint}")
            resource = validated(document, MODELS[kind])
            if earlier := found.get((kind, resource.name)):
                where = f"{earlier[1].source}:{earlier[1].line}"
                raise fault(document, ("metadata", "name"), f"{where} has a {kind} of this name")
            found[kind, resource.name] = (resource, document)
        return found


def load_policies(folder: Path | None = None) -> PolicySet:
    """The packaged defaults, and what `folder` adds or replaces. Raises InputError."""
    resources = _Resources(folder)
    topologies = tuple(topology for topology, _ in resources.of(Topology))
    levels = Levels(topology.hierarchy() for topology in topologies)
    kinds = Kinds(kind.adapter() for kind, _ in resources.of(WorkloadKind))
    placements = [policy for policy, _ in resources.of(PlacementPolicy)]
    health = [each for each, _ in resources.of(NodeHealth)]
    windows = sorted((each for each, _ in resources.of(MaintenanceWindow)), key=lambda w: w.name)
    _check_levels(resources, levels)
    _check_matches(resources, kinds)
    _check_exceptions(resources, placements)
    return PolicySet(
        revision=resources.digest(),
        placements=tuple(sorted(placements, key=lambda p: (-p.spec.priority, p.name))),
        strict_placements=frozenset(
            policy.name
            for policy in resources.own
            if isinstance(policy, PlacementPolicy) and policy.spec.asks_for_gangs
        ),
        tiers=tuple(tier for tier, _ in resources.of(HardwareTier)),
        shares=tuple(sorted((share for share, _ in resources.of(Share)), key=lambda s: s.name)),
        exceptions=tuple(exception for exception, _ in resources.of(PolicyException)),
        topologies=topologies,
        levels=levels,
        families=_families(resources, levels),
        kinds=kinds,
        worths=_worths(resources),
        signs=tuple(dict.fromkeys(sign for each in health for sign in each.signs())),
        probation_seconds=max(each.spec.probation for each in health),
        windows=tuple(each.window() for each in windows),
        window_documents={each.name: source for each, source in resources.of(MaintenanceWindow)},
        own=frozenset(
            [f"{type(each).__name__}/{each.name}" for each in resources.own]
            + [
                f"Rule/{policy.name}/{rule.name}"
                for policy in placements
                for rule in policy.spec.rules
            ]
        ),
    )


def _check_levels(resources: _Resources, levels: Levels) -> None:
    for policy, document in resources.of(PlacementPolicy):
        colocate = policy.spec.colocate
        for field, level in (("level", colocate.level), ("widenTo", colocate.widen_to)):
            if level is not None and (reason := levels.unknown(level)):
                raise fault(document, ("spec", "colocate", field), reason)
        if colocate.widen_to and not levels.may_contain(colocate.widen_to, colocate.level):
            reason = f"{colocate.widen_to!r} is not above {colocate.level!r} in any Topology"
            raise fault(document, ("spec", "colocate", "widenTo"), reason)


def _check_matches(resources: _Resources, kinds: Kinds) -> None:
    adapters = kinds.by_resource.values()
    known = {name for kind in adapters for name in (kind.kind, f"{kind.kind}.{kind.group}")}
    matches = [
        *((policy.spec.match, document) for policy, document in resources.of(PlacementPolicy)),
        *((tier.spec.match, document) for tier, document in resources.of(HardwareTier)),
        *((share.spec.match, document) for share, document in resources.of(Share)),
        *((excuse.spec.match, document) for excuse, document in resources.of(PolicyException)),
    ]
    for match, document in matches:
        for index, kind in enumerate(match.kinds):
            if kind not in known:
                reason = f"{kind!r} is not a kind of workload{suggestion(kind, known)}"
                raise fault(document, ("spec", "match", "kinds", index), reason)


def _check_exceptions(resources: _Resources, placements: list[PlacementPolicy]) -> None:
    known = {*RULES, *(f"{p.name}/{rule.name}" for p in placements for rule in p.spec.rules)}
    for exception, document in resources.of(PolicyException):
        if (rule := exception.spec.rule) not in known:
            reason = f"no rule is named {rule!r}{suggestion(rule, known)}"
            raise fault(document, ("spec", "rule"), reason)


def _worths(resources: _Resources) -> Worths:
    """Names come before patterns, and longer patterns before shorter ones."""
    stated: dict[str, tuple[float, Document]] = {}
    for table, document in resources.of(Accelerators):
        for name, worth in table.spec.resources.items():
            earlier, where = stated.setdefault(name, (worth, document))
            if earlier != worth:
                reason = f"{where.source}:{where.line} counts it as another number of accelerators"
                raise fault(document, ("spec", "resources", name), reason)
    in_order = sorted(stated, key=lambda name: ("*" in name, -len(name), name))
    return tuple((name, stated[name][0]) for name in in_order)


def _families(resources: _Resources, levels: Levels) -> Families:
    hierarchies = {hierarchy.name: hierarchy.levels for hierarchy in levels.hierarchies}
    known: dict[str, tuple[Level, ...]] = {}
    without: list[str] = []
    ultra_servers: set[str] = set()
    for table, document in resources.of(InstanceFamilies):
        spec = table.spec
        if spec.topology not in hierarchies:
            raise fault(document, ("spec", "topology"), f"no Topology is named {spec.topology!r}")
        for family, bottom in spec.bottom_levels.items():
            depth = depth_of(bottom, hierarchies[spec.topology])
            if depth is None:
                reason = f"Topology {spec.topology!r} has no level {bottom!r}"
                raise fault(document, ("spec", "bottomLevels", family), reason)
            known.setdefault(family, hierarchies[spec.topology][: depth + 1])
        without += spec.without_topology
        ultra_servers.update(spec.ultra_servers)
    return Families(known, tuple(without), frozenset(ultra_servers))
