"""Kubernetes' own PodGroups."""

from tests.builders import LAYER_2

MEMBER = {"schedulingGroup": {"podGroupName": "team"}}


def scheduling(key=LAYER_2, gang=None):
    constraints = {"schedulingConstraints": {"topology": [{"key": key}]}} if key else {}
    return {"schedulingPolicy": {"gang": gang or {}}, **constraints}


def pod_group(key=LAYER_2, count=4, **fields):
    head = {"apiVersion": "scheduling.k8s.io/v1beta1", "kind": "PodGroup"}
    spec = scheduling(key, {"minCount": count}) | fields
    return head | {"metadata": {"name": "team"}, "spec": spec}
