"""From the bytes of nodes and pods to the capacity index and the scheduler's cache."""

from collections.abc import Callable, Container, Iterator
from itertools import compress

import msgspec

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.current_spec import current_spec
from webhook.admission.picks import LIFETIME_SECONDS
from webhook.capacity.records import PodRecord, decode_node, decode_pod
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import State, read_pod
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import dig

Raw = bytes | msgspec.Raw


class NodeStore:
    def __init__(self, cache: Cache, on_change: Callable[[], None]) -> None:
        self._cache = cache
        self._on_change = on_change
        self._unseen: set[str] = set()

    def begin_list(self) -> None:
        self._unseen = set(self._cache.fleet.table.slots)

    def upsert(self, raw: Raw) -> None:
        node = decode_node(raw)
        self._unseen.discard(node.metadata.name)
        self._cache.put_node(node)
        self._on_change()

    def delete(self, raw: Raw) -> None:
        self._cache.remove_node(decode_node(raw).metadata.name)
        self._on_change()

    def end_list(self) -> None:
        for name in self._unseen:
            self._cache.remove_node(name)
        self._unseen = set()
        self._on_change()


class PodStore:
    def __init__(self, context: Context, cache: Cache, on_change: Callable[[], None]) -> None:
        self._context = context
        self._cache = cache
        self._bound = cache.fleet.pods
        self._on_change = on_change
        self._unseen: set[str] = set()  # of gangs' pods
        self._is_unseen = bytearray()  # by row of the index: a set of uids would take megabytes
        self._bare: dict[str, bytes] = {}  # the gated Pods that are their own workloads

    def begin_list(self) -> None:
        self._unseen = set(self._cache.pods)
        self._is_unseen = bytearray([True]) * len(self._bound.uids)

    def upsert(self, raw: Raw) -> None:
        pod = decode_pod(raw)
        uid = pod.metadata.uid
        self._unseen.discard(uid)
        self._bound.put(pod)
        if (row := self._bound.rows.get(uid)) is not None and row < len(self._is_unseen):
            self._is_unseen[row] = False
        self._cache.put_claim_user(uid, pod.metadata.namespace, pod.claims if pod.node else ())
        if uid in self._cache.pods or keys.GANG in (pod.metadata.labels or ()):
            self._put_gang_pod(raw, pod)
        self._on_change()

    def delete(self, raw: Raw) -> None:
        self._remove(decode_pod(raw).metadata.uid)
        self._on_change()

    def end_list(self) -> None:
        self._unseen.update(filter(None, compress(self._bound.uids, self._is_unseen)))
        for uid in self._unseen:
            self._remove(uid)
        self._unseen, self._is_unseen = set(), bytearray()
        self._on_change()

    def reread(self, namespaces: Container[str]) -> Iterator[None]:
        """Asks the policies again about bare Pods, and yields after each."""
        for uid in list(self._bare):
            if uid in self._bare and self._cache.pods[uid].gang.namespace in namespaces:
                self.upsert(self._bare[uid])
                yield

    def _put_gang_pod(self, raw: Raw, record: PodRecord) -> None:
        context, cache, uid = self._context, self._cache, record.metadata.uid
        now, obj = context.clock(), msgspec.json.decode(raw)
        pod = read_pod(obj, record.traits, context.policies.kinds, now)
        self._bare.pop(uid, None)
        if pod is None:
            # One that was told to stop may exit with 0, and is replaced all the same.
            was_stopped = dig(obj, "metadata", "deletionTimestamp")
            cache.remove_pod(
                uid, succeeded=record.status.get("phase") == "Succeeded" and not was_stopped
            )
            return
        cache.put_pod(pod)
        if pod.state is State.GATED and pod.spec.kind == POD.resource:
            self._bare[uid] = bytes(raw)
            workload = POD.read(POD, obj | {"apiVersion": "v1", "kind": POD.kind})
            cache.put_bare_spec(pod, current_spec(workload, pod.gang.namespace, context))
        if context.picks and pod.state is State.BOUND and now - pod.since < LIFETIME_SECONDS:
            context.picks.forget(pod.gang[:2])

    def _remove(self, uid: str) -> None:
        self._bound.remove(uid)
        self._cache.put_claim_user(uid)
        self._bare.pop(uid, None)
        self._cache.remove_pod(uid)
