"""A gang of a higher priority gets its room, and takes no more than it can use."""

from tests.scheduler.virtual import HOUR, cluster_of, hosts, reasons, started
from tests.simulation.model import Workload


def urgent(size, **fields):
    return Workload("urgent", size, priority=100, preempts=True, **fields)


def test_a_pod_that_waits_for_its_lost_host_does_not_keep_it_from_a_higher_priority():
    cluster = cluster_of(a=2)
    service = Workload("service", 2, kind="Deployment", budgets=(0,), scheduled=False)
    started(cluster, service)
    started(cluster, Workload("intruder", 1, gated=False))
    service.scheduled = True
    cluster.kube_scheduler.leave(0)
    cluster.run(120)
    assert sorted(map(bool, hosts(service))) == [False, True]

    train = started(cluster, urgent(2))
    cluster.run(30)

    assert train.is_whole


def test_a_gang_whose_pods_come_one_by_one_stops_no_pod_that_a_backlog_would_replace():
    cluster = cluster_of(grace=12, a=4)
    backlog = [Workload(f"single-{n}", 1, gated=False) for n in range(8)]
    started(cluster, *backlog)

    service = started(cluster, urgent(4, kind="StatefulSet"))
    cluster.run(120)

    assert service.is_whole
    assert len(cluster.evicted) == 4
    assert "Requeued" not in reasons(cluster, service)


def test_a_gang_that_is_refused_on_the_hosts_that_were_cleared_for_it_stops_nobody_again():
    cluster = cluster_of(a=2)
    for node in cluster.nodes.values():
        node.refuses = "urgent"
    protected = Workload("protected", 1, kind="Deployment", gated=False, budgets=(0,))
    started(cluster, protected, Workload("other", 1, kind="Deployment", gated=False))

    started(cluster, urgent(2))
    cluster.run(HOUR)

    assert [pod.workload.name for pod in cluster.evicted].count("other") == 1


def test_a_rollout_that_begins_before_all_pods_have_come_preempts_beside_its_old_pod():
    cluster = cluster_of(grace=12, a=3)
    started(cluster, *(Workload(f"single-{n}", 1, gated=False) for n in range(6)))
    service = started(cluster, urgent(3, kind="StatefulSet"))

    cluster.roll(service)
    cluster.run(120)

    assert service.is_whole
    assert len(cluster.evicted) == 4  # the backlog takes the old pod's node, too
