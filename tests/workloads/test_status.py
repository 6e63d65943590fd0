"""What each kind's status says about the pods that are still to come."""

import pytest

from tests.builders import job
from tests.workloads.samples import SAMPLES
from webhook.workloads.draft import Draft
from webhook.workloads.kinds import Kinds


def read(workload, **status):
    return Kinds().read(workload | {"status": status})


def true(condition):
    return {"conditions": [{"type": condition, "status": "True"}]}


def test_completed_and_failed_indexes_are_over():
    [role] = read(job(pods=8), succeeded=3, completedIndexes="0,2-3", failedIndexes="5-6").roles
    assert (role.over, role.left) == ({0, 2, 3, 5, 6}, 3)


def test_a_huge_range_is_not_expanded():
    workload = job(spec={"completions": 2**31 - 1})
    [role] = read(workload, completedIndexes="1-2000000000," * 1000).roles
    assert role.over == {1, 2, 3}


def test_a_job_without_completions_makes_no_pod_after_its_first_success():
    workload = job(spec={"completions": None, "completionMode": "NonIndexed"})
    assert read(workload, active=2).roles[0].left == 4
    assert read(workload, active=2, succeeded=1).roles[0].left == 2


@pytest.mark.parametrize(
    ("kind", "status", "left"),
    [
        ("PyTorchJob", {"replicaStatuses": {"Worker": {"succeeded": 1}}}, 2),
        ("MPIJob", {"replicaStatuses": {"Worker": {"succeeded": 1, "failed": 1}}}, 3),
        ("JobSet", {"replicatedJobsStatus": [{"name": "workers", "succeeded": 1}]}, 0),
        ("TrainJob", {"jobsStatus": [{"name": "node", "succeeded": 1}]}, 0),
        ("VolcanoJob", {"taskStatusCount": {"workers": {"phase": {"Succeeded": 3}}}}, 1),
    ],
)
def test_pods_that_have_finished_are_not_left(kind, status, left):
    assert read(SAMPLES[kind](), **status).roles[-1].left == left


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        ("Job", true("SuccessCriteriaMet")),
        ("Job", true("FailureTarget")),
        ("JobSet", true("Failed")),
        ("PyTorchJob", true("Failed")),
        ("MPIJob", true("Succeeded")),
        ("TrainJob", true("Complete")),
        ("RayJob", {"jobDeploymentStatus": "Failed"}),
        ("VolcanoJob", {"state": {"phase": "Aborted"}}),
    ],
)
def test_a_workload_that_has_ended_is_idle(kind, status):
    assert not read(SAMPLES[kind](), **true("Created")).idle
    assert read(SAMPLES[kind](), **status).idle


def test_these_kinds_can_be_suspended():
    paths = {kind: path for kind in SAMPLES if (path := read(SAMPLES[kind]()).suspend_path)}
    assert paths.keys() == {
        *("Job", "JobSet", "PyTorchJob", "MPIJob", "TrainJob", "RayCluster", "RayJob")
    }
    for kind, path in paths.items():
        draft = Draft(SAMPLES[kind]())
        draft.put(path, True)
        assert read(draft.object).idle


def test_a_ray_job_whose_cluster_outlives_it_is_never_idle_and_cannot_be_suspended():
    lasting = SAMPLES["RayJob"](spec={"shutdownAfterJobFinishes": False})
    workload = read(lasting, jobDeploymentStatus="Complete")
    assert (workload.idle, workload.suspend_path) == (False, ())
