"""Every gang that has a pod. All replicas keep this, so that any of them can take over."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from webhook.capacity.records import Footprint
from webhook.fit.gang_spec import GangSpec
from webhook.placement.members import GangKey, Member, State
from webhook.workloads.selectors import Selector

_OUT = (State.RELEASED, State.BOUND)
_GONE = (State.LEAVING, None)


@dataclass(slots=True, eq=False)
class Hold:
    """Room for a pod that a started gang lacks."""

    node: str
    footprint: Footprint
    rank: int
    expires: float
    planned: bool = False  # chosen by us for a pod to come, and not left behind by one


@dataclass(slots=True, eq=False)
class Gang:
    key: GangKey
    terms: GangSpec
    members: dict[str, Member] = field(default_factory=dict)
    holds: list[Hold] = field(default_factory=list)
    # The pods that it was given room for. Up to this many come back without queueing.
    planned: int = 0
    lost_at: float = -math.inf  # when a pod of it last failed or was deleted
    unreplaced: int = 0  # lost pods for which no new one has been created
    vacant: int = 0  # pods lost after their release, for which no other has been released
    refused_at: float = -math.inf  # when it last gave back room that it couldn't be released into
    evicting: set[str] = field(default_factory=set)
    moving: bool = False  # its holds are where it is being regrouped to
    next_regroup: float = 0
    regroup_obstacle: str = ""
    split_at: frozenset[str] | None = None  # the keys on which its nodes differed when last seen

    @property
    def newest(self) -> float:
        return max(member.since for member in self.members.values())

    def note_change(self, old: State | None, new: State | None, now: float) -> None:
        """Of one pod's state, which is None before it is created and after it is lost."""
        if new in _GONE:
            self.lost_at = now
            self.unreplaced += old not in _GONE
            self.vacant += old in _OUT
        elif old is None:
            self.unreplaced = max(self.unreplaced - 1, 0)
        if new in _OUT and old not in _OUT:
            self.vacant = max(self.vacant - 1, 0)


class Roster:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.gangs: dict[GangKey, Gang] = {}
        self._by_namespace: dict[str, dict[str, dict[GangKey, Gang]]] = {}

    def put(self, member: Member) -> Gang:
        key = member.gang
        if key not in self.gangs:
            self.gangs[key] = Gang(key, member.terms)
            by_label = self._by_namespace.setdefault(key.namespace, {})
            by_label.setdefault(key.label, {})[key] = self.gangs[key]
        gang = self.gangs[key]
        self.members[member.uid] = gang.members[member.uid] = member
        return gang

    def remove(self, member: Member) -> Gang:
        key = member.gang
        gang = self.gangs[key]
        del self.members[member.uid], gang.members[member.uid]
        gang.evicting.discard(member.uid)
        if not gang.members:
            by_label = self._by_namespace[key.namespace]
            del self.gangs[key], by_label[key.label][key]
            if not by_label[key.label]:
                del by_label[key.label]
            if not by_label:
                del self._by_namespace[key.namespace]
        return gang

    def labelled(self, namespace: str, label: str) -> list[Gang]:
        """The runs, revisions or replica groups of one workload."""
        return list(self._by_namespace.get(namespace, {}).get(label, {}).values())

    def selected(self, namespace: str, selectors: tuple[Selector, ...]) -> Iterator[Member]:
        """The gang pods that match any of these. Other pods' labels are not kept."""
        for alike in self._by_namespace.get(namespace, {}).values() if selectors else ():
            for gang in alike.values():
                for member in gang.members.values():
                    if any(map(member.matches, selectors)):
                        yield member
