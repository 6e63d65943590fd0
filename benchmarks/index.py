"""The index alone: a pick as the fleet grows, and a watch event beside the client's own way."""

import asyncio
import random
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import cast

from kubernetes_asyncio.watch import Watch

from benchmarks import objects
from benchmarks.informers import Informers
from benchmarks.tables import Report, Table, at_least, at_most, beside, duration
from benchmarks.timing import seconds_of
from benchmarks.world import PODS_A_NODE, World
from webhook.cluster.api import Api
from webhook.cluster.framing import LineSplitter
from webhook.cluster.reflector import Reflector, Store
from webhook.fit.request import PodSet, TopologyRequest
from webhook.fit.search import find
from webhook.fit.snapshot import Snapshot
from webhook.topology.levels import BOTTOM
from webhook.workloads.shape import shape_of

SIZES = (5000, 50_000)
_PICKS = 200
_ROUNDS = 7


def _with_gangs(world: World) -> Informers:
    """A pick costs the same however many pods a node has, so each gets only its first."""
    places = range(0, world.size * PODS_A_NODE, PODS_A_NODE)
    return Informers(world.nodes(), map(world.pod, places))


def _picks(nodes: int) -> tuple[float, ...]:
    """For a new shape, for that shape after some churn, after a change of nodes, and of levels."""
    world, choose = World(nodes), random.Random(0)
    informers = _with_gangs(world)

    def pick(demand: TopologyRequest) -> None:
        if find(Snapshot(informers.fleet), demand) is None:
            raise AssertionError("two pods should fit somewhere")

    new, known, rebuilt, resorted = [], [], [], []
    for number in range(_PICKS):
        written = objects.workload(number, objects.Shape.draw(choose), choose)
        part = PodSet(shape_of(written["spec"]["template"]), 2)
        work = partial(pick, TopologyRequest(((part,),), BOTTOM, BOTTOM, BOTTOM))
        new.append(seconds_of(work))
        _reader(informers.pods)(b"".join(event.line for event in world.pod_churn()))
        known.append(seconds_of(work))
        if number % (_PICKS // _ROUNDS) == 0:
            _reader(informers.nodes)(b"".join(event.line for event in world.node_churn()))
            rebuilt.append(seconds_of(work))
            informers.fleet.levels = informers.fleet.levels
            resorted.append(seconds_of(work))
    return median(new), median(known), median(rebuilt), median(resorted)


def _reader(store: Store) -> Callable[[bytes], None]:
    """All that a watch does with a piece of its stream. Its API server is never called."""
    reflector, lines = Reflector(cast(Api, None), "", store), LineSplitter()

    def read(chunk: bytes) -> None:
        for line in lines.feed(chunk):
            reflector.apply(line)

    return read


async def _events() -> dict[str, tuple[float, float]]:
    """Seconds for one event: into our index, and into kubernetes-asyncio's model and no further."""
    world = World(500)
    informers = Informers(world.nodes(), world.pods())

    def both(store: Store, model: str, lines: list[bytes]) -> tuple[float, float]:
        read, few = _reader(store), lines[:: len(lines) // 20]
        ours = seconds_of(lambda: list(map(read, lines)))
        theirs = seconds_of(lambda: [watch.unmarshal_event(line.decode(), model) for line in few])
        return ours / len(lines), theirs / len(few)

    figures = {}
    async with Watch() as watch:
        for kind, store, step in (
            ("Pod", informers.pods, world.pod_churn),
            ("Node", informers.nodes, world.heartbeat),
        ):
            batches = ([e.line for _ in range(200) for e in step()] for _ in range(_ROUNDS))
            ours, theirs = zip(*(both(store, f"V1{kind}", lines) for lines in batches), strict=True)
            figures[kind] = median(ours), median(theirs)
    return figures


def run() -> Report:
    picks = {nodes: _picks(nodes) for nodes in SIZES}
    small, large = SIZES
    checks = [
        at_most(
            f"A pick for a new pod shape, at {large:,} nodes beside {small:,}",
            beside(picks[large][0], picks[small][0]),
            picks[large][0] / picks[small][0],
            large / small,
        ),
        *(
            at_least(
                f"One {kind} event, bytes to index: cheaper than kubernetes-asyncio's model by",
                beside(ours, theirs),
                theirs / ours,
                20,
            )
            for kind, (ours, theirs) in asyncio.run(_events()).items()
        ),
    ]
    checks += [
        at_most(
            f"The first pick after a node joins, at {nodes:,} nodes, beside a full sort",
            beside(joined, resorted),
            joined / resorted,
            0.1,
        )
        for nodes, (*_, joined, resorted) in picks.items()
    ]
    header = ("Nodes", "Pick, new shape", "Known shape, after pod churn", "After a node joins")
    rows = [(f"{nodes:,}", *map(duration, seconds[:3])) for nodes, seconds in picks.items()]
    return Report(checks, [Table(header, rows)])
