"""Which labels each node should gain or lose. Pure: all that we know of a node is its labels.

Beside each label that we write stands a marker label, and we change no label without one. So
ownership survives a restart, and every replica sees it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from webhook import keys
from webhook.topology.levels import Hierarchy
from webhook.topology.names import digest, label_value
from webhook.topology.tree import NodeLabels
from webhook.workloads.objects import Json
from webhook.workloads.selectors import matches

OWNER = keys.PREFIX + "topology"  # the Topology that a node's levels come from
LEVELS_HASH = keys.PREFIX + "levels"  # of the level keys that it had then
_MARKER_PREFIX = "owned." + keys.PREFIX

Labels = Mapping[str, str]
Changes = dict[str, str | None]  # None removes a label


@dataclass(frozen=True)
class Labelling:
    """A Topology's part in a plan."""

    hierarchy: Hierarchy
    writes: bool = False  # it has a source, and is not just read from labels
    wanted: NodeLabels | None = None  # None while there is no good snapshot
    failing: bool = False  # `wanted` is only the last good snapshot

    @cached_property
    def stamp(self) -> dict[str, str]:
        return stamp(self.hierarchy)


@dataclass
class Plan:
    changes: dict[str, Changes] = field(default_factory=dict)  # by node
    # The rest are by Topology.
    members: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    conflicts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # The levels hashes that its nodes carry, by its OWNER value.
    hashes: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def stamp(hierarchy: Hierarchy) -> dict[str, str]:
    level_keys = (level.key for level in hierarchy.levels)
    return {OWNER: label_value(hierarchy.name), LEVELS_HASH: digest(*level_keys)}


@lru_cache(maxsize=4096)
def marker(key: str) -> str:
    return f"{_MARKER_PREFIX}{key.rpartition('/')[2][:52]}-{digest(key)}"


def plan(claims: Sequence[Labelling], nodes: NodeLabels, in_use: Collection[str]) -> Plan:
    result = Plan()
    writers = {claim.stamp[OWNER]: claim for claim in claims if claim.writes}
    for node, labels in nodes.items():
        if OWNER in labels:
            result.hashes[labels[OWNER]].add(labels.get(LEVELS_HASH, ""))
        selecting = [claim for claim in claims if matches(claim.hierarchy.selector, labels)]
        listing = [claim for claim in selecting if node in (claim.wanted or ())]
        conflicts = _conflicts(node, labels, selecting, listing)
        for name, conflict in conflicts.items():
            result.conflicts[name].append(conflict)
        claim = next((claim for claim in listing if claim.hierarchy.name not in conflicts), None)
        owner = writers.get(labels.get(OWNER, ""))

        if claim:
            result.members[claim.hierarchy.name].append(node)
        if _must_wait(labels, owner, claim, selecting):
            continue
        if claim and claim.wanted:
            kept = set(in_use) - {level.key for level in claim.hierarchy.levels}
            changes = _changes(labels, claim.wanted[node], claim.stamp, kept)
        else:
            has_left = owner is not None and not conflicts
            changes = _changes(labels, {}, {}, () if has_left else in_use)
        if changes:
            result.changes[node] = changes
    return result


def _conflicts(
    node: str, labels: Labels, selecting: list[Labelling], listing: list[Labelling]
) -> dict[str, str]:
    """Why each Topology that can't have the node can't."""
    conflicts = {}
    for claim in listing:
        for key, value in (claim.wanted or {})[node].items():
            if labels.get(key, value) != value and marker(key) not in labels:
                conflict = f"node {node!r} has {key}={labels[key]} from someone else"
                conflicts[claim.hierarchy.name] = conflict
    for rivals in listing, [claim for claim in selecting if claim.hierarchy.use == "claimed"]:
        if len(rivals) > 1:
            names = [claim.hierarchy.name for claim in rivals]
            conflict = f"node {node!r} is claimed by {' and '.join(map(repr, names))}"
            conflicts |= dict.fromkeys(names, conflict)
    return conflicts


def _must_wait(
    labels: Labels, owner: Labelling | None, claim: Labelling | None, selecting: list[Labelling]
) -> bool:
    """Whether a source that can't be read might want the node's labels as they are.

    Even its last good snapshot may be older than what another leader wrote.
    """
    if owner and (owner.wanted is None or owner.failing):
        return True
    unread = (other.writes and other.wanted is None for other in selecting)
    return claim is None and OWNER in labels and any(unread)


def _changes(labels: Labels, wanted: Labels, stamp: Labels, kept: Collection[str]) -> Changes:
    """From `labels` to `wanted`, sparing others' labels and those of ours that are `kept`."""
    ours = {key for key in labels if key.startswith(_MARKER_PREFIX) or key in (OWNER, LEVELS_HASH)}
    owned = {key for key in labels if marker(key) in ours} if ours else set()
    target = {key: labels[key] for key in owned if key in kept}
    target |= {key: value for key, value in wanted.items() if key in owned or key not in labels}
    target |= {marker(key): "true" for key in target}
    target |= stamp
    removed: Changes = dict.fromkeys(sorted((ours | owned) - target.keys()))
    return removed | {key: value for key, value in target.items() if labels.get(key) != value}


def json_patch(labels: Labels, changes: Changes) -> list[Json]:
    """Fails whole if a label that it touches, or its marker, is no longer as in `labels`."""
    if not labels:
        path = "/metadata/labels"
        return [
            {"op": "test", "path": path, "value": None},
            {"op": "add", "path": path, "value": changes},
        ]
    watched = {*changes, *(marker(key) for key in changes if marker(key) in labels)}
    tests = [
        {"op": "test", "path": _path(key), "value": labels.get(key)} for key in sorted(watched)
    ]
    return tests + [
        {"op": "remove", "path": _path(key)}
        if value is None
        else {"op": "add", "path": _path(key), "value": value}
        for key, value in changes.items()
    ]


def _path(key: str) -> str:
    return "/metadata/labels/" + key.replace("/", "~1")
