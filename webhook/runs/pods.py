"""When each accelerator pod held its node. Every replica keeps this, so that a new leader knows
what ended while there was none."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Container
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import NamedTuple

import msgspec

from webhook import keys
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import RESIDENT, PodRecord, PodTraits
from webhook.fit.gang_spec import read_gang_spec
from webhook.runs.record import Outcome
from webhook.topology.families import INSTANCE_TYPE_KEYS
from webhook.workloads.kinds import Kinds

KEEP_SECONDS = 900  # an ended pod: well over a takeover, and a leader's retries
_CLOCK_ERROR_SECONDS = 120  # between a kubelet and us
UNSAVED = -1


class Place(NamedTuple):
    instance_type: str = ""
    domains: tuple[tuple[str, str], ...] = ()


class Origin(NamedTuple):
    """Whose a pod is, by the topmost workload above it."""

    kind: str
    name: str
    uid: str
    user: str
    share: str
    is_final: bool  # false while the watches have yet to show that workload


class PodRun(msgspec.Struct, gc=False, eq=False):
    uid: str
    name: str
    traits: PodTraits
    accelerators: int
    place: Place
    origin: Origin
    gang: str  # a digest, or empty for a single pod
    time_limit: int
    created: int
    start: int
    leaving: float = math.inf  # when it was told to end, or ended
    end: float = math.inf
    outcome: Outcome | None = None
    reason: str = ""
    saved_in: float = UNSAVED  # the number of the RunLog with its run; infinite once that has ended


class _Fields(msgspec.Struct, rename="camel", gc=False):
    pass


class _Terminated(_Fields):
    finished_at: datetime | None = None


class _State(_Fields):
    terminated: _Terminated | None = None


class _Container(_Fields):
    state: _State | None = None


class _Status(_Fields):
    container_statuses: list[_Container] | None = None


class _Ending(_Fields):
    status: _Status = msgspec.field(default_factory=_Status)


_decode_ending = msgspec.json.Decoder(_Ending).decode
_shared_second = lru_cache(maxsize=1024)(int)
_shared_place = lru_cache(maxsize=4096)(Place)


def digest(*parts: str) -> str:
    return hashlib.blake2b("/".join(parts).encode(), digest_size=7).hexdigest()


class PodRuns:
    """`origin` is given a pod's name, traits and instance type. `requeued` has the uids of the
    workloads that closeranks has suspended."""

    def __init__(
        self,
        fleet: Fleet,
        origin: Callable[[str, PodTraits, str], Origin],
        kinds: Callable[[], Kinds],
        requeued: Container[str],
        clock: Callable[[], float],
    ) -> None:
        self.by_uid: dict[str, PodRun] = {}
        self.changed: dict[str, PodRun] | None = None  # noted only while this replica leads
        self.why_stopped: Callable[[str], str] = lambda uid: ""  # only the leader knows
        self._fleet = fleet
        self._origin = origin
        self._kinds = kinds
        self._requeued = requeued
        self._clock = clock
        self._ended: deque[tuple[float, str]] = deque()
        self._forgotten_until = -math.inf

    def saw(self, record: PodRecord, raw: Callable[[], bytes | msgspec.Raw]) -> None:
        """After the index has."""
        known = self.by_uid.get(record.metadata.uid)
        pod = known or self._begin(record, raw)
        if pod is None or pod.outcome:
            return
        self._count(pod)
        deletion = record.metadata.deletion_timestamp
        if record.node and not deletion:
            return
        now = self._clock()
        if deletion:
            told_at = deletion.timestamp() - (record.metadata.deletion_grace_period_seconds or 0)
            pod.leaving = min(pod.leaving, told_at, now)
            pod.reason = pod.reason or self._why_stopped(pod)
        pod.reason = pod.reason or _disruption(record)
        if record.node:
            return
        end = _finished_at(raw()) or now
        if known and not self._fleet.stale:  # it held its node until now, whatever its status says
            end = max(end, now - _CLOCK_ERROR_SECONDS)
        # A pod that was told to stop exits with any code.
        if pod.reason:
            outcome = Outcome.INTERRUPTED
        else:
            outcome = Outcome.DELETED if deletion else Outcome(record.status["phase"])
            pod.reason = (record.status.get("reason") or "")[:63]
        self._end(pod, end, outcome)

    def gone(self, uid: str) -> None:
        if (pod := self.by_uid.get(uid)) and not pod.outcome:
            pod.reason = pod.reason or self._why_stopped(pod)
            self._end(pod, self._clock(), Outcome.INTERRUPTED if pod.reason else Outcome.DELETED)

    def complete(self, pod: PodRun) -> None:
        """Its node, its workload and its claims come by other watches, which may be behind."""
        self._count(pod)
        place = pod.place
        if place == Place() and (row := self._fleet.pods.rows.get(pod.uid)) is not None:
            pod.place = self._place(self._fleet.pods.node(row))
        if place != pod.place or not pod.origin.is_final:
            pod.origin = self._origin(pod.name, pod.traits, pod.place.instance_type)

    def forget_old(self) -> None:
        before = self._clock() - KEEP_SECONDS
        while self._ended and self._ended[0][0] < before and not self._fleet.stale:
            noted_at, uid = self._ended.popleft()
            self._forgotten_until = noted_at + _CLOCK_ERROR_SECONDS
            del self.by_uid[uid]

    def _begin(self, record: PodRecord, raw: Callable[[], bytes | msgspec.Raw]) -> PodRun | None:
        if not (node := record.spec.get("nodeName")):
            return None
        table, metadata = self._fleet.pods, record.metadata
        row = table.rows.get(metadata.uid)
        traits = table.counted(record.traits) if row is None else table.traits(row)
        accelerators = traits.footprint.accelerators
        is_in_a_gang = keys.GANG in (metadata.labels or ())
        if not (accelerators or is_in_a_gang or record.spec.get("resourceClaims")):
            return None
        finished_at, now = _finished_at(raw()) if row is None else 0, self._clock()
        created = _seconds(metadata.creation_timestamp) or now
        conditions = {
            c.type: _seconds(c.last_transition_time) for c in record.status.get("conditions") or ()
        }
        start = conditions.get("PodScheduled") or created  # the API server's clock, as it binds
        is_forgotten = row is None and (finished_at or start) <= self._forgotten_until
        if is_forgotten or traits.footprint.priority == RESIDENT:
            return None
        place = self._place(node)
        origin = self._origin(metadata.name, traits, place.instance_type)
        moments = _shared_second(created), _shared_second(max(min(start, now), created))
        uid = metadata.uid if row is None else table.uids[row]
        notes = metadata.annotations
        spec = read_gang_spec(notes.placement) if notes and is_in_a_gang else None
        is_alone = not is_in_a_gang or (spec and (spec.single or spec.independent))
        gang = "" if is_alone else _gang(traits.labels, self._kinds())
        limit = min((spec.time_limit if spec else 0) or math.inf, record.lifetime.limit)
        seconds = _shared_second(limit) if limit < math.inf else 0
        pod = self.by_uid[uid] = PodRun(
            uid, metadata.name, traits, accelerators, place, origin, gang, seconds, *moments
        )
        self._note(pod)
        if row is None and not finished_at:  # and nobody knows when it ended
            self._end(pod, max(filter(None, conditions.values()), default=start), Outcome.UNKNOWN)
        return pod

    def _why_stopped(self, pod: PodRun) -> str:
        return self.why_stopped(pod.uid) or (
            "Suspension" if pod.origin.uid in self._requeued else ""
        )

    def _count(self, pod: PodRun) -> None:
        table = self._fleet.pods
        if (row := table.rows.get(pod.uid)) is not None:
            accelerators = table.traits(row).footprint.accelerators
            if accelerators > pod.accelerators:
                pod.accelerators = accelerators
                self._note(pod)

    def _end(self, pod: PodRun, end: float, outcome: Outcome) -> None:
        pod.end, pod.outcome = max(int(min(end, self._clock())), pod.start), outcome
        pod.leaving = min(pod.leaving, pod.end)
        self.forget_old()
        self._ended.append((self._clock(), pod.uid))
        self._note(pod)

    def _note(self, pod: PodRun) -> None:
        if self.changed is not None:
            self.changed[pod.uid] = pod

    def _place(self, node: str) -> Place:
        table = self._fleet.table
        return self._place_of(node, table.version) if node in table.slots else Place()

    @lru_cache(maxsize=1024)  # noqa: B019 (it lives as long as the process)
    def _place_of(self, node: str, _version: int) -> Place:
        table, wanted = self._fleet.table, self._fleet.levels.read_keys.union(INSTANCE_TYPE_KEYS)
        labels = table.labels.of(table.slots[node], wanted)
        levels = (each for each in self._fleet.levels.of_node(labels) if each.key != keys.HOSTNAME)
        instance_type = next(filter(None, map(labels.get, INSTANCE_TYPE_KEYS)), "")
        return _shared_place(instance_type, tuple((each.name, labels[each.key]) for each in levels))


@lru_cache(maxsize=1024)
def _gang(pairs: tuple[tuple[str, str], ...], kinds: Kinds) -> str:
    """By labels alone, so that it is the same once its workload has gone."""
    labels = dict(pairs)
    label = labels[keys.GANG]
    by_prefix = {kind.prefix or kind.kind.lower(): kind for kind in kinds.by_resource.values()}
    prefix = max((each for each in by_prefix if label.startswith(f"{each}-")), key=len, default="")
    return intern(digest(label, labels.get(by_prefix[prefix].run_label, "") if prefix else ""))


def _disruption(record: PodRecord) -> str:
    for condition in record.status.get("conditions") or ():
        if condition.type == "DisruptionTarget" and condition.status == "True":
            return (condition.reason or "Disruption")[:63]
    return ""


def _finished_at(raw: bytes | msgspec.Raw) -> float:
    containers = _decode_ending(raw).status.container_statuses or ()
    states = (each.state for each in containers if each.state)
    return max((_seconds(s.terminated.finished_at) for s in states if s.terminated), default=0)


def _seconds(moment: datetime | None) -> float:
    return max(moment.timestamp(), 0) if moment else 0
