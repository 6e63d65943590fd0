"""What closeranks adds to the API server's work for a pod that is none of its business."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from statistics import fmean

from benchmarks.bindings import Bindings
from benchmarks.load import cpu_seconds
from benchmarks.replay import fleet
from benchmarks.sides import Starter, stock, with_closeranks
from benchmarks.tables import Report, ratio
from tests import builders
from tests.harness import ControlPlane
from tests.harness.gangs import create_all

PODS = 100
TURNS = 30


@contextmanager
def _cluster(starter: Starter) -> Iterator[Callable[[], float]]:
    """Gives a function that starts a Deployment, and returns the API server's CPU for each pod."""
    with ControlPlane() as cluster, ExitStack() as stack:
        create_all(cluster, fleet())
        cluster.kubelet.pause()  # its writes meet no rule of ours, and would flatter us
        namespace, numbers = stack.enter_context(starter(cluster)).namespace(), count()
        bindings = stack.enter_context(Bindings(cluster, namespace, by="app"))

        def start() -> float:
            name, before = f"web-{next(numbers)}", cpu_seconds(cluster.apiserver)
            cluster.create(builders.deployment(name, PODS, namespace=namespace, gpus=0))
            bindings.await_whole(name, PODS)
            return (cpu_seconds(cluster.apiserver) - before) / PODS

        start()  # which opens the connections
        yield start


def run() -> Report:
    with _cluster(with_closeranks) as first, _cluster(stock) as second:
        turns = [(first(), second()) for _ in range(TURNS)]
    measure = (
        "The API server's CPU for a Deployment's pod with no accelerator, beside no closeranks"
    )
    # Means, since a garbage collection falls in only some turns.
    ours, theirs = map(fmean, zip(*turns, strict=True))
    return Report([ratio(measure, ours, theirs, 1.3)])
