"""The pods of a stored workload, as its controller sends them and as they are admitted."""

import json

from tests.admission.site import TENANT, edited, owned
from webhook.admission.request import Request
from webhook.admission.single_pods import mutate_pod

KUEUE = ("metadata", "labels", "kueue.x-k8s.io/queue-name")


def watched(site, workload):
    """As it is stored, once the replica's watch has shown it."""
    stored = site.store(workload)
    resource = site.context.policies.kinds.of(stored).resource
    known = site.context.workloads.setdefault(resource, {})
    known["team", stored["metadata"]["name"]] = json.dumps(stored).encode()
    return stored


def pod_from(workload):
    """As its controller sends it."""
    kind, name = workload["kind"], workload["metadata"]["name"]
    sent = {"apiVersion": "v1", "kind": "Pod", **workload["spec"]["template"]}
    if kind == "Deployment":
        kind, name = "ReplicaSet", f"{name}-5d8f"
        sent = edited(sent, "metadata.labels.pod-template-hash", "5d8f")
    elif kind == "Job":
        for key in ("batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"):
            sent = edited(sent, ("metadata", "labels", key), name)
    sent = edited(owned(sent, workload["apiVersion"], kind), "metadata.generateName", f"{name}-")
    return edited(sent, "metadata.ownerReferences.0.name", name)


def created(site, sent, **state):
    return mutate_pod(Request(sent, "team", user=TENANT), site.context, **state).object


def pod_of(site, workload, **state):
    return created(site, pod_from(watched(site, workload)), **state)
