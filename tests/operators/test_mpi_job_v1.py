"""Training Operator 1.9 serves MPIJob at v1, where mpi-operator serves v2beta1."""

import pytest

from tests.operators.life import NO_LEAF, real_cluster
from tests.operators.workloads import mpi_job_v1, scheduled_by


@pytest.fixture(scope="module")
def site():
    with real_cluster({"training-operator": (), "coscheduling": ()}) as running:
        yield running


@pytest.mark.parametrize("scheduler", ["default-scheduler", "scheduler-plugins-scheduler"])
def test_the_life_of(life, scheduler):
    life.waits_and_starts(scheduled_by(mpi_job_v1(), scheduler), NO_LEAF)
    life.stays_as_it_is()
    life.heals_before_a_rival()
    life.is_suspended_and_resumed()
    life.scales()
