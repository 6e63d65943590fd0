"""The real KAI scheduler, with its pod grouper and its binder."""

import time

import pytest

from tests.builders import job
from tests.harness import wait_for
from tests.harness.kueue import LEVELS
from tests.operators.life import NO_LEAF, OPERATORS, QUIET_SECONDS, real_cluster
from tests.operators.workloads import KINDS, TOLERANT, scheduled_by
from tests.workloads.samples import cron_job, runtime

TOPOLOGY = {
    "apiVersion": "kai.scheduler/v1alpha1",
    "kind": "Topology",
    "metadata": {"name": "network"},
    "spec": {"levels": [{"nodeLabel": key} for key in LEVELS]},
}


@pytest.fixture(scope="module")
def site():
    with real_cluster(OPERATORS | {"kai": ()}, topology="network") as running:
        running[0].create(TOPOLOGY)
        yield running


def named(workload):
    return scheduled_by(workload, "kai-scheduler")


@pytest.mark.parametrize("kind", KINDS)
def test_the_life_of(life, kind):
    workload = named(KINDS[kind]())
    if kind == "TrainJob":
        life.create(runtime("own", "TrainingRuntime", schedulerName="kai-scheduler"))
        workload["spec"]["runtimeRef"] = {"name": "own", "kind": "TrainingRuntime"}
    life.waits_and_starts(workload, NO_LEAF if kind == "MPIJob" else "kai-scheduler, which says")
    life.stays_as_it_is()
    life.is_suspended_and_resumed()
    life.scales()
    # A Job takes ten seconds to replace a pod, and KAI meanwhile moves the others out of the way.
    # A LeaderWorkerSet makes its whole group again, and KAI keeps no room for it.
    is_slow = kind in ("Job", "JobSet", "TrainJob", "LeaderWorkerSet")
    life.heals_before_a_rival(named(job("rival", 4, **TOLERANT)), or_after=is_slow)


def test_a_job_set_whose_jobs_depend_on_others_is_told_that_it_will_hang(life):
    workload = named(KINDS["JobSet"]())
    workload["spec"]["replicatedJobs"][1]["dependsOn"] = [{"name": "driver", "status": "Complete"}]
    life.create(workload)
    assert any("some depend on others" in each for each in life.cluster.warnings)
    [driver] = wait_for(lambda: life.cluster.list("Pod", life.namespace), "its first Job's pod")
    time.sleep(QUIET_SECONDS * 2)
    assert "nodeName" not in life.cluster.get(driver)["spec"]


def test_a_cron_jobs_job_is_a_gang(life):
    life.submit(named(cron_job(**TOLERANT)))
    life.kubectl("create", "job", "today", "--from=cronjob/train")
    life.await_whole()
    [group] = life.cluster.list("podgroups.scheduling.run.ai", life.namespace)
    assert group["spec"]["minMember"] == 4


def test_our_pod_group_has_the_deployments_priority(life):
    life.submit(named(KINDS["Deployment"](priorityClassName="build")))
    life.await_whole()
    [group] = life.cluster.list("podgroups.scheduling.run.ai", life.namespace)
    assert group["spec"]["priorityClassName"] == "build"
