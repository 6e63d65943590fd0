"""This API server has no PodGroups, and serves no CRD in a built-in group. So the proxy lists one,
and a kind with no schema keeps the field that names it."""

import json

from tests.builders import LAYER_2, leaves
from tests.harness.crds import install_crds
from tests.workloads.native_groups import MEMBER, pod_group
from tests.workloads.samples import pytorch_job


def test_pod_groups_are_read_at_the_version_that_is_served(cluster, namespace, serve, proxy):
    workload, group = pytorch_job(**MEMBER), pod_group()
    group["metadata"] |= {"namespace": namespace, "resourceVersion": "1"}
    listed = json.dumps({"metadata": {"resourceVersion": "1"}, "items": [group]}).encode()
    proxy.answer(200, r"scheduling.k8s.io/v1beta1/podgroups\?limit", body=listed)
    install_crds(cluster, [workload], schemas=False)
    serve(leaves({"a": 4}), kubeconfig=proxy.kubeconfig)

    admitted = cluster.create(workload, namespace, dryRun="All")

    assert admitted["metadata"]["annotations"]["closeranks.dev/topology-key"] == LAYER_2
    asked = {line.split("/")[3] for line in proxy.requests if "/scheduling.k8s.io/" in line}
    assert asked == {"v1", "v1beta1"}
