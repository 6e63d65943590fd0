"""A fleet whose GPUs come through claims, beside the same fleet with a device plugin."""

import gc
import random
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import msgspec

from benchmarks.informers import Informers
from benchmarks.tables import Report, Table, at_most, beside, duration
from benchmarks.timing import seconds_of
from tests import builders, devices
from tests.builders import Json
from webhook.capacity.devices.claims import read_claim
from webhook.capacity.devices.selectors import names_read
from webhook.capacity.resolving import resolve, with_devices
from webhook.capacity.snapshot import add_object
from webhook.controllers.devices import SliceStore
from webhook.fit.request import PodSet, TopologyRequest
from webhook.fit.search import find
from webhook.fit.snapshot import Snapshot
from webhook.topology.levels import BOTTOM
from webhook.workloads.claims import pod_resource_claims
from webhook.workloads.shape import shape_of

NODES = 5000
_PICKS = 200
_H100 = f"device.attributes['{devices.GPUS}'].productName == 'H100'"
_encode = msgspec.json.encode


class _Side:
    def __init__(self, *, claims: bool) -> None:
        self._claims = claims
        self._choose = random.Random(0)
        nodes = builders.leaves(
            {f"leaf-{n}": 20 for n in range(NODES // 20)}, gpus=0 if claims else 8
        )
        self._names = [node["metadata"]["name"] for node in nodes]
        self.informers = informers = Informers(map(_encode, nodes))
        self._used = dict.fromkeys(self._names, 0)
        if claims:
            store = SliceStore(informers.cache, lambda: None)
            for each in self._slices():
                store.upsert(_encode(each))
            informers.fleet.devices.known = True
            wanted = devices.wanting(4, _H100), devices.wanting(16, of=devices.EFA)
            template = devices.claim_template("paired", *wanted, matching=[(0, 1)])
            for each in (*devices.classes(), template):
                add_object(informers.fleet, each)
            names_read(informers.fleet.claims.classes["", devices.GPUS].selectors)  # as serve does
        for _ in range(2 * NODES):
            self._start_a_pod()

    def picks(self) -> tuple[float, float, float]:
        """The first, and the medians for a new pod shape and for that after a pod starts."""
        new, known = [], []
        for number in range(_PICKS):
            pick = self._pick(cpu=f"{1000 + number}m")
            new.append(seconds_of(pick))
            self._start_a_pod()
            known.append(seconds_of(pick))
        return new[0], median(new), median(known)

    def _slices(self) -> Iterator[Json]:
        for name in self._names:
            gpus = [devices.gpu(name, number, root=number // 4) for number in range(8)]
            yield devices.resource_slice(name, devices.GPUS, gpus)
            yield devices.efa_slice(name, (number // 16 for number in range(32)))

    def _start_a_pod(self) -> None:
        """With one or two GPUs."""
        node, count = self._choose.choice(self._names), self._choose.randint(1, 2)
        first = self._used[node]
        if first + count > 8:
            return
        self._used[node] += count
        name, cache = f"pod-{node}-{first}", self.informers.cache
        pod = builders.pod(name, on=node, gpus=0 if self._claims else count)
        pod["metadata"]["uid"] = f"default/{name}"
        if self._claims:
            held = devices.allocated(name, node, (f"gpu-{first + n}" for n in range(count)), name)
            claim = cache.fleet.claims.claims["default", name] = read_claim(held)
            cache.change_device_claim(("default", name), None, claim)
        self.informers.pods.upsert(_encode(pod))

    def _pick(self, cpu: str) -> Callable[[], None]:
        fleet = self.informers.fleet
        template = builders.template(
            **(devices.claiming("paired") if self._claims else {"gpus": 4})
        )
        template["spec"]["containers"][0]["resources"]["requests"] = {"cpu": cpu}

        def pick() -> None:
            shape, wanted = shape_of(template), pod_resource_claims(template)
            shape = with_devices(shape, resolve(fleet.claims, fleet, "default", wanted, shape, 4))
            request = TopologyRequest(((PodSet(shape, 4),),), BOTTOM, BOTTOM, BOTTOM)
            if find(Snapshot(fleet), request) is None:
                raise AssertionError("four pods should fit somewhere")

        return pick


def _megabytes(make: Callable[[], _Side]) -> float:
    tracemalloc.start()
    side = make()
    side.picks()
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / 1e6


def run() -> Report:
    sides = {"Claims": partial(_Side, claims=True), "A device plugin": partial(_Side, claims=False)}
    (_, *ours), (_, *plain) = picks = [make().picks() for make in sides.values()]
    more, less = map(_megabytes, sides.values())
    titles = "A pick for a new pod shape", "A pick for a known shape, after a pod starts"
    checks = [
        at_most(f"{title}, beside a plain one", beside(a, b), a / b, 2.5)
        for title, a, b in zip(titles, ours, plain, strict=True)
    ]
    checks.append(
        at_most(
            "Memory that devices add",
            f"{more:.0f} MB against {less:.0f} MB",
            more - less,
            60,
            " MB",
        )
    )
    rows = [(name, *map(duration, each)) for name, each in zip(sides, picks, strict=True)]
    return Report(
        checks, [Table(("GPUs through", "The very first pick", "New shape", "Known shape"), rows)]
    )
