"""The two webhook configurations, for a server outside the cluster. The chart has their twins."""

from base64 import b64encode
from collections.abc import Mapping, Sequence

from webhook import keys
from webhook.admission.owners import CONTROLLER_LABELS
from webhook.workloads.accelerators import BUILT_IN_PATTERN
from webhook.workloads.objects import Json

NAME = "closeranks"  # mutating configurations run in order of name, and ours must precede Kueue's
TIMEOUT_SECONDS = 3

WORKLOADS = {
    "batch": ("jobs", "cronjobs"),
    "apps": ("deployments", "statefulsets"),
    "jobset.x-k8s.io": ("jobsets",),
    "leaderworkerset.x-k8s.io": ("leaderworkersets",),
    "kubeflow.org": ("pytorchjobs", "mpijobs"),
    "trainer.kubeflow.org": ("trainjobs",),
    "ray.io": ("rayjobs", "rayclusters", "rayservices"),
    "batch.volcano.sh": ("jobs",),
}
# Never rewritten here, but each could carry a hardware tier's toleration.
_OTHER_POD_MAKERS = {"apps": ("replicasets", "daemonsets"), "": ("replicationcontrollers", "pods")}
_PODS = {"": ("pods",)}
_BUILT_IN_GROUPS = ("", "apps", "batch")

# So that no outage, even in strict mode, holds up the removal of a finalizer.
# A write that changes nothing may be an owner's, who suspends what we have suspended.
# Pods have a narrower condition of their own.
_CHANGED = {
    "name": "changes-what-we-read",
    "expression": "request.operation != 'UPDATE' || request.resource.resource == 'pods'"
    " || object.?spec != oldObject.?spec"
    " || object.metadata.?labels != oldObject.metadata.?labels"
    " || object.metadata.?annotations != oldObject.metadata.?annotations"
    f" || ('{keys.REQUEUED}' in object.metadata.?annotations.orValue({{}})"
    " && object.metadata.?finalizers == oldObject.metadata.?finalizers)",
}
_BARE = {
    "name": "has-no-owner",
    "expression": "size(object.metadata.?ownerReferences.orValue([])) == 0",
}
# A pod's labels, annotations, finalizers and gates change all the time, and never wait for us.
_NOT_ROUTINE = {
    "name": "is-no-routine-pod-update",
    "expression": "request.operation != 'UPDATE' || request.resource.resource != 'pods'"
    " || object.spec.?tolerations != oldObject.spec.?tolerations"
    " || object.spec.containers.map(c, c.image) != oldObject.spec.containers.map(c, c.image)"
    " || object.spec.?initContainers != oldObject.spec.?initContainers",
}
_SCALES = {
    "apps": ("deployments/scale", "statefulsets/scale"),
    "leaderworkerset.x-k8s.io": ("leaderworkersets/scale",),
}
_NOT_SHRINKING = {
    "name": "is-no-scaling-down",
    "expression": "request.kind.kind != 'Scale'"
    " || object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)",
}
# Their workload was judged, so /validate would pass them. No outage then keeps one from healing.
_NOT_A_CONTROLLERS = {
    "name": "is-no-built-in-controllers-pod",
    "expression": "request.operation != 'CREATE' || request.resource.resource != 'pods'"
    " || !(request.userInfo.username == 'system:kube-controller-manager'"
    " || request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"
    " || 'system:masters' in request.userInfo.groups)"
    " || !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)"
    " && o.apiVersion + '/' + o.kind in"
    " ['batch/v1/Job', 'apps/v1/ReplicaSet', 'apps/v1/StatefulSet', 'apps/v1/DaemonSet'])",
}


def configurations(
    *,
    url: str,
    ca_bundle: bytes,
    namespace: str = "closeranks-system",
    strict: bool = False,
    all_namespaces: bool = False,
    extra_resources: Sequence[str] = (),
    extra_accelerators: bool = False,
) -> list[Json]:
    """The mutating and the validating configuration. Extra resources are `plural.group`."""

    def webhook(name: str, path: str, rules: list[Json], *, fail: bool, **fields: object) -> Json:
        return {
            "name": f"{name}.closeranks.dev",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {
                "url": url.rstrip("/") + path,
                "caBundle": b64encode(ca_bundle).decode(),
            },
            "failurePolicy": "Fail" if fail else "Ignore",
            "matchPolicy": "Equivalent",
            "timeoutSeconds": TIMEOUT_SECONDS,
            # /mutate remembers its recent picks, except in a dry run.
            "sideEffects": "NoneOnDryRun" if path == "/mutate" else "None",
            "namespaceSelector": _namespaces(namespace, all_namespaces),
            "rules": rules,
            **fields,
        }

    workloads = _rules(WORKLOADS, "CREATE", "UPDATE")
    for resource in extra_resources:
        plural, _, group = resource.partition(".")
        workloads += _rules({group: (plural,)}, "CREATE", "UPDATE")
    new_pods = _rules(_PODS, "CREATE")
    in_a_gang = {"matchExpressions": [{"key": keys.GANG, "operator": "Exists"}]}
    in_none = {"matchExpressions": [{"key": keys.GANG, "operator": "DoesNotExist"}]}
    # The API server converts a whole pod to evaluate a condition, and a selector spares it that.
    unlabelled = [{"key": key, "operator": "DoesNotExist"} for key in CONTROLLER_LABELS]
    bare = {"objectSelector": {"matchExpressions": unlabelled}, "matchConditions": [_BARE]}
    single = {"objectSelector": in_none, "matchConditions": [_accelerated(extra_accelerators)]}

    mutating = [
        webhook("workloads", "/mutate", workloads, fail=strict, matchConditions=[_CHANGED]),
        webhook("bare-pods", "/mutate", new_pods, fail=strict, **bare),
        # These two come last, to see the label that a bare Pod has just been given. They are never
        # strict: a pod without its gate or its preferences still runs.
        webhook("gang-pods", "/mutate-pod", new_pods, fail=False, objectSelector=in_a_gang),
        webhook("single-pods", "/mutate-pod", new_pods, fail=False, **single),
    ]
    checked = workloads + _rules(_OTHER_POD_MAKERS, "CREATE", "UPDATE")
    checked += _rules(_SCALES, "UPDATE")
    conditions = [_CHANGED, _NOT_ROUTINE, _NOT_A_CONTROLLERS, _NOT_SHRINKING]
    validating = webhook("validate", "/validate", checked, fail=strict, matchConditions=conditions)
    return [
        _configuration("Mutating", [w | {"reinvocationPolicy": "IfNeeded"} for w in mutating]),
        _configuration("Validating", [validating]),
    ]


def _accelerated(policy_adds_names: bool) -> Json:
    """Or it is a bare Pod that `bare-pods` has passed over. A pod's limits are its default
    requests, so those need no look."""
    names = ".*/.*" if policy_adds_names else BUILT_IN_PATTERN
    return {
        "name": "asks-for-an-accelerator-or-has-a-false-label",
        "expression": f"{_BARE['expression']} && {list(CONTROLLER_LABELS)}"
        ".exists(key, key in object.metadata.?labels.orValue({})) ||"
        " size(object.spec.?resourceClaims.orValue([])) > 0 ||"
        " (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,"
        " c.?resources.?requests.orValue({}).exists(name, c.resources.requests[name] != '0'"
        f" && name.matches(r'^({names})$')))",
    }


def _configuration(phase: str, webhooks: list[Json]) -> Json:
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{phase}WebhookConfiguration",
        "metadata": {"name": NAME},
        "webhooks": webhooks,
    }


def _rules(resources: Mapping[str, Sequence[str]], *operations: str) -> list[Json]:
    return [
        {
            "apiGroups": [group],
            "apiVersions": ["v1" if group in _BUILT_IN_GROUPS else "*"],
            "resources": list(plurals),
            "operations": list(operations),
            "scope": "Namespaced",
        }
        for group, plurals in resources.items()
    ]


def _namespaces(own: str, all_namespaces: bool) -> Json:
    """Never kube-system or our own, where an outage could prevent its own repair."""
    name = "kubernetes.io/metadata.name"
    selector: Json = {
        "matchExpressions": [{"key": name, "operator": "NotIn", "values": ["kube-system", own]}]
    }
    if not all_namespaces:
        selector["matchLabels"] = {keys.ENABLED: "true"}
    return selector
