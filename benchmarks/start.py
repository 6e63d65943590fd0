"""What the gate adds to a Job's start on an idle fleet, on the real control plane."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.bindings import Bindings
from benchmarks.replay import fleet
from benchmarks.sides import Starter, stock, with_closeranks
from benchmarks.tables import Report, ratio
from tests import builders
from tests.harness import ControlPlane, wait_for
from tests.harness.gangs import create_all

PODS = 16
JOBS = 25


@contextmanager
def _cluster(starter: Starter) -> Iterator[Callable[[], float]]:
    """Gives a function that runs one Job, and returns the seconds until its last pod was bound."""
    with ControlPlane() as cluster, ExitStack() as stack:
        create_all(cluster, fleet())
        cluster.kubelet.pause()  # real kubelets don't share the control plane's cores
        side = stack.enter_context(starter(cluster))
        namespace = side.namespace()
        names: list[str] = []

        def start() -> float:
            names.append(name := f"job-{len(names)}")
            created_at = time.monotonic()
            job = cluster.create(side.adapt(builders.job(name, PODS, namespace=namespace)))
            seconds = bindings.await_whole(name, PODS) - created_at
            cluster.kubelet.finish(pod for _, pod in bindings.of(name))
            wait_for(lambda: cluster.get(job)["status"].get("completionTime"), "the Job's end")
            return seconds

        with Bindings(cluster, namespace) as bindings:
            start()  # which opens the connections
            yield start
        ours = side.closeranks
        if ours and ours.leader().metric("gang_wait_seconds_count") != len(names):
            raise AssertionError("closeranks should have released every Job")


def medians(other: Starter) -> tuple[float, float]:
    """With closeranks, and with the other. They take turns, so that a neighbour slows both."""
    with _cluster(with_closeranks) as first, _cluster(other) as second:
        ours, theirs = zip(*((first(), second()) for _ in range(JOBS)), strict=True)
    return median(ours), median(theirs)


def run() -> Report:
    ours, theirs = medians(stock)
    measure = f"Creating a {PODS}-pod Job to its last binding, median, beside no closeranks"
    return Report([ratio(measure, ours, theirs, 2.8)])
