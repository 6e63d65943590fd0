"""Who places the pods in a benchmark: kube-scheduler alone, closeranks, or the real Kueue."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from tests.builders import LAYER_3, Json
from tests.harness import ControlPlane, kueue, program, wait_for
from tests.harness.chart import CHART
from tests.harness.client import refusal
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import accelerators
from tests.harness.launching import launched
from tests.harness.processes import Process


@dataclass(frozen=True)
class Side:
    namespace: Callable[[], str]  # makes one in which it is in force
    adapt: Callable[[Json], Json] = lambda job: job  # as its users would write a Job
    process: Process | None = None
    closeranks: Closeranks | None = None


Starter = Callable[[ControlPlane], AbstractContextManager[Side]]


@contextmanager
def stock(cluster: ControlPlane) -> Iterator[Side]:
    yield Side(cluster.create_namespace)


@contextmanager
def with_closeranks(cluster: ControlPlane, replicas: int = 1) -> Iterator[Side]:
    """With the chart's guard of pods, which the API server evaluates for each release."""
    guard = program("helm"), "template", CHART, "--show-only=templates/gate-guard.yaml"
    cluster.kubectl("apply", "-f", "-", input=subprocess.check_output(guard, text=True))
    with Closeranks(cluster, replicas=replicas) as closeranks:
        yield Side(cluster.create_namespace, process=closeranks.leader(), closeranks=closeranks)


@contextmanager
def with_kueue(cluster: ControlPlane) -> Iterator[Side]:
    """As shipped, with one queue that has all of the fleet's GPUs and its Topology."""

    def namespace() -> str:
        queue = cluster.create(kueue.local_queue("all"), name := cluster.create_namespace())
        wait_for(lambda: "'Ready'" in str(cluster.get(queue).get("status")), "an active queue")
        return name

    gpus = accelerators(cluster.list("Node"))
    with launched(cluster, {"kueue": ()}) as projects:
        set_up_kueue(cluster, kueue.cluster_queue("all", {"all": gpus}))
        yield Side(namespace, for_kueue, projects["kueue"].processes[0])


def set_up_kueue(cluster: ControlPlane, *queues: Json) -> None:
    """With the flavor `all`, which has the fleet's Topology."""
    for each in (kueue.topology("all"), kueue.flavor("all", "all"), *queues):
        wait_for(lambda each=each: not refusal(cluster, each), "Kueue's webhooks")  # type: ignore[misc]
        cluster.create(each)


def for_kueue(job: Json) -> Json:
    if job["spec"]["parallelism"] > 1:
        notes = {"kueue.x-k8s.io/podset-required-topology": LAYER_3}
        job["spec"]["template"].setdefault("metadata", {})["annotations"] = notes
    return kueue.queued(job)
