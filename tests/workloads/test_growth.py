"""How far a workload says that it may grow, and how long it may wait."""

import pytest

from tests.admission.site import edited
from tests.builders import job
from tests.workloads.samples import SAMPLES
from webhook.workloads.kinds import Kinds


def workers(obj):
    role = Kinds().read(obj).roles[-1]
    return role.count, role.largest_count


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        ({"maxReplicas": 4}, (1, 4)),
        ({"maxReplicas": 4, "numOfHosts": 2}, (2, 8)),
        ({"maxReplicas": 2**31 - 1}, (1, 1)),
        ({"maxReplicas": 4, "suspend": True}, (0, 0)),
    ],
)
def test_a_ray_group_may_grow_to_its_max_replicas(group, expected):
    cluster = SAMPLES["RayCluster"]()
    cluster["spec"]["workerGroupSpecs"][0] |= {"replicas": 1, "minReplicas": 1} | group
    assert workers(cluster) == expected


def test_an_elastic_pytorch_jobs_workers_may_grow():
    count, largest = workers(SAMPLES["PyTorchJob"]())
    assert largest == count
    assert workers(edited(SAMPLES["PyTorchJob"](), "spec.elasticPolicy.maxReplicas", 9))[1] == 9


def test_the_deadline_is_one_that_runs_while_its_pods_wait():
    assert Kinds().read(job(spec={"activeDeadlineSeconds": 70})).deadline_seconds == 70
    assert Kinds().read(job(activeDeadlineSeconds=70)).deadline_seconds == 0
