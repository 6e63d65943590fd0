"""From the bytes of nodes and pods to the capacity index and the scheduler's cache."""

import logging
from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import compress

import msgspec

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.current_spec import current_spec
from webhook.admission.gating import stored_spec
from webhook.admission.picks import LIFETIME_SECONDS
from webhook.capacity.records import PodRecord, decode_node, decode_pod
from webhook.cluster.faults import contained
from webhook.controllers.origins import origin
from webhook.controllers.places import BoundElsewhere
from webhook.fit.gang_spec import GangSpec, without_grants
from webhook.runs.pods import PodRuns
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import PodInfo, State, read_pod
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, dig

log = logging.getLogger(__name__)

Raw = bytes | msgspec.Raw


class _Uid(msgspec.Struct):
    uid: str


class _Head(msgspec.Struct):
    metadata: _Uid


_decode_head = msgspec.json.Decoder(_Head).decode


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
    record_type = PodRecord

    def __init__(self, context: Context, cache: Cache, on_change: Callable[[], None]) -> None:
        self._context = context
        self._cache = cache
        self._bound = cache.fleet.pods
        self._on_change = on_change
        self._unseen: set[str] = set()  # of gangs' pods
        self._is_unseen = bytearray()  # by row of the index: a set of uids would take megabytes
        self._bare: dict[str, bytes] = {}  # the gated Pods that are their own workloads
        self._is_first_list = True
        self.bound_elsewhere = BoundElsewhere(cache.fleet)
        self.runs = PodRuns(
            cache.fleet,
            partial(origin, context),
            lambda: context.policies.kinds,
            cache.owners.requeued,
            context.clock,
        )

    def begin_list(self) -> None:
        self._unseen = set(self._cache.pods)
        self._is_unseen = bytearray([True]) * len(self._bound.uids)

    def upsert(self, raw: Raw) -> None:
        self.put(decode_pod(raw), lambda: raw)

    def put(self, pod: PodRecord, raw: Callable[[], Raw]) -> None:
        uid = pod.metadata.uid
        self._unseen.discard(uid)
        self._bound.put(pod)
        if pod.status.get("phase") == "Failed":
            self._note_failure(msgspec.json.decode(raw()))
        if (row := self._bound.rows.get(uid)) is not None and row < len(self._is_unseen):
            self._is_unseen[row] = False
        self._cache.put_claim_user(uid, pod)
        if uid in self._cache.pods or keys.GANG in (pod.metadata.labels or ()):
            self._put_gang_pod(raw, pod)
        self._on_change()
        self.runs.saw(pod, raw)

    def delete(self, raw: Raw) -> None:
        self._remove(_decode_head(raw).metadata.uid)  # its last state may be one that we can't read
        self._on_change()

    def end_list(self) -> None:
        self._unseen.update(filter(None, compress(self._bound.uids, self._is_unseen)))
        for uid in self._unseen:
            self._remove(uid)
        self._unseen, self._is_unseen, self._is_first_list = set(), bytearray(), False
        self._on_change()

    def reread(self, namespaces: Container[str]) -> Iterator[None]:
        """Asks the policies again about bare Pods, and yields after each."""
        for uid in list(self._bare):
            pod = self._cache.pods.get(uid)
            if pod and uid in self._bare and pod.gang.namespace in namespaces:
                with contained("can't apply the policies to a Pod", pod.gang.namespace, pod.name):
                    self.upsert(self._bare[uid])
                yield

    def _note_failure(self, pod: Json) -> None:
        # Small jobs are packed onto the same few nodes, so their failures say little of those.
        if (spec := stored_spec(pod)) and not spec.single:
            self._cache.fleet.probation.note(pod, self._context.clock())
        if self._cache.fleet.failures.note(pod, self._context.clock()):
            fields = {"node": pod["spec"]["nodeName"], "reason": pod["status"]["reason"]}
            log.warning("a node rejects pods, and is the last choice for a while", extra=fields)

    def _put_gang_pod(self, raw: Callable[[], Raw], record: PodRecord) -> None:
        context, cache, uid = self._context, self._cache, record.metadata.uid
        now, is_bound = context.clock(), record.spec.get("nodeName")
        obj = msgspec.json.decode(msgspec.json.encode(record) if is_bound else raw())
        pod = read_pod(obj, self._bound.counted(record.traits), context.policies.kinds, now)
        self._bare.pop(uid, None)
        if pod is None:
            # One that was told to stop may exit with 0, and is replaced all the same.
            was_stopped = dig(obj, "metadata", "deletionTimestamp")
            cache.remove_pod(
                uid, succeeded=record.status.get("phase") == "Succeeded" and not was_stopped
            )
            return
        old = cache.pods.get(uid)
        pod.spec = without_grants(pod.spec)
        if not (pod.is_bound or self._was_released_by_us(pod, old)):
            pod.node, pod.partition = "", None
        cache.put_pod(pod)
        if pod.state is State.BOUND and context.is_enabled(pod.gang.namespace):
            self.bound_elsewhere.see(obj)
        if pod.spec.kind == POD.resource:
            if pod.state is State.GATED:
                self._bare[uid] = bytes(raw())
            if pod.state is State.GATED or old is None:
                cache.put_bare_spec(pod, self._spec_of_bare_pod(raw(), pod))
        elif not context.is_enabled(pod.gang.namespace):
            cache.put_bare_spec(pod, None)  # in case no workload speaks for it
        if context.picks and pod.state is State.BOUND and now - pod.since < LIFETIME_SECONDS:
            context.picks.forget(pod.gang[:2])

    def _was_released_by_us(self, pod: PodInfo, old: PodInfo | None) -> bool:
        """Only then does its `host` hold room. A pod can be created with any annotation while the
        webhook is down, but the guard lets no tenant lift its gate or change its host."""
        if pod.state is State.GATED or not self._context.is_enabled(pod.gang.namespace):
            return False
        if old is None:
            return self._is_first_list  # an earlier leader may have released it
        return old.state is State.GATED or old.node == pod.node

    def _spec_of_bare_pod(self, raw: Raw, pod: PodInfo) -> GangSpec | None:
        workload = POD.read(POD, msgspec.json.decode(raw) | {"apiVersion": "v1", "kind": POD.kind})
        return current_spec(workload, pod.gang.namespace, self._context)

    def _remove(self, uid: str) -> None:
        self.runs.gone(uid)
        self.bound_elsewhere.forget(uid)
        self._bound.remove(uid)
        self._cache.put_claim_user(uid)
        self._bare.pop(uid, None)
        self._cache.remove_pod(uid)
