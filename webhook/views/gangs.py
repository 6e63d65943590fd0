"""Gangs, as their pods show them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from webhook import keys
from webhook.capacity.layout import Layout
from webhook.fit.gang_spec import read_gang_spec
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.moves.advice import Adviser
from webhook.topology.levels import BOTTOM
from webhook.views.model import Gang
from webhook.workloads.kinds import Kinds
from webhook.workloads.objects import Json, annotations, dig, labels

_Path = tuple[tuple[str, str], ...]  # a level's name and a domain's, from broad to narrow


@dataclass(slots=True)
class Members:
    user: str
    time_limit: float  # 0 for none
    is_single: bool  # one pod that takes its turn as a gang does
    hosts: list[str] = field(default_factory=list)  # for each pod; empty until it is bound
    uids: list[str] = field(default_factory=list)


class GangPods:
    def __init__(self, kinds: Kinds) -> None:
        self.adviser = Adviser(kinds)
        self.members: dict[GangKey, Members] = {}
        self._kinds = kinds

    def see(self, pod: Json) -> None:
        self.adviser.see(pod)
        own, notes = labels(pod), annotations(pod)
        if keys.GANG not in own or dig(pod, "status", "phase") in ("Succeeded", "Failed"):
            return
        terms = read_gang_spec(str(notes.get(keys.PLACEMENT)))
        kind = self._kinds.by_resource.get(terms.kind) if terms else None
        # The runs and revisions of one workload share a label, but each is a gang.
        instance = (own.get(kind.run_label, ""), own.get(kind.revision_label, "")) if kind else ()
        metadata = pod["metadata"]
        key = GangKey(metadata.get("namespace") or "default", own[keys.GANG], *instance)
        new = Members(
            notes.get(keys.SUBMITTER, ""),
            terms.time_limit if terms else 0,
            bool(terms and terms.single),
        )
        members = self.members.setdefault(key, new)
        members.hosts.append(dig(pod, "spec", "nodeName") or "")
        members.uids.append(
            metadata.get("uid") or f"{metadata.get('namespace', '')}/{metadata.get('name', '')}"
        )

    def time_limits(self) -> dict[str, float]:
        """By pod uid, for those that have one."""
        limited = (each for each in self.members.values() if each.time_limit)
        return {uid: each.time_limit for each in limited for uid in each.uids}

    def gangs(self, layout: Layout) -> list[Gang]:
        """The largest first."""
        found = [
            gang_on(key.namespace, key.label, self.members[key].hosts, layout)
            for key in sorted(self.members)
        ]
        return sorted(found, key=lambda gang: -gang.pods)


def gang_on(namespace: str, name: str, hosts: list[str], layout: Layout) -> Gang:
    nodes = sorted(filter(None, set(hosts)))
    return Gang(namespace, name, len(hosts), hosts.count(""), nodes, *locate(nodes, layout))


def locate(nodes: Iterable[str], layout: Layout) -> tuple[str | None, str | None, int]:
    """The narrowest level and domain around them all, and how many bottom domains they touch."""
    paths = {_path(layout, node) for node in nodes}
    steps = map(set, zip(*paths, strict=False))
    shared = [step.pop() for step in takewhile(lambda step: len(step) == 1, steps)]
    level, domain = shared[-1] if shared else (None, None)
    return level, domain, len(paths - {()})


def _path(layout: Layout, node: str) -> _Path:
    if (place := layout.locate(node)) is None:
        return ()
    pool, position = place
    values = pool.domain_at(position, pool.depth_of(BOTTOM) or 0).path
    return tuple(zip((level.name for level in pool.levels), values, strict=False))
