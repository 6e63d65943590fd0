"""Volcano and KAI hold a whole PodGroup to a level, where a launcher or head may have no node."""

import pytest

from tests.admission.site import Site
from tests.builders import GPU, LAYER_3, leaves, node, policy, template
from tests.workloads.samples import job_set, mpi_job, ray_cluster, volcano_job

TAINTED = [
    *leaves({"a": 4}, taints=[{"key": GPU, "effect": "NoSchedule"}]),
    node("cpu", gpus=0, instance_type="m5.large"),
]
KAI_LEVEL = {"kai.scheduler/topology": "net", "kai.scheduler/topology-required-placement": LAYER_3}


def admit(backend, sent, nodes=TAINTED):
    return Site(nodes, policy(gang={"backend": backend, "topology": "net"})).admit(sent)


def with_launcher():
    built = volcano_job()
    launcher = {"name": "launcher", "replicas": 1, "template": template(gpus=0)}
    built["spec"]["tasks"].insert(0, launcher)
    return built


def test_a_launcher_that_can_share_the_gangs_nodes_shares_its_level():
    assert "networkTopology" in admit("volcano", with_launcher(), leaves({"a": 4})).object["spec"]


def test_kai_gets_the_level_on_a_ray_worker_group_or_a_replicated_job():
    ray, jobs = admit("kai", ray_cluster()), admit("kai", job_set())
    assert KAI_LEVEL.items() <= ray.template["metadata"]["annotations"].items()
    workers = jobs.object["spec"]["replicatedJobs"][1]["template"]
    assert KAI_LEVEL.items() <= workers["metadata"]["annotations"].items()
    for outcome in (ray, jobs):
        assert KAI_LEVEL.keys().isdisjoint(outcome.object["metadata"]["annotations"])


@pytest.mark.parametrize(
    ("backend", "sent"),
    [("kai", mpi_job()), ("volcano", ray_cluster()), ("volcano", with_launcher())],
)
def test_where_no_role_can_have_a_level_of_its_own_the_gate_picks_the_domain(backend, sent):
    outcome = admit(backend, sent)
    for key in ("topology-required", "network-topology", "networkTopology"):
        assert key not in str(outcome.object)
    assert outcome.gang_spec["key"] == LAYER_3 and "where it may have no node" in outcome.text
