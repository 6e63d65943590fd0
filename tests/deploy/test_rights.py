"""What the API server makes of the chart's roles. tests/e2e/test_install.py runs with them."""

from tests.harness import wait_for
from tests.harness.chart import DEPLOY, NAMESPACE


def test_of_the_config_maps_in_kube_system_only_the_autoscalers_status_may_be_read(cluster):
    cluster.kubectl("apply", "--kustomize", DEPLOY)
    kubeconfig = cluster.kubeconfig_for("closeranks", NAMESPACE)

    def may_list(namespace, name=""):
        selector = f"--field-selector={name and 'metadata.name='}{name}"
        flags = (f"--kubeconfig={kubeconfig}", f"--namespace={namespace}", selector)
        return not cluster.kubectl("get", "configmaps", *flags, check=False).returncode

    wait_for(lambda: may_list("kube-system", "cluster-autoscaler-status"), "the right to hold")
    assert not may_list("kube-system")
    assert not may_list("kube-system", "aws-auth")
    assert not may_list("default", "cluster-autoscaler-status")
