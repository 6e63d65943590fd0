"""What real operators, and the clouds' own lists, ask of a decision."""

import pytest

from tests.admission.site import Site, edited
from tests.builders import INSTANCE_TYPE, job, leaves
from tests.workloads.samples import pytorch_job, ray_cluster, ray_service
from webhook.backends.choice import BACKENDS
from webhook.workloads.kinds import Kinds


@pytest.mark.parametrize("build", [ray_service, ray_cluster])
def test_a_new_worker_group_joins_the_gang_and_the_others_stay_to_the_letter(build):
    def groups(obj):
        return obj["spec"].get("rayClusterConfig", obj["spec"])["workerGroupSpecs"]

    site, grown = Site(leaves({"a": 4, "b": 8})), build()
    stored = site.store(build())
    groups(grown).append(groups(grown)[0] | {"groupName": "more", "replicas": 2})
    outcome = site.admit(grown, stored)
    assert groups(outcome.object)[:1] == groups(stored)
    assert (outcome.gang_spec["role"], outcome.note("gang-size")) == ("workers/more", "6")


def test_an_elastic_pytorch_job_may_start_with_its_least_replicas():
    elastic = pytorch_job(pods=8, spec={"elasticPolicy": {"minReplicas": 2, "maxReplicas": 8}})
    assert Kinds().read(elastic).minimum == 2
    for role in elastic["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["spec"]["schedulerName"] = "scheduler-plugins-scheduler"
    stored = Kinds().read(Site(leaves({"a": 8})).store(elastic))
    assert BACKENDS["coscheduling"].pod_group(stored)[1] == {"minMember": 2}


@pytest.mark.parametrize("size", ["p5.4xlarge", "ml.p5.4xlarge", "trn2.3xlarge"])
def test_a_size_that_reports_no_topology_is_not_taken_for_its_family(size):
    assert not Site().admit(job(nodeSelector={INSTANCE_TYPE: size})).changed


def test_an_ultra_server_is_known_though_its_levels_are_not():
    sent = edited(job(), "spec.template.spec.nodeSelector", {INSTANCE_TYPE: "p6e-gb300.36xlarge"})
    assert Site().admit(sent).warned == ["weakened-affinity", "no-compute-domain"]
