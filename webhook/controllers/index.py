"""From the bytes of nodes and pods to the capacity index and the placer."""

import time
from collections.abc import Callable

import msgspec

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.picks import LIFETIME_SECONDS
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import PodRecord, decode_node, decode_pod
from webhook.placement.members import State, read_member
from webhook.placement.placer import Placer

Raw = bytes | msgspec.Raw


class NodeStore:
    def __init__(self, fleet: Fleet, on_change: Callable[[], None]) -> None:
        self._table = fleet.table
        self._on_change = on_change
        self._unseen: set[str] = set()

    def begin_list(self) -> None:
        self._unseen = set(self._table.slots)

    def upsert(self, raw: Raw) -> None:
        node = decode_node(raw)
        self._unseen.discard(node.metadata.name)
        self._table.put(node)
        self._on_change()

    def delete(self, raw: Raw) -> None:
        self._table.remove(decode_node(raw).metadata.name)
        self._on_change()

    def end_list(self) -> None:
        for name in self._unseen:
            self._table.remove(name)
        self._unseen = set()
        self._on_change()


class PodStore:
    def __init__(self, context: Context, placer: Placer, on_change: Callable[[], None]) -> None:
        self._context = context
        self._placer = placer
        self._fleet = placer.world.fleet
        self._members = placer.world.roster.members
        self._on_change = on_change
        self._unseen: set[str] = set()

    def begin_list(self) -> None:
        self._unseen = self._fleet.pod_uids()
        self._unseen.update(self._members)  # in place, as the set is megabytes large

    def upsert(self, raw: Raw) -> None:
        pod = decode_pod(raw)
        uid = pod.metadata.uid
        self._unseen.discard(uid)
        self._fleet.put_pod(pod)
        if uid in self._members or keys.GANG in (pod.metadata.labels or ()):
            self._put_member(raw, pod)
        self._on_change()

    def delete(self, raw: Raw) -> None:
        self._remove(decode_pod(raw).metadata.uid)
        self._on_change()

    def end_list(self) -> None:
        for uid in self._unseen:
            self._remove(uid)
        self._unseen = set()
        self._on_change()

    def _put_member(self, raw: Raw, pod: PodRecord) -> None:
        now, picks = time.time(), self._context.picks
        kinds = self._context.policies.kinds
        member = read_member(msgspec.json.decode(raw), pod.footprint, kinds, now)
        if member is None:
            succeeded = pod.status.get("phase") == "Succeeded"
            self._placer.remove_member(pod.metadata.uid, now, succeeded=succeeded)
            return
        self._placer.put_member(member, now)
        if picks and member.state is State.BOUND and now - member.since < LIFETIME_SECONDS:
            picks.forget(member.gang[:2])

    def _remove(self, uid: str) -> None:
        self._fleet.remove_pod(uid)
        self._placer.remove_member(uid, time.time())
