"""A slow, obvious twin of the capacity index: plain dicts and loops, and none of its code."""

import re
from collections import Counter

from tests.builders import INSTANCE_TYPE, LAYER_1, LAYER_2, LAYER_3, LAYER_4

LAYERS = (LAYER_1, LAYER_2, LAYER_3, LAYER_4)
ADDRESSES = ("10.0.0.1", "10.0.0.2")
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}

_THOUSANDTHS = {"m": 1, "": 1000, "Mi": 1000 * 2**20, "Gi": 1000 * 2**30, "G": 10**12}


def amounts(quantities):
    parsed = Counter()
    for resource, quantity in quantities.items():
        number, unit = re.fullmatch(r"(\d+)(\w*)", quantity).groups()
        parsed[resource] = int(number) * _THOUSANDTHS[unit] // (1 if resource == "cpu" else 1000)
    return parsed


def requests(spec):
    """The most that is in use at any one moment of the pod's life."""

    def own(container):
        resources = container.get("resources", {})
        return amounts({**resources.get("limits", {}), **resources.get("requests", {})})

    moments, sidecars = [], Counter()
    for container in spec.get("initContainers", []):
        moments.append(sidecars + own(container))
        if container.get("restartPolicy") == "Always":
            sidecars += own(container)
    moments.append(sum(map(own, spec["containers"]), sidecars))
    peak = Counter()
    for moment in moments:
        peak |= moment
    return peak + amounts(spec.get("overhead", {})) + Counter(pods=1)


def ports(spec):
    return {
        (port["hostPort"], port.get("protocol", "TCP"), address)
        for container in spec["containers"]
        for port in container.get("ports", [])
        for address in ADDRESSES
        if port.get("hostIP", "") in ("", "0.0.0.0", address)
    }


def meets(expression, value):
    operator, values = expression["operator"], expression.get("values", [])
    if operator in ("Gt", "Lt"):
        if value is None or not value.isdecimal():
            return False
        return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
    return {
        "In": value in values,
        "NotIn": value not in values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }[operator]


def matches(term, node):
    name, labels = node["metadata"]["name"], node["metadata"]["labels"]
    verdicts = [meets(e, labels.get(e["key"])) for e in term.get("matchExpressions", [])]
    verdicts += [meets(e, name) for e in term.get("matchFields", [])]
    return bool(verdicts) and all(verdicts)


def tolerates(toleration, taint):
    if "effect" in toleration and toleration["effect"] != taint["effect"]:
        return False
    if "key" in toleration and toleration["key"] != taint["key"]:
        return False
    return toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value")


def may_run(spec, node):
    for key, value in spec.get("nodeSelector", {}).items():
        if node["metadata"]["labels"].get(key) != value:
            return False
    for taint in node["spec"]["taints"]:
        tolerated = any(tolerates(each, taint) for each in spec.get("tolerations", []))
        if taint["effect"] != "PreferNoSchedule" and not tolerated:
            return False
    if "affinity" not in spec:
        return True
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return any(matches(term, node) for term in required["nodeSelectorTerms"])


def in_service(node, tolerations=()):
    is_open = not node["spec"]["unschedulable"] or any(tolerates(t, CORDON) for t in tolerations)
    return is_open and node["status"]["conditions"][0]["status"] == "True"


def path(node):
    """The node's instance type, its level keys, and their values."""
    labels = node["metadata"]["labels"]
    keys = tuple(key for key in LAYERS if labels.get(key))
    return labels.get(INSTANCE_TYPE, ""), keys, tuple(labels[key] for key in keys)


class Twin:
    def __init__(self, nodes=(), pods=()):
        self.nodes = {node["metadata"]["name"]: node for node in nodes}
        self.pods = {pod["metadata"]["uid"]: pod for pod in pods}

    def tenants(self, name):
        return [
            pod["spec"]
            for pod in self.pods.values()
            if pod["spec"].get("nodeName") == name
            and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        ]

    def free(self, name):
        left = amounts(self.nodes[name]["status"]["allocatable"])
        for spec in self.tenants(name):
            left.subtract(requests(spec))
        return left

    def fits(self, spec, name, *, empty=False):
        """Adds copies of the pod to the node, one at a time, until the next doesn't fit."""
        node = self.nodes[name]
        if not may_run(spec, node) or not (empty or in_service(node, spec.get("tolerations", []))):
            return 0
        left = amounts(node["status"]["allocatable"]) if empty else self.free(name)
        taken = set() if empty else set().union(*map(ports, self.tenants(name)))
        needed, copies = requests(spec), 0
        while all(left[r] >= needed[r] for r in needed) and not taken & ports(spec):
            left.subtract(needed)
            taken |= ports(spec)
            copies += 1
        return copies

    def domains(self):
        """Node names, by instance type, level keys and path. The empty path is a whole pool."""
        members = {}
        for name, node in sorted(self.nodes.items()):
            instance_type, keys, values = path(node)
            for depth in range(len(values) + 1):
                members.setdefault((instance_type, keys, values[:depth]), []).append(name)
        return members

    def room(self, spec, *, empty=False):
        fits = {name: self.fits(spec, name, empty=empty) for name in self.nodes}
        return {domain: sum(fits[n] for n in names) for domain, names in self.domains().items()}
