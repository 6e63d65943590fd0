"""A seeded cluster of any size, as the bytes that its API server would send.

Every node has 8 GPUs and 20 pods. Each leaf runs a gang, which leaves some of its nodes free.
"""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Literal, NamedTuple

import msgspec

from benchmarks import objects
from tests import builders
from tests.builders import LAYER_1, LAYER_2, LAYER_3, LAYER_4, Json
from webhook import keys
from webhook.fit.gang_spec import GangSpec

PODS_A_NODE = 20

_DAEMONS = 6  # of a node's pods
_SERVICES = 3000  # each with requests of its own
_LEAVES_A_SPINE, _SPINES_A_ZONE = 12, 8
_FOUR_LAYERS = "p6-b200.48xlarge"

Change = Literal["ADDED", "MODIFIED", "DELETED"]


class Event(NamedTuple):
    change: Change
    raw: bytes

    @property
    def line(self) -> bytes:
        return b'{"type":"%s","object":%s}\n' % (self.change.encode(), self.raw)


@dataclass(slots=True)
class Leaf:
    number: int
    nodes: range
    gang_size: int
    gang: int = 0  # how many it has run before

    @property
    def instance_type(self) -> str:
        spine = self.number // _LEAVES_A_SPINE
        return objects.INSTANCE_TYPES[spine % len(objects.INSTANCE_TYPES)]


class World:
    def __init__(self, nodes: int) -> None:
        self.size = nodes
        self._choose = random.Random(0)
        self._leaves: list[Leaf] = []
        self._leaf_of: list[Leaf] = []
        while (first := len(self._leaf_of)) < nodes:
            span = range(first, min(first + self._choose.randint(2, 40), nodes))
            self._leaves.append(Leaf(len(self._leaves), span, self._gang_size(span)))
            self._leaf_of += [self._leaves[-1]] * len(span)
        self._serials = list(range(nodes * PODS_A_NODE))  # of the pod in each place
        self._next_serial = count(len(self._serials))

    def node(self, number: int) -> bytes:
        leaf = self._leaf_of[number]
        spine = leaf.number // _LEAVES_A_SPINE
        return _node_pattern(leaf.instance_type) % {
            b"name": _node_name(number),
            b"uid": _uid(number),
            b"zone": b"%d" % (spine // _SPINES_A_ZONE),
            b"spine": b"%017x" % spine,
            b"leaf": b"%017x" % leaf.number,
        }

    def pod(self, place: int, phase: str = "Running") -> bytes:
        """A node's first place is for a gang's pod, and holds a service's where there is none."""
        number, seat = divmod(place, PODS_A_NODE)
        leaf, serial = self._leaf_of[number], self._serials[place]
        rank, service = number - leaf.nodes.start, serial * 7919 % _SERVICES
        if seat == 0 and rank < leaf.gang_size:
            kind, group = "Job", b"train-%d-%d" % (leaf.number, leaf.gang)
        elif 0 < seat <= _DAEMONS:
            kind, group, service = "DaemonSet", b"daemon-%d" % seat, seat
        else:
            kind, group = "ReplicaSet", b"service-%d" % service
        return _pod_pattern(kind, phase) % {
            b"name": b"%s-%x" % (group, serial),
            b"uid": _uid(serial),
            b"group": group,
            b"rank": b"%d" % rank,
            b"host": _node_name(number),
            b"cpu": b"%dm" % (100 + service),
            b"memory": b"%dMi" % (64 + 3 * service),
        }

    def nodes(self) -> Iterator[bytes]:
        return map(self.node, range(self.size))

    def pods(self) -> Iterator[bytes]:
        return map(self.pod, range(self.size * PODS_A_NODE))

    def pod_churn(self) -> list[Event]:
        """A service's pod is replaced. One time in twenty, a leaf's gang is."""
        if self._choose.random() < 0.05:
            leaf = self._choose.choice(self._leaves)
            size = self._gang_size(leaf.nodes)
            places = [n * PODS_A_NODE for n in leaf.nodes[: max(size, leaf.gang_size)]]
            ending = self._end(places)
            leaf.gang, leaf.gang_size = leaf.gang + 1, size
            return ending + self._start(places)
        seat = self._choose.randrange(_DAEMONS + 1, PODS_A_NODE)
        places = [self._choose.randrange(self.size) * PODS_A_NODE + seat]
        return self._end(places) + self._start(places)

    def heartbeat(self) -> list[Event]:
        return [Event("MODIFIED", self.node(self._choose.randrange(self.size)))]

    def node_churn(self) -> list[Event]:
        """A node leaves and joins again, which outdates all that the index has worked out."""
        raw = self.node(self._choose.randrange(self.size))
        return [Event("DELETED", raw), Event("ADDED", raw)]

    def _gang_size(self, nodes: range) -> int:
        return round(len(nodes) * math.sqrt(self._choose.random()))

    def _end(self, places: list[int]) -> list[Event]:
        changes: tuple[Change, ...] = ("MODIFIED", "DELETED")
        return [Event(c, self.pod(place, "Succeeded")) for c in changes for place in places]

    def _start(self, places: list[int]) -> list[Event]:
        for place in places:
            self._serials[place] = next(self._next_serial)
        steps: tuple[tuple[Change, str], ...] = (("ADDED", "Pending"), ("MODIFIED", "Running"))
        return [Event(c, self.pod(place, phase)) for c, phase in steps for place in places]


def _node_name(number: int) -> bytes:
    return b"i-%017x.compute.internal" % (number * 0x9E3779B97F4A7C15 % 2**64)


def _uid(serial: int) -> bytes:
    return b"%08x-7c1e-4b6a-9d2f-%012x" % (serial * 2654435761 % 2**32, serial)


# Filling in encoded patterns is quick enough to keep a million pods out of memory.
@cache
def _node_pattern(instance_type: str) -> bytes:
    labels = {
        builders.INSTANCE_TYPE: instance_type,
        builders.ZONE: "zone-%(zone)s",
        LAYER_1: "nn-%(zone)s",
        LAYER_2: "nn-s%(spine)s",
        LAYER_3: "nn-l%(leaf)s",
    }
    if instance_type == _FOUR_LAYERS:
        labels |= {LAYER_3: "nn-r%(spine)s", LAYER_4: "nn-l%(leaf)s"}
    return msgspec.json.encode(objects.node("%(name)s", "%(uid)s", labels))


@cache
def _pod_pattern(owner_kind: str, phase: str) -> bytes:
    metadata: Json = {"name": "%(name)s", "namespace": "team-0", "uid": "%(uid)s"}
    metadata["labels"] = {"app": "%(group)s", "team": "platform"}
    requests = {"cpu": "%(cpu)s", "memory": "%(memory)s"}
    if owner_kind == "Job":
        requests = objects.Shape(None, 8, 96, 1200).requests
        metadata["labels"] |= {
            keys.GANG: "job-%(group)s",
            "batch.kubernetes.io/controller-uid": "uid-of-%(group)s",
            "batch.kubernetes.io/job-completion-index": "%(rank)s",
        }
        terms = GangSpec(kind="jobs.batch", role="main", level=LAYER_2)
        metadata["annotations"] = {keys.PLACEMENT: terms.encode(), keys.HOST: "%(host)s"}
    return msgspec.json.encode(objects.pod(metadata, owner_kind, "%(host)s", requests, phase))
