"""Our count of the pods that fit on each node, against what the real kube-scheduler binds."""

import random
from collections import Counter

import pytest

from tests.builders import node, pod
from tests.devices import (
    EFA,
    GPUS,
    claim_template,
    claiming,
    classes,
    efa_slice,
    gpu,
    gpu_slice,
    resource_slice,
    wanting,
)
from tests.harness import ControlPlane, wait_for
from tests.harness.gangs import create_all, hosts
from webhook.capacity.resolving import resolve, with_devices
from webhook.cluster.snapshot import load_cluster
from webhook.policy.loading import load_policies
from webhook.workloads.claims import pod_resource_claims
from webhook.workloads.shape import shape_of

_GATES = "--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true"
_ALPHA = "--runtime-config=resource.k8s.io/v1alpha3=true"
_OWN = f"device.attributes['{GPUS}']"
_SELECTORS = (
    f"{_OWN}.productName == 'H100'",
    f"{_OWN}.productName in ['A100']",
    f"device.capacity['{GPUS}'].memory.compareTo(quantity('60Gi')) >= 0",
    f"cel.bind(own, {_OWN}, own.cudaComputeCapability.isLessThan(semver('8.6.0')))",
    "!has(device.attributes['other.example'].slow)",
)
_TAINT = {"key": "example.com/ecc", "effect": "NoSchedule"}
_MOST = 9  # pods that are tried on a node


@pytest.fixture(scope="module")
def plane(control_plane):
    """With the features that later releases turn on."""
    with ControlPlane(apiserver_flags=(_GATES, _ALPHA), scheduler_flags=(_GATES,)) as own:
        create_all(own, classes(extendedResourceName="nvidia.com/gpu"))
        yield own


def _slices(chance, name):
    products = chance.choice([["H100"], ["A100"], ["H100", "A100"]])
    gpus = [
        gpu(name, n, chance.choice(products), n // 2, taints=[_TAINT] * (chance.random() < 0.08))
        for n in range(chance.choice([2, 4, 8]))
    ]
    pool = {"generation": 2, "slices": 2} if chance.random() < 0.3 else {"generation": 2}
    parts = [gpus[:1], gpus[1:]] if "slices" in pool else [gpus]
    return [
        *[gpu_slice(name, 8)] * (chance.random() < 0.3),  # of a generation that is over
        *(resource_slice(name, GPUS, part, part=n, **pool) for n, part in enumerate(parts)),
        efa_slice(name, sorted(chance.choices(range(4), k=chance.randint(0, 8)))),
    ]


def _wanted(chance, name, *, may_take_nothing):
    """Keywords for a pod, and the template that they name."""

    def gpus(count=None):
        selectors = chance.sample(_SELECTORS, chance.randint(0, 1))
        tolerations = [{"operator": "Exists"}] * (chance.random() < 0.3)
        return wanting(count or chance.randint(1, 3), *selectors, tolerations=tolerations)

    def adapters():
        return wanting(chance.randint(1, 2), of=EFA)

    match chance.randrange(7 + may_take_nothing):
        case 0:
            template = claim_template(name, gpus())
        case 1:
            template = claim_template(name, gpus("All"))
        case 2:
            template = claim_template(name, [wanting(3, _SELECTORS[0]), wanting(2, _SELECTORS[1])])
        case 3:
            template = claim_template(name, gpus(), adapters())
        case 4:
            template = claim_template(name, gpus(1), adapters(), matching=[(0, 1)])
        case 5:
            pairs = wanting(1), wanting(of=EFA), wanting(1), wanting(of=EFA)
            template = claim_template(name, *pairs, matching=[(0, 1), (2, 3)])
        case 6:
            return {"gpus": chance.randint(1, 3)}, claim_template(name, gpus())
        case _:
            template = claim_template(name, wanting(chance.choice([2, 4]), adminAccess=True))
    return claiming(name), template


def _settled(cluster, namespace, names):
    def decided(each):
        conditions = each["status"].get("conditions", [])
        return hosts([each])[0] or any(
            "cannot allocate" in c.get("message", "") for c in conditions
        )

    def pods():
        found = [p for p in cluster.list("Pod", namespace) if p["metadata"]["name"] in names]
        return found if all(map(decided, found)) else None

    return wait_for(pods, "kube-scheduler to decide")


def _offer(cluster, namespace, prefix, nodes, wanted, rounds):
    """One pod after another to each node, until it refuses one. Returns how many each took."""
    bound = Counter()
    for turn in range(rounds):
        selecting = {f"{prefix}-{name}-{turn}": {"kubernetes.io/hostname": name} for name in nodes}
        pods = [pod(n, namespace=namespace, nodeSelector=s, **wanted) for n, s in selecting.items()]
        create_all(cluster, pods)
        decided = _settled(cluster, namespace, selecting)
        for each in (each for each in decided if not hosts([each])[0]):
            cluster.delete(each)
        if not (nodes := list(filter(None, hosts(decided)))):
            break
        bound.update(nodes)
    return bound


@pytest.mark.parametrize("seed", range(12))
def test_the_count_is_what_kube_scheduler_binds(plane, seed):
    chance, names = random.Random(seed), [f"node-{n}" for n in range(5)]
    with plane.undoing():
        namespace = plane.create_namespace()
        plane.kubectl("label", "namespace", namespace, "resource.kubernetes.io/admin-access=true")
        create_all(plane, [each for name in names for each in _slices(chance, name)])
        create_all(plane, [node(name, gpus=0) for name in names])
        earlier, template = _wanted(chance, "earlier", may_take_nothing=True)
        plane.create(template, namespace)
        wanted, template = _wanted(chance, "wanted", may_take_nothing=seed == 0)
        plane.create(template, namespace)
        _offer(plane, namespace, "earlier", chance.sample(names, 3), earlier, 1)

        fleet = load_cluster(plane.kubeconfig, load_policies())
        shape = shape_of(example := pod("example", **wanted))
        claims = resolve(fleet.claims, fleet, namespace, pod_resource_claims(example), shape, 1)
        fits = fleet.room(with_devices(shape, claims)).fits
        counted = {name: min(int(fits[fleet.table.slots[name]]), _MOST) for name in names}

        assert +Counter(counted) == _offer(plane, namespace, "wanted", names, wanted, _MOST)
