"""What the gate adds to a Job's start on an idle fleet, on the real control plane."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from statistics import median

from benchmarks.bindings import Bindings
from benchmarks.replay import fleet
from benchmarks.tables import Report, at_most, beside
from tests import builders
from tests.harness import ControlPlane, wait_for
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import create_all

PODS = 16
JOBS = 25


@contextmanager
def _cluster(*, gated: bool) -> Iterator[Callable[[], float]]:
    """Gives a function that runs one Job, and returns the seconds until its last pod was bound."""
    with ControlPlane() as cluster:
        create_all(cluster, fleet())
        cluster.kubelet.pause()  # real kubelets don't share the control plane's cores
        namespace = cluster.create_namespace()
        names: list[str] = []

        def start() -> float:
            names.append(name := f"job-{len(names)}")
            created_at = time.monotonic()
            job = cluster.create(builders.job(name, PODS, namespace=namespace))
            seconds = bindings.await_whole(name, PODS) - created_at
            cluster.kubelet.finish(pod for _, pod in bindings.of(name))
            wait_for(lambda: cluster.get(job)["status"].get("completionTime"), "the Job's end")
            return seconds

        with (
            Closeranks(cluster) if gated else nullcontext() as closeranks,
            Bindings(cluster, namespace) as bindings,
        ):
            start()  # which opens the connections
            yield start
            if closeranks and closeranks.leader().metric("gang_wait_seconds_count") != len(names):
                raise AssertionError("closeranks should have released every Job")


def run() -> Report:
    # They take turns, so that a busy neighbour slows both alike.
    with _cluster(gated=True) as gated, _cluster(gated=False) as plain:
        turns = [(gated(), plain()) for _ in range(JOBS)]
    ours, theirs = map(median, zip(*turns, strict=True))
    measure = f"Creating a {PODS}-pod Job to its last binding, median, beside no closeranks"
    return Report([at_most(measure, beside(ours, theirs), ours / theirs, 2)])
