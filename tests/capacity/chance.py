"""Nodes and pods drawn at random, from so few values that they often meet."""

from tests import builders
from tests.builders import GPU, LAYER_1, LAYER_2, LAYER_3, LAYER_4

_TAINTS = (
    {"key": "team", "value": "red", "effect": "NoSchedule"},
    {"key": "team", "value": "blue", "effect": "NoExecute"},
    {"key": "repair", "effect": "NoSchedule"},
    {"key": "spot", "effect": "PreferNoSchedule"},
)
_TOLERATIONS = (
    {"key": "team", "value": "red"},
    {"key": "team", "operator": "Exists", "effect": "NoExecute"},
    {"key": "repair", "operator": "Equal", "effect": "NoSchedule"},
    {"operator": "Exists"},
)
_LABELS = {"disk": ("ssd", "hdd", ""), "generation": ("1", "2", "10", "new")}
_QUANTITIES = {
    "cpu": ("0", "250m", "1", "3", "7"),
    "memory": ("512Mi", "1G", "9Gi"),
    GPU: ("0", "1", "2", "4", "8"),
    "vpc.amazonaws.com/efa": ("1",),
}


def some(rng, items, odds):
    return [item for item in items if rng.random() < odds]


def node(rng, name):
    """Ids repeat under each parent, and a few nodes have other levels, or none."""
    layers = rng.choices(
        [(LAYER_1, LAYER_2, LAYER_3), (LAYER_1, LAYER_2, LAYER_3, LAYER_4), (LAYER_3,), ()],
        [12, 3, 1, 1],
    )[0]
    labels = {key: rng.choice("ab" if key != LAYER_3 else "abc") for key in layers}
    labels |= {key: rng.choice(_LABELS[key]) for key in some(rng, _LABELS, 0.7)}
    labels |= dict.fromkeys(some(rng, [LAYER_2], 0.03), "")
    built = builders.node(
        name,
        labels,
        gpus=rng.choice((0, 4, 8, 8, 8)),
        instance_type=rng.choice(("p5.48xlarge", "p5.48xlarge", "p4d.24xlarge")),
        taints=some(rng, _TAINTS, 0.08),
        cordoned=rng.random() < 0.1,
        ready=rng.random() < 0.9,
    )
    built["status"]["allocatable"] |= {
        "cpu": rng.choice(("15500m", "32")),
        "memory": rng.choice(("16Gi", "64Gi")),
        "pods": rng.choice(("2", "5", "12")),
        **dict.fromkeys(some(rng, ["vpc.amazonaws.com/efa"], 0.7), "4"),
    }
    return built


def container(rng):
    resources = {
        side: {name: rng.choice(_QUANTITIES[name]) for name in some(rng, _QUANTITIES, 0.25)}
        for side in ("requests", "limits")
    }
    return {"name": "c", "resources": resources}


def expression(rng):
    key = rng.choice([*_LABELS, "unheard-of"])
    operator = rng.choice(("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))
    values = {
        "In": rng.sample(_LABELS.get(key, "xy"), 2),
        "NotIn": rng.sample(_LABELS.get(key, "xy"), 1),
        "Gt": ["1"],
        "Lt": ["10"],
    }
    return {"key": key, "operator": operator, "values": values.get(operator, [])}


def term(rng):
    field = {"key": "metadata.name", "operator": rng.choice(("In", "NotIn")), "values": ["n1"]}
    return {
        "matchExpressions": [expression(rng) for _ in range(rng.randint(0, 2))],
        "matchFields": some(rng, [field], 0.2),
    }


def spec(rng):
    built = {
        "containers": [container(rng) for _ in range(rng.choice((1, 1, 2)))],
        "initContainers": [
            container(rng) | rng.choice(({}, {"restartPolicy": "Always"}))
            for _ in range(rng.choice((0, 0, 1, 3)))
        ],
        "tolerations": some(rng, _TOLERATIONS, 0.25),
        "priority": rng.choice((0, 0, 100)),
    }
    if rng.random() < 0.2:
        built["overhead"] = {"cpu": "250m", "memory": "512Mi"}
    if rng.random() < 0.3:
        port = {"hostPort": rng.choice((80, 80, 81)), "protocol": rng.choice(("TCP", "TCP", "UDP"))}
        port["hostIP"] = rng.choice(("", "0.0.0.0", "10.0.0.1", "10.0.0.2"))
        built["containers"][0]["ports"] = [port]
    if rng.random() < 0.2:
        built["nodeSelector"] = {"disk": rng.choice(_LABELS["disk"])}
    if rng.random() < 0.4:
        terms = {"nodeSelectorTerms": [term(rng) for _ in range(rng.randint(1, 3))]}
        built["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        }
    return built


def pod(rng, uid, host):
    """Bound to `host` unless that is None, and at any point of its life."""
    ending = {"deletionTimestamp": "2026-01-01T00:00:00Z"} if rng.random() < 0.2 else {}
    phase = rng.choices(("Pending", "Running", "Succeeded", "Failed"), (2, 6, 1, 1))[0]
    return {
        "kind": "Pod",
        "metadata": {"name": uid, "uid": uid, **ending},
        "spec": spec(rng) | ({"nodeName": host} if host else {}),
        "status": {"phase": phase},
    }


def cluster(rng, size):
    """Nodes, and about as many pods on them."""
    names = [f"n{i}" for i in range(size)]
    return [node(rng, n) for n in names], [pod(rng, f"p{n}", rng.choice(names)) for n in names]
