"""What a move would buy, for `explain` and `capacity`.

It is the scheduler's own search, with all work taken to be movable that could be. Those commands
read pods and no workloads, so each workload is sketched from its pods.
"""

import heapq
import time
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from webhook import keys
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import pod_record
from webhook.fit.diagnosis import described
from webhook.fit.movable import Movable, WorkloadName
from webhook.scheduler.actions.move import cheapest_move
from webhook.scheduler.cache.cache import Cache, Changes
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import GangKey, PodInfo, read_pod
from webhook.scheduler.config import Options
from webhook.scheduler.eviction.choice import of_others
from webhook.scheduler.eviction.model import Victim
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.gang.record import key_of
from webhook.scheduler.moves.movable import maker_of
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.status import Gang
from webhook.workloads.affinity import NODE_TERMS
from webhook.workloads.kinds import Kinds
from webhook.workloads.kinds.batch import JOB, SUSPEND
from webhook.workloads.objects import Json, annotations, dig, labels, mapping, sequence
from webhook.workloads.reference import Reference

_MOST_GANGS = 10  # each is a search of the fleet
_SPEC_FIELDS = "affinity", "topologySpreadConstraints", "resourceClaims"


class ToMove(msgspec.Struct, rename="camel"):
    namespace: str
    kind: str
    name: str
    pods: int
    accelerators: int
    new_nodes: list[str]

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"


class Advice(msgspec.Struct, rename="camel"):
    """A gang could start in this domain, if these workloads were movable."""

    domain: str
    workloads: list[ToMove]


class Adviser:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self._pods: list[bytes] = []  # encoded, which is small

    def see(self, pod: Json) -> None:
        has_ended = dig(pod, "status", "phase") in ("Succeeded", "Failed")
        scheduler = dig(pod, "spec", "schedulerName") or keys.DEFAULT_SCHEDULER
        if has_ended or scheduler != keys.DEFAULT_SCHEDULER or not dig(pod, "metadata", "uid"):
            return
        containers = sequence(pod, "spec", "containers")
        extended = ("/" in name for c in containers for name in mapping(c, "resources", "limits"))
        if keys.GANG in labels(pod) or dig(pod, "spec", "resourceClaims") or any(extended):
            metadata = {"namespace": "default", **pod["metadata"], "managedFields": None}
            self._pods.append(msgspec.json.encode(pod | {"metadata": metadata}))

    def advise(
        self, fleet: Fleet, gangs: Iterable[Gang], now: float | None = None
    ) -> dict[GangKey, Advice]:
        """For the first in the queue, each as if it were the only one to be helped. A gang
        that is held or paused has no position, and no move would start it."""
        stuck = (g for g in gangs if g.status.position and not g.status.preempting)
        first = heapq.nsmallest(_MOST_GANGS, stuck, key=lambda g: g.status.position or 0)
        if not (waiting := list(map(key_of, first))):
            return {}
        now = now or time.time()
        session = Session(Gangs(self._cache(fleet, now), Options(queue_order="age")), Changes())
        session.now = now
        for key in list(session.cache.gangs):
            session.gangs.sync(key, (), now)
        for _ in session.gangs.movable.catch_up():
            pass
        return {key: advice for key in waiting if (advice := _advice(session, key))}

    def _cache(self, fleet: Fleet, now: float) -> Cache:
        cache, counts = Cache(fleet), Counter[WorkloadName]()
        templates: dict[GangKey, dict[str, Json]] = {}
        for pod in map(msgspec.json.decode, self._pods):
            row = fleet.pods.rows.get(pod["metadata"]["uid"])
            if keys.GANG in labels(pod) and keys.PLACEMENT in annotations(pod):
                record = pod_record({k: v for k, v in pod.items() if v})
                if info := read_pod(pod, fleet.pods.counted(record.traits), self._kinds, now):
                    cache.put_pod(info)
                    templates.setdefault(info.gang, {})[info.spec.role] = _unpinned(pod, fleet)
                if not (info and info.spec.single):
                    continue
            traits = None if row is None else fleet.pods.traits(row)
            if traits and traits.owner and (name := maker_of(traits)):
                counts[name] += 1
                own = traits.owner._replace(kind=name[1], name=name[2])
                specs, pods = {"": _unpinned(pod, fleet)}, counts[name]
                cache.put_movable(name, _movable(own, specs, pods, is_gang=False))
        for key, pods_of_gang in cache.gangs.items():
            if owner := self._owner(list(pods_of_gang.values())):
                cache.change_owner(None, owner)
                own = owner.reference
                movable = _movable(own, templates[key], owner.wanted, is_gang=True)
                cache.put_movable((key.namespace, own.kind, own.name), movable)
        return cache

    def _owner(self, pods: list[PodInfo]) -> Owner | None:
        pod = pods[0]
        kind = self._kinds.by_resource.get(pod.spec.kind)
        if kind is None or pod.controller is None or pod.spec.single:
            return None
        names = (pod.labels[label] for label in kind.name_labels if label in pod.labels)
        name = next(names, pod.controller.name.removesuffix(f"-{pod.gang.revision}"))
        return Owner(
            *pod.gang[:2],
            pod.controller._replace(kind=kind.kind, name=name),
            kind,
            pod.spec,
            roles={},
            wanted=len(pods),
            suspend_path=SUSPEND if kind is JOB else kind.read(kind, {}).suspend_path,
        )


def _movable(own: Reference, specs: dict[str, Json], pods: int, *, is_gang: bool) -> Movable:
    """A pod doesn't show whether its Job would ignore an eviction."""
    return Movable(own, msgspec.json.encode(specs), is_gang, pods, 0, 0, own.kind != JOB.kind)


def _unpinned(pod: Json, fleet: Fleet) -> Json:
    """Its next pod will not require the domain that this one was released into."""
    spec = mapping(pod, "spec")
    if keys.HOST in annotations(pod):
        pins = {*fleet.levels.known, keys.HOSTNAME}
        for term in sequence(pod, *NODE_TERMS):
            own = [each for each in sequence(term, "matchExpressions") if each["key"] not in pins]
            term["matchExpressions"] = own or [{"key": keys.PACKED, "operator": "DoesNotExist"}]
    return {name: spec[name] for name in _SPEC_FIELDS if spec.get(name)}


def _advice(session: Session, key: GangKey) -> Advice | None:
    gangs, now, gang = session.gangs, session.now, session.gangs.infos.get(key)
    if gang is None or gang.spec.single or not (ranks := next_ranks(gang, now)):
        return None
    placement = Placement(gang, ranks, gangs.ledger, now, beside=gang.placed)
    room, rows = gangs.snapshot(gang), of_others(gang, gangs.movable.rows(gang.priority))
    if placement.fits(room) or not (found := cheapest_move(session, placement, room, rows)):
        return None
    assignment, moves = found
    return Advice(described(assignment.domain), list(_by_workload(gangs, moves.victims)))


def _by_workload(gangs: Gangs, victims: Iterable[Victim]) -> Iterator[ToMove]:
    pods, found = gangs.cache.fleet.pods, dict[WorkloadName, ToMove]()
    for victim in victims:
        row = pods.rows[victim.pods[0]]
        if movable := gangs.movable.workload_of(row):
            name = pods.traits(row).namespace, movable.reference.kind, movable.reference.name
            each = found.setdefault(name, ToMove(*name, 0, 0, []))
            each.pods += len(victim.pods)
            each.accelerators += sum(place.footprint.accelerators for place in victim.places)
            each.new_nodes = sorted({*each.new_nodes, *(place.host for place in victim.places)})
    return (found[name] for name in sorted(found))
