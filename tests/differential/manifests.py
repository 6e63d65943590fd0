"""A scenario as Kubernetes objects. Each name starts with that of the side that it belongs to."""

from collections.abc import Iterator
from typing import Any

from tests import builders
from tests.builders import GPU, LAYER_1, LAYER_2, LAYER_3, ZONE
from tests.differential.scenarios import Level, Scenario, Workload
from tests.harness import Object, storage

HOSTNAME = "kubernetes.io/hostname"
KEYS: dict[Level, str] = {"host": HOSTNAME, "leaf": LAYER_3, "zone": ZONE}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
RETRIES = 2  # of each index of a Job. The waits before them are 10 s and 20 s.
TOLERATION = {"key": "special", "operator": "Exists"}
_PORT = {"containerPort": 29500, "hostPort": 29500}
URGENT = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "urgent"},
    "value": 100,
}


def surroundings(scenario: Scenario, side: str) -> Iterator[Object]:
    """All that the workloads find there, and no more than they use."""
    workloads, uses = scenario.workloads, scenario.storages
    for node in scenario.nodes:
        name, zone = f"{side}-{node.host}", f"{side}-{node.zone}"
        levels = {LAYER_1: f"{side}-core", LAYER_2: f"{zone}-spine", LAYER_3: f"{side}-{node.leaf}"}
        labels = {"side": side, "fast": str(node.fast), ZONE: zone, **levels}
        taints = [{"key": "special", "effect": "NoSchedule"}] * node.tainted
        yield builders.node(name, labels, taints=taints)
        for disk in range(node.disks if "local" in uses else 0):
            local = {"csi": None, "local": {"path": f"/mnt/{disk}"}}
            yield storage.volume(f"{name}-{disk}", HOSTNAME, name, f"{side}-local", **local)
        if "limited" in uses and not node.attaches:
            yield storage.attach_limit(name, 0)
    if "local" in uses:
        yield storage.storage_class(f"{side}-local", storage.NO_PROVISIONER)
    if "provisioned" in uses:
        yield storage.storage_class(f"{side}-provisioned", zones=[f"{side}-z"])
    if "limited" in uses:
        yield storage.storage_class(f"{side}-limited")
    if any(each.selects_fast == "runtimeClass" for each in workloads):
        fields = {"handler": "fast", "scheduling": {"nodeSelector": {"fast": "True"}}}
        yield _object("node.k8s.io/v1", "RuntimeClass", f"{side}-fast", **fields)
    if any(each.default_cpu for each in workloads):
        limits = [{"type": "Container", "defaultRequest": {"cpu": "100"}}]
        yield _object("v1", "LimitRange", "cpu", spec={"limits": limits})
    for name, most in {w.name: w.budget for w in workloads if w.budget is not None}.items():
        spec = {"maxUnavailable": most, "selector": {"matchLabels": {"app": name}}}
        yield _object("policy/v1", "PodDisruptionBudget", name, spec=spec)
    if scenario.quota:
        hard = {f"requests.{GPU}": str(scenario.quota)}
        yield _object("v1", "ResourceQuota", "gpus", spec={"hard": hard})


def lone_pod(scenario: Scenario, side: str) -> Object:
    affinity = _anti_affinity([_term(scenario.lone_pod_refuses, avoided="True")])
    return builders.pod(
        "lone",
        namespace=side,
        on=f"{side}-{scenario.lone_pod.host}",
        gpus=0,
        labels={"app": "lone"},
        affinity=affinity,
        priorityClassName="urgent",
    )


def daemon_set(side: str, leaf: str) -> Object:
    """Its pods take the workloads' host port, and over half of a node's CPU."""
    built = builders.deployment(
        "daemon",
        namespace=side,
        gpus=0,
        nodeSelector={LAYER_3: f"{side}-{leaf}"},
        tolerations=[TOLERATION],
    )
    [container] = built["spec"]["template"]["spec"]["containers"]
    container |= {"resources": {"requests": {"cpu": "100"}}, "ports": [_PORT]}
    del built["spec"]["replicas"]
    return built | {"kind": "DaemonSet"}


def objects(workload: Workload, side: str) -> list[Object]:
    name, pods, template = workload.name, workload.pods, _template(workload, side)
    settings: Object = {"level": "bottom"} if workload.asks_for_level else {}
    if workload.kind == "Pods":
        settings |= {"group": name, "group-size": pods}
        return [
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": builders.metadata(f"{name}-{n}", side, settings) | template["metadata"],
                "spec": template["spec"],
            }
            for n in range(pods)
        ]
    spec: Object = {"template": template}
    if workload.kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        # With it, the wait before an evicted pod is replaced doesn't double with each other one.
        spec |= {"backoffLimitPerIndex": RETRIES, "maxFailedIndexes": 0}
        return [builders.job(name, pods, namespace=side, settings=settings, spec=spec)]
    if workload.kind == "Deployment":
        steps = {"maxSurge": workload.max_surge, "maxUnavailable": workload.max_unavailable}
        spec |= {"strategy": {"rollingUpdate": steps}}
        return [builders.deployment(name, pods, namespace=side, settings=settings, spec=spec)]
    spec |= {"podManagementPolicy": "OrderedReady" if workload.ordered else "Parallel"}
    if workload.storage not in ("", "shared"):
        spec |= storage.claim_templates(f"{side}-{workload.storage}")
    return [builders.stateful_set(name, pods, namespace=side, settings=settings, spec=spec)]


def image(workload: Workload) -> str:
    return f"trainer:{workload.revision}"


def _template(workload: Workload, side: str) -> Object:
    resources = {"limits": {GPU: str(workload.gpus)}}
    if not workload.default_cpu:
        resources["requests"] = {"cpu": "1"}
    container: Object = {"name": "main", "image": image(workload), "resources": resources}
    spec: Object = {"containers": [container], "nodeSelector": {"side": side}}
    if workload.host_port:
        container["ports"] = [_PORT]
    if workload.urgent:
        spec["priorityClassName"] = "urgent"
    if workload.tolerates == "template":
        spec["tolerations"] = [TOLERATION]
    if workload.selects_fast == "nodeSelector":
        spec["nodeSelector"]["fast"] = "True"
    if workload.selects_fast == "runtimeClass":
        spec["runtimeClassName"] = f"{side}-fast"
    itself = _term("host", app=workload.name)
    if workload.one_per_node == "spread":
        spread = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [itself | spread]
    terms = [itself] if workload.one_per_node == "antiAffinity" else []
    if workload.avoids_lone_pod:
        terms.append(_term(workload.avoids_lone_pod, app="lone"))
    if terms:
        spec["affinity"] = _anti_affinity(terms)
    if workload.storage == "shared":
        spec["volumes"] = [storage.mounting("shared")]
    elif workload.storage and workload.kind != "StatefulSet":
        spec["volumes"] = [storage.ephemeral(f"{side}-{workload.storage}", "data")]
    labels = {"app": workload.name, "avoided": str(workload.avoided_by_lone_pod)}
    return {"metadata": {"labels": labels | {"tolerates": workload.tolerates}}, "spec": spec}


def _term(level: Level, **labels: str) -> Object:
    return {"topologyKey": KEYS[level], "labelSelector": {"matchLabels": labels}}


def _anti_affinity(terms: list[Object]) -> Object:
    return {"podAntiAffinity": {REQUIRED: terms}}


def _object(api_version: str, kind: str, name: str, **fields: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
