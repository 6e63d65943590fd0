"""Every kind of volume, on the real scheduler. Leaf `a` is the one that a gang would else get."""

import pytest

from tests.admission.site import HOSTNAME
from tests.builders import LAYER_2, LAYER_3, ZONE, job, leaves, pod, stateful_set
from tests.harness.gangs import (
    await_event,
    await_first_try,
    await_gated,
    await_message,
    await_phase,
    create_all,
    domains,
    hosts,
)
from tests.harness.storage import (
    NO_PROVISIONER,
    SELECTED_NODE,
    attach_limit,
    bind_claim,
    claim,
    claim_templates,
    ephemeral,
    immediate_class,
    mounting,
    provisioners,
    storage_capacity,
    storage_class,
    tracked_driver,
    volume,
)

OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
PARALLEL = {"podManagementPolicy": "Parallel"}
SCRATCH = [ephemeral("static")]


@pytest.fixture
def stage(stage):
    stage.add_nodes(leaves({"a": 2}) + leaves({"b": 3, "c": 4}, spine="spine-2", zone="zone-b"))
    stage.create(storage_class("static", NO_PROVISIONER))
    return stage


def offer(stage, *volumes):
    """Returns once they are available."""
    for made in create_all(stage.cluster, volumes):
        await_phase(stage.cluster, made, "Available")


def local(*nodes, name="disk", **spec):
    return [volume(f"{name}-{node}", HOSTNAME, node, "static", **spec) for node in nodes]


def placed(stage, workload):
    return await_first_try(stage.cluster, stage.create(workload))


def test_a_gang_waits_for_its_claim_and_goes_to_that_volumes_zone(stage):
    train = stage.create(job(pods=2, volumes=[mounting("data")]))
    await_message(stage.cluster, train, "the claim data of pod")

    bind_claim(stage.cluster, stage.namespace, "data", ZONE, "zone-b")

    assert domains(stage.cluster, await_first_try(stage.cluster, train)) == {"b"}


def test_an_ordered_stateful_set_goes_where_the_volumes_of_its_later_pods_are(stage):
    bind_claim(stage.cluster, stage.namespace, "data-train-0", ZONE, "zone-b")
    bind_claim(stage.cluster, stage.namespace, "data-train-1", HOSTNAME, "c-03")

    running = placed(stage, stateful_set(pods=2, spec=claim_templates("")))

    assert domains(stage.cluster, running) == {"c"}


@pytest.mark.parametrize("order", [PARALLEL, {}])
def test_a_stateful_set_goes_to_the_leaf_that_has_a_local_volume_for_each_pod(stage, order):
    offer(stage, *local("a-00", "b-01", "c-01", "c-03"))

    running = placed(stage, stateful_set(pods=2, gpus=1, spec=claim_templates("static") | order))

    assert sorted(hosts(running)) == ["c-01", "c-03"]


def test_an_ordered_stateful_set_starts_whose_later_claims_will_be_bound_at_once(stage):
    stage.create(immediate_class("zonal", "zone-b"))

    with provisioners(stage.cluster):
        running = placed(stage, stateful_set(pods=2, spec=claim_templates("zonal")))

    assert domains(stage.cluster, running) == {"b"}


@pytest.mark.parametrize("of_class", ["static", ""])
def test_an_ordered_stateful_set_goes_to_the_volumes_that_name_its_later_claims(stage, of_class):
    for n, reach in enumerate([(ZONE, "zone-b"), (HOSTNAME, "c-03")]):
        owner = {"namespace": stage.namespace, "name": f"data-train-{n}"}
        offer(stage, volume(f"disk-{n}", *reach, of_class, claimRef=owner))

    running = placed(stage, stateful_set(pods=2, spec=claim_templates(of_class)))

    assert domains(stage.cluster, running) == {"c"}


def test_a_pod_that_has_its_volume_needs_no_other(stage):
    bind_claim(stage.cluster, stage.namespace, "data-train-1", ZONE, "")
    offer(stage, volume("disk", ZONE, "", "static"))

    running = placed(stage, stateful_set(pods=2, spec=claim_templates("static") | PARALLEL))

    assert domains(stage.cluster, running) == {"a"}


@pytest.mark.parametrize(
    ("on_volume", "on_nodes"),
    [(ZONE, ZONE), (OLD_ZONE, ZONE), (OLD_ZONE, OLD_ZONE), (ZONE, None)],
)
def test_a_volumes_zone_label_allows_that_zone_and_nodes_in_no_zone(stage, on_volume, on_nodes):
    nodes = leaves({"d": 2}, spine="spine-3")
    for labels in (node["metadata"]["labels"] for node in nodes):
        del labels[ZONE]
        labels.update({on_nodes: "zone-d"} if on_nodes else {})
    stage.add_nodes(nodes)
    disk = volume("disk", ZONE, "", claimRef={"namespace": stage.namespace, "name": "data"})
    disk["metadata"]["labels"] = {on_volume: "zone-d__zone-e"}
    offer(stage, disk)
    stage.create(claim("data"))

    assert domains(stage.cluster, placed(stage, job(pods=2, volumes=[mounting("data")]))) == {"d"}


def test_only_volumes_that_suit_an_ephemeral_claim_count(stage):
    offer(
        stage,
        *local("a-00", "a-01", name="small", capacity={"storage": "1Mi"}),
        *local("a-00", "a-01", name="block", volumeMode="Block"),
        *local("b-00", "b-01", name="read-only", accessModes=["ReadOnlyMany"]),
        *local("c-00", "c-01"),
    )

    assert domains(stage.cluster, placed(stage, job(pods=2, volumes=SCRATCH))) == {"c"}


def test_a_volume_that_several_nodes_reach_counts_once(stage):
    zones = ["zone-a", "zone-b", "zone-b"]
    offer(stage, *(volume(f"disk-{n}", ZONE, zone, "static") for n, zone in enumerate(zones)))

    assert domains(stage.cluster, placed(stage, job(pods=2, volumes=SCRATCH))) == {"b"}


def test_a_gang_gets_the_next_level_if_no_leaf_has_enough_nodes_with_volumes(stage):
    offer(stage, *local("b-00", "c-00"))

    running = placed(stage, job(pods=2, volumes=SCRATCH))

    assert domains(stage.cluster, running, LAYER_2) == {"spine-2"}


def test_two_gangs_are_not_given_the_same_volumes(stage):
    offer(stage, *local("a-00", "a-01"))
    with stage.cluster.scheduler_stopped():
        first = stage.create(job("first", 2, gpus=2, volumes=SCRATCH))
        await_event(stage.cluster, first, "Placed")
        second = stage.create(job("second", 2, gpus=2, volumes=SCRATCH))
        await_message(stage.cluster, second, "a lack of volumes of the class static")

    offer(stage, *local("b-00", "b-01"))

    assert domains(stage.cluster, await_first_try(stage.cluster, second)) == {"b"}


def test_a_gang_goes_where_its_storage_class_allows(stage):
    stage.create(storage_class("zonal", zones=["zone-b"]))

    with provisioners(stage.cluster):
        running = placed(stage, job(pods=2, volumes=[ephemeral("zonal")]))

    assert domains(stage.cluster, running) == {"b"}


def test_a_gang_goes_where_its_driver_reports_capacity(stage):
    stage.create(tracked_driver())
    stage.create(storage_capacity("lvm", LAYER_3, "a", "1Mi"))
    stage.create(storage_capacity("lvm", LAYER_3, "c", "1Ti"))
    stage.create(storage_class("lvm"))

    with provisioners(stage.cluster):
        running = placed(stage, job(pods=2, volumes=[ephemeral("lvm")]))

    assert domains(stage.cluster, running) == {"c"}


def test_a_gang_goes_where_its_volumes_can_still_be_attached(stage):
    stage.create(storage_class("disks"))
    create_all(stage.cluster, [attach_limit(f"a-0{n}", 2) for n in range(2)])
    small = {"gpus": 2, "volumes": [ephemeral("disks")]}

    with provisioners(stage.cluster):
        first = placed(stage, job("first", 3, **small))
        second = placed(stage, job("second", 2, **small))

    assert (domains(stage.cluster, first), domains(stage.cluster, second)) == ({"a"}, {"b"})


def test_a_gang_waits_for_a_shared_volume_that_is_being_made_and_goes_to_its_zone(stage):
    stage.create(storage_class("slow"))
    shared = claim("data", "slow", accessModes=["ReadWriteMany"])
    shared["metadata"]["annotations"] = {SELECTED_NODE: "c-00"}
    stage.create(shared)
    train = stage.create(job(pods=2, volumes=[mounting("data")]))
    await_message(stage.cluster, train, "is still being given its volume")

    with provisioners(stage.cluster):
        assert domains(stage.cluster, await_first_try(stage.cluster, train)) == {"b"}


def test_a_gang_waits_whole_for_a_claim_that_only_one_pod_may_use(stage):
    for name in ("data-train-0", "data-train-1"):
        bind_claim(stage.cluster, stage.namespace, name, ZONE, "zone-b", "ReadWriteOncePod")
    volumes = [mounting("data-train-1")]
    backup = stage.create(
        pod("backup", namespace=stage.namespace, on="c-00", gpus=0, volumes=volumes)
    )
    train = stage.create(stateful_set(pods=2, spec=claim_templates("") | PARALLEL))
    await_message(stage.cluster, train, "is ReadWriteOncePod, and another pod has it")
    await_gated(stage.cluster, train)

    stage.cluster.delete(backup, gracePeriodSeconds=0)

    await_first_try(stage.cluster, train)
