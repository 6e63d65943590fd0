"""The real YuniKorn."""

import pytest

from tests.builders import job
from tests.operators.life import NO_LEAF, real_cluster
from tests.operators.workloads import KINDS, TOLERANT, scheduled_by

PROJECTS = dict.fromkeys(("jobset", "lws", "training-operator", "mpi-operator", "yunikorn"), ()) | {
    "kuberay": ["--batch-scheduler=yunikorn"]
}


@pytest.fixture(scope="module")
def site():
    with real_cluster(PROJECTS) as running:
        yield running


def named(life, kind):
    workload = KINDS[kind]()
    if not kind.startswith("Ray"):
        return scheduled_by(workload, "yunikorn")
    workload["metadata"]["labels"] = {
        "ray.io/gang-scheduling-enabled": "true",
        "yunikorn.apache.org/app-id": life.namespace,
        "yunikorn.apache.org/queue": "root.default",
    }
    return workload


@pytest.mark.parametrize("kind", [k for k in KINDS if k != "TrainJob"])
def test_the_life_of(life, kind):
    life.waits_and_starts(named(life, kind), NO_LEAF)
    life.stays_as_it_is()
    life.heals_before_a_rival(scheduled_by(job("rival", 4, **TOLERANT), "yunikorn"))
    life.is_suspended_and_resumed()
    life.scales()
