"""The real Karpenter and Cluster Autoscaler, each through its kwok provider."""

import json
import time

import pytest

from tests.builders import job, policy
from tests.harness import ControlPlane, wait_for
from tests.harness.chart import NAMESPACE, Installed
from tests.harness.cloud import Cloud
from tests.harness.gangs import await_first_try, await_gang, domains
from tests.harness.launching import launched, why_not

REQUEST = "closeranks.dev/node-request"
_TWO_SCANS_SECONDS = 25


@pytest.mark.parametrize(
    ("autoscaler", "method", "right"),
    [
        ("karpenter", "placeholders", "placeholders"),
        ("cluster-autoscaler", "placeholders", "placeholders"),
        ("cluster-autoscaler", "provisioning-request", "provisioningRequests"),
    ],
)
def test_a_gang_gets_its_nodes_once_and_starts_whole(autoscaler, method, right):
    if reason := why_not(autoscaler):
        pytest.skip(f"NOT TESTED: {reason}")
    files = {"site.yaml": json.dumps(policy(provisioning={"method": method}))}
    values = {"replicas": 1, "policies": {"files": files}, "provisioning": {right: True}}
    with (
        ControlPlane() as cluster,
        launched(cluster, {autoscaler: ()}) as running,
        Installed(cluster, **values) as closeranks,
        Cloud(cluster),
    ):
        try:
            stored = cluster.create(job(pods=3), cluster.create_namespace())
            await_gang(cluster, stored, phase="Provisioning")
            pods = await_first_try(cluster, stored)
            wait_for(
                lambda: not cluster.list("Pod", NAMESPACE, labelSelector=REQUEST),
                "the placeholders to go",
            )
            time.sleep(_TWO_SCANS_SECONDS)
        finally:
            print(running[autoscaler].processes[0].output[-4000:])

        assert domains(cluster, pods) == {"new"}
        assert len(cluster.list("Node")) == 3
        assert not cluster.list("PodTemplate")
        assert not closeranks.errors()
