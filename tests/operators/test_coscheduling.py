"""The real coscheduling plugin, as a second scheduler."""

import pytest

from tests.builders import job
from tests.operators.life import NO_LEAF, real_cluster
from tests.operators.workloads import KINDS, TOLERANT, scheduled_by

PROJECTS = dict.fromkeys(
    ("jobset", "training-operator", "mpi-operator", "kuberay", "coscheduling"), ()
)
SCHEDULER = "scheduler-plugins-scheduler"


@pytest.fixture(scope="module")
def site():
    with real_cluster(PROJECTS) as running:
        yield running


@pytest.mark.parametrize(
    "kind", [k for k in KINDS if k not in ("LeaderWorkerSet", "TrainJob", "RayService")]
)
def test_the_life_of(life, kind):
    life.waits_and_starts(scheduled_by(KINDS[kind](), SCHEDULER), NO_LEAF)
    life.stays_as_it_is()
    life.heals_before_a_rival(scheduled_by(job("rival", 4, **TOLERANT), SCHEDULER))
    life.is_suspended_and_resumed()
    life.scales()
