"""The real Volcano, with its network-topology-aware plugin."""

import subprocess
from functools import partial

import pytest
import yaml

from tests.builders import job
from tests.harness import wait_for
from tests.harness.closeranks import COMMAND
from tests.harness.gangs import create_all, domains
from tests.operators.life import NO_LEAF, real_cluster
from tests.operators.workloads import KINDS, TOLERANT, scheduled_by, volcano_job

PROJECTS = {
    "volcano": (),
    "training-operator": ["--gang-scheduler-name=volcano"],
    "mpi-operator": ["--gang-scheduling=volcano"],
    "kuberay": ["--batch-scheduler=volcano"],
}
OWN = {"Volcano Job": volcano_job, "Volcano Job, CPU launcher": partial(volcano_job, launcher=True)}
RIVAL = scheduled_by(job("rival", 4, **TOLERANT), "volcano")


@pytest.fixture(scope="module")
def site():
    with real_cluster(PROJECTS) as running:
        cluster = running[0]
        nodes = cluster.kubectl("get", "nodes", "-ojson").stdout
        convert = [*COMMAND, "topology", "convert", "-", "--from=nodes", "--to=hypernodes"]
        create_all(
            cluster, yaml.safe_load_all(subprocess.check_output(convert, input=nodes, text=True))
        )
        yield running


def named(kind):
    workload = (KINDS | OWN)[kind]()
    if kind.startswith("Ray"):
        workload["metadata"]["labels"] = {"volcano.sh/queue-name": "default"}
        return workload
    return scheduled_by(workload, "volcano")


@pytest.mark.parametrize(
    "kind",
    [*OWN, *(k for k in KINDS if k not in ("JobSet", "LeaderWorkerSet", "TrainJob"))],
)
def test_the_life_of(life, kind):
    is_gated = kind in ("PyTorchJob", "MPIJob", "Volcano Job, CPU launcher") or kind.startswith(
        "Ray"
    )
    life.waits_and_starts(named(kind), NO_LEAF if is_gated else "Volcano says")
    life.stays_as_it_is()
    life.heals_before_a_rival(RIVAL)
    life.is_suspended_and_resumed()
    life.scales()


def test_a_job_of_one_task_has_each_partition_in_a_leaf(life):
    workload = volcano_job(pods=6, settings={"level": "layer-2", "partition-size": 3})
    life.submit(workload)
    wait_for(lambda: len(life.running()) == 6, "it to start")
    pods = life.running()
    assert [len(domains(life.cluster, half)) for half in (pods[:3], pods[3:])] == [1, 1]
