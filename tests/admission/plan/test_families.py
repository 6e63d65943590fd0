"""The key comes from the nodes that the pods can run on, or else from the family table."""

import re

import pytest

from tests.admission.site import Site, on_nodes, one_of
from tests.builders import (
    INSTANCE_TYPE,
    LAYER_1,
    LAYER_2,
    LAYER_3,
    LAYER_4,
    job,
    leaves,
    node,
    policy,
)
from tests.reference import reference

P6 = "p6-b200.48xlarge"
GB200 = "p6e-gb200.36xlarge"
CAPACITY_BLOCK = {"eks.amazonaws.com/capacityType": "CAPACITY_BLOCK"}
RESERVED = {"karpenter.sh/capacity-type": "reserved"}
KARPENTER = RESERVED | {"karpenter.k8s.aws/capacity-reservation-id": "cr-01"}
AUTO_MODE = RESERVED | {"eks.amazonaws.com/capacity-reservation-id": "cr-01"}


def four_layers(rack, size, instance_type=P6):
    path = {LAYER_1: "core", LAYER_2: "spine", LAYER_3: "row", LAYER_4: rack}
    return [node(f"{rack}-{i}", path, instance_type=instance_type) for i in range(size)]


def labelled(nodes, labels):
    for each in nodes:
        each["metadata"]["labels"] |= labels
    return nodes


@pytest.mark.parametrize(
    ("key", "spelling"),
    [
        (INSTANCE_TYPE, "{}.48xlarge"),
        (INSTANCE_TYPE, "ml.{}.48xlarge"),
        ("beta.kubernetes.io/instance-type", "{}.48xlarge"),
        ("karpenter.k8s.aws/instance-family", "{}"),
        ("eks.amazonaws.com/instance-family", "{}"),
        ("example.com/machine", "{}.48xlarge"),
    ],
)
def test_every_family_in_the_eks_guide_gets_its_bottom_layer(key, spelling):
    guide = reference("sources/eks-network-topology-labels.txt").read_text()
    rows = re.findall(r"\| (?:Three|Four) \| (.*?) \| `(network-node-layer-\d)`", guide)
    expected = {
        family: f"topology.k8s.aws/{layer}"
        for families, layer in rows
        for family in re.findall("`(.*?)`", families)
    }
    assert len(expected) == 20
    for family, bottom in expected.items():
        value = spelling.format(family)
        by_affinity = on_nodes({"matchExpressions": [one_of(key, value)]})
        for traits in ({"nodeSelector": {key: value}}, {"affinity": by_affinity}):
            assert Site().admit(job(**traits)).required == [bottom], family
            assert Site([]).admit(job(**traits)).preferred == [bottom], family


def test_a_new_family_needs_only_a_policy_file():
    table = policy("new", "InstanceFamilies", topology="eks", bottomLevels={"p7": "layer-4"})
    assert Site(None, table).admit(job(nodeSelector={INSTANCE_TYPE: "p7.1"})).required == [LAYER_4]


@pytest.mark.parametrize(
    ("nodes", "key"),
    [
        (four_layers("a", 4, "p5.48xlarge"), LAYER_4),
        (leaves({"a": 4}, instance_type=P6), LAYER_3),
        (leaves({"a": 4}, instance_type="g5.48xlarge"), LAYER_3),
        (four_layers("a", 4, "p9.48xlarge"), LAYER_4),
    ],
)
def test_labels_on_nodes_beat_the_table(nodes, key):
    selector = {INSTANCE_TYPE: nodes[0]["metadata"]["labels"][INSTANCE_TYPE]}
    outcome = Site(nodes).admit(job(nodeSelector=selector))
    assert (outcome.required, outcome.soft_pins, outcome.warned) == ([key], [{key: "a"}], [])


def test_offline_a_choice_of_families_gets_the_layer_that_all_have():
    either = on_nodes({"matchExpressions": [one_of(INSTANCE_TYPE, "p5.48xlarge", P6)]})
    assert Site().admit(job(affinity=either)).required == [LAYER_3]


@pytest.mark.parametrize(("pods", "key", "domain"), [(3, LAYER_3, "old"), (4, LAYER_4, "new")])
def test_in_a_mixed_fleet_the_key_is_that_of_the_chosen_nodes(pods, key, domain):
    site = Site([*leaves({"old": 3}), *four_layers("new", 5), node("cpu", gpus=0)])
    outcome = site.admit(job(pods=pods))
    assert (outcome.required, outcome.soft_pins) == ([key], [{key: domain}])


def test_a_gang_stays_on_one_instance_type():
    path = {LAYER_1: "core", LAYER_2: "spine-1", LAYER_3: "a"}
    others = [node(f"p4d-{i}", path, instance_type="p4d.24xlarge") for i in range(3)]
    site = Site(leaves({"a": 2}) + others)
    assert site.admit(job(pods=3)).soft_pins == [{LAYER_3: "a", INSTANCE_TYPE: "p4d.24xlarge"}]
    assert site.admit(job(pods=5)).warned == ["weakened-affinity"]


def test_a_level_that_the_nodes_lack_is_corrected():
    outcome = Site(leaves({"a": 4})).admit(job(settings={"level": "layer-4"}))
    assert (outcome.required, outcome.warned) == ([LAYER_3], ["corrected-key"])


@pytest.mark.parametrize(
    ("reservation", "labels"),
    [("cr-01", KARPENTER), ("cr-01", AUTO_MODE), ("capacity-block", CAPACITY_BLOCK)],
)
@pytest.mark.parametrize("by_policy", [False, True])
def test_a_reservation_is_matched_by_its_provisioners_labels(reservation, labels, by_policy):
    nodes = leaves({"open": 4}) + labelled(leaves({"booked": 6}), labels)
    site = Site(nodes, policy(domain={"reservation": reservation} if by_policy else {}))
    outcome = site.admit(job(settings={} if by_policy else {"reservation": reservation}))
    assert (outcome.hard_pins, outcome.note("domain"), outcome.warned) == ([labels], "booked", [])


@pytest.mark.parametrize(
    ("reservation", "selector", "labels", "warned"),
    [
        ("karpenter:cr-01", {}, KARPENTER, False),
        ("auto-mode:cr-01", {}, AUTO_MODE, False),
        ("cr-01", {"eks.amazonaws.com/instance-family": "p5"}, AUTO_MODE, False),
        ("cr-01", {"karpenter.sh/nodepool": "gpu"}, KARPENTER, False),
        ("cr-01", {"eks.amazonaws.com/nodegroup": "gpu"}, CAPACITY_BLOCK, True),
        ("cr-01", {}, KARPENTER, True),
    ],
)
def test_offline_the_provisioner_is_named_or_read_from_selectors(
    reservation, selector, labels, warned
):
    outcome = Site().admit(job(settings={"reservation": reservation}, nodeSelector=selector))
    assert (outcome.hard_pins, "reservation" in outcome.warned) == ([labels], warned)


def test_a_reservation_with_no_node_yet_is_said_to_wait():
    outcome = Site(leaves({"a": 4})).admit(job(settings={"reservation": "karpenter:cr-02"}))
    assert "No node has karpenter.k8s.aws/capacity-reservation-id=cr-02 yet" in outcome.text
    assert outcome.gang_spec is None


def test_a_policys_reservation_is_not_for_cpu_workloads():
    site = Site(None, policy(domain={"reservation": "capacity-block"}))
    assert not site.admit(job(gpus=0)).changed


def test_an_ultraserver_gang_without_a_claim_is_warned():
    selected = {"nodeSelector": {INSTANCE_TYPE: GB200}}
    assert Site().admit(job(**selected)).warned == ["no-compute-domain"]
    claimed = job(**selected, resourceClaims=[{"name": "imex", "resourceClaimTemplateName": "d"}])
    assert "no-compute-domain" not in Site().admit(claimed).warned
    site = Site(leaves({"a": 4}, instance_type=GB200))
    assert site.admit(job()).warned == ["no-compute-domain"]
    assert "no-compute-domain" in site.fill("a-00").admit(job()).warned
