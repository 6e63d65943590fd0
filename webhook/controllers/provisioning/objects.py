"""The objects that stand for a request for nodes. They have only the tenant's needs."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from webhook import keys
from webhook.capacity.devices.claims import GROUP, VERSIONS
from webhook.cluster.api import Object
from webhook.fit.request import NodeRequest
from webhook.workloads.affinity import PREFERRED, REQUIRED
from webhook.workloads.claims import ALL, CHANNEL_CLASS, ClaimSpec, DeviceRequest
from webhook.workloads.objects import clone
from webhook.workloads.resources import POD_SLOTS
from webhook.workloads.shape import PodShape

# In the order in which they are made, each with its versions, the newest first.
KINDS = {
    "ResourceClaimTemplate": ([f"{GROUP}/{each}" for each in VERSIONS], "resourceclaimtemplates"),
    "PodTemplate": (["v1"], "podtemplates"),
    "ProvisioningRequest": (["autoscaling.x-k8s.io/v1"], "provisioningrequests"),
    "Pod": (["v1"], "pods"),
}
_CONFINED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "runAsUser": 65532,
    "seccompProfile": {"type": "RuntimeDefault"},
}


class PlaceholderSettings(NamedTuple):
    image: str
    priority_class: str


def collection(kind: str, namespace: str | None, version: str | None = None) -> str:
    versions, plural = KINDS[kind]
    version = version or versions[0]
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}"


def at_version(obj: Object, version: str) -> Object:
    converted: Object = clone(obj) | {"apiVersion": version}
    if version == f"{GROUP}/v1beta1":  # which has the fields of `exactly` in the request itself
        for request in converted["spec"]["spec"]["devices"]["requests"]:
            request |= request.pop("exactly", {})
    return converted


def objects_of(request: NodeRequest, own: PlaceholderSettings) -> Iterator[Object]:
    """Each is named for what it holds, since none of them can be edited."""
    pod_sets = []
    for shape, pods in request.pod_sets:
        name, pod = _name(request, shape), _pod(request, shape, own)
        for number, claim in enumerate(_claims(shape)):
            template = f"{name}-{number}"
            yield _object(request, "ResourceClaimTemplate", template, spec={"spec": claim})
            entry = {"name": f"claim-{number}", "resourceClaimTemplateName": template}
            pod["spec"].setdefault("resourceClaims", []).append(entry)
        if request.settings.method == "placeholders":
            for number in range(pods):
                yield _object(request, "Pod", f"{name}-{number}", spec=pod["spec"])
        else:
            yield _object(request, "PodTemplate", name, template=pod)
            pod_sets.append({"podTemplateRef": {"name": name}, "count": pods})
    if pod_sets:
        spec = {"provisioningClassName": request.settings.class_name, "podSets": pod_sets}
        yield _object(request, "ProvisioningRequest", _name(request, spec), spec=spec)


def _name(request: NodeRequest, content: object) -> str:
    return (
        f"closeranks-{request.name}-{hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:6]}"
    )


def _object(request: NodeRequest, kind: str, name: str, **fields: Object) -> Object:
    notes = {keys.REQUESTED_FOR: request.gang}
    if kind == "Pod":  # or the first nodes would be taken away while the last are on their way
        notes |= {**keys.DO_NOT_DISRUPT, keys.SKIP: "true"}
    metadata = {"name": name, "labels": {keys.NODE_REQUEST: request.name}, "annotations": notes}
    return {"apiVersion": KINDS[kind][0][0], "kind": kind, "metadata": metadata, **fields}


def _pod(request: NodeRequest, shape: PodShape, own: PlaceholderSettings) -> Object:
    amounts = {r: f"{n}m" if r == "cpu" else str(n) for r, n in shape.requests if r != POD_SLOTS}
    container = {
        "name": "placeholder",
        "image": own.image,
        "command": ["sleep", "infinity"],
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": _CONFINED,
    }
    labels = {keys.NODE_REQUEST: request.name}
    peers = {"labelSelector": {"matchLabels": labels}}
    same_zone = {"weight": 100, "podAffinityTerm": {**peers, "topologyKey": keys.ZONE}}
    affinity: Object = {"podAffinity": {PREFERRED: [same_zone]}}
    if all(terms := shape.choices[0]):
        written = [{"matchExpressions": [each.expression() for each in term]} for term in terms]
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": written}}
    if shape.per_node == 1:
        affinity["podAntiAffinity"] = {REQUIRED: [{**peers, "topologyKey": keys.HOSTNAME}]}
    spec = {
        "containers": [container],
        "affinity": affinity,
        "tolerations": [each._asdict() for each in shape.tolerations],
        "priorityClassName": own.priority_class,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 0,
        # It lets its node go even if no closeranks is left to delete it.
        "activeDeadlineSeconds": int(request.settings.timeout) + 60,
    }
    return {"metadata": {"labels": labels}, "spec": spec}


def _claims(shape: PodShape) -> Iterator[Object]:
    """Less those that its resources stand for, and those that need a ComputeDomain or a right."""
    for spec in shape.devices.own if shape.devices else ():
        ways = [each for alternatives in spec.requests for each in alternatives]
        if not any(
            w.extended_resource or w.admin_access or w.device_class == CHANNEL_CLASS for w in ways
        ):
            yield _claim(spec)


def _claim(spec: ClaimSpec) -> Object:
    requests = [
        {"name": ways[0].name, "exactly": _wanted(ways[0])}
        if "/" not in ways[0].name
        else {
            "name": ways[0].name.partition("/")[0],
            "firstAvailable": [{"name": w.name.partition("/")[2], **_wanted(w)} for w in ways],
        }
        for ways in spec.requests
    ]
    constraints = [
        {"matchAttribute": c.attribute, "requests": c.requests} for c in spec.constraints
    ]
    return {"devices": {"requests": requests, "constraints": constraints}}


def _wanted(request: DeviceRequest) -> Object:
    return {
        "deviceClassName": request.device_class,
        "selectors": [{"cel": {"expression": each}} for each in request.selectors],
        **({"allocationMode": "All"} if request.count == ALL else {"count": request.count}),
    }
