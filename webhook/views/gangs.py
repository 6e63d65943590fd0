"""Gangs, as their pods show them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from webhook import keys
from webhook.capacity.layout import Layout
from webhook.fit.gang_spec import read_gang_spec
from webhook.scheduler.moves.advice import Adviser
from webhook.topology.levels import BOTTOM
from webhook.views.model import Gang
from webhook.workloads.kinds import Kinds
from webhook.workloads.objects import Json, annotations, dig, labels

_Path = tuple[tuple[str, str], ...]  # a level's name and a domain's, from broad to narrow


class GangPods:
    def __init__(self, kinds: Kinds) -> None:
        self.adviser = Adviser(kinds)
        self._kinds = kinds
        self._hosts: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)

    def see(self, pod: Json) -> None:
        self.adviser.see(pod)
        own = labels(pod)
        if keys.GANG not in own or dig(pod, "status", "phase") in ("Succeeded", "Failed"):
            return
        terms = read_gang_spec(str(annotations(pod).get(keys.PLACEMENT)))
        kind = self._kinds.by_resource.get(terms.kind) if terms else None
        # The runs and revisions of one workload share a label, but each is a gang.
        instance = (own.get(label, "") for label in (kind.instance_labels if kind else ()))
        key = (dig(pod, "metadata", "namespace") or "default", own[keys.GANG], *instance)
        self._hosts[key].append(dig(pod, "spec", "nodeName") or "")

    def gangs(self, layout: Layout) -> list[Gang]:
        """The largest first."""
        found = [_gang(key[0], key[1], hosts, layout) for key, hosts in sorted(self._hosts.items())]
        return sorted(found, key=lambda gang: -gang.pods)


def _gang(namespace: str, name: str, hosts: list[str], layout: Layout) -> Gang:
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
