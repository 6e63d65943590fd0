"""As little is stopped as will do, and the room that it frees goes to the gang that it was for."""

import pytest

from tests.scheduler.virtual import HOUR, cluster_of, started
from tests.simulation.model import Workload


def urgent(size, **fields):
    return Workload("urgent", size, **{"priority": 100, "preempts": True, **fields})


def bystanders(count, **fields):
    return [Workload(f"low-{n}", 1, **fields) for n in range(count)]


@pytest.mark.parametrize(("max_unavailable", "stopped"), [(1, 0), (0, 1)])
def test_a_rollout_takes_its_old_pods_room_and_at_most_one_more(max_unavailable, stopped):
    cluster = cluster_of(grace=30, a=6)
    service = urgent(3, kind="Deployment", max_unavailable=max_unavailable)
    started(cluster, service, *bystanders(3))

    cluster.roll(service)
    cluster.run(HOUR)

    assert (len(cluster.evicted), service.is_whole) == (stopped, True)
