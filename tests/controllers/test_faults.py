"""A fault with one object is logged under its name, and the others are seen to."""

import asyncio

import msgspec

from tests.harness import eventually
from tests.harness.crds import install_crds
from webhook.cluster.api import connect
from webhook.cluster.faults import contained
from webhook.cluster.stores import DictStore
from webhook.controllers.volcano_minimums import Minimum, VolcanoMinimums


def named(caplog):
    return [(each.namespace, each.object) for each in caplog.records if each.exc_info]


def test_an_object_that_keeps_failing_hides_no_others_fault(caplog):
    for name in ["noisy"] * 100 + ["quiet"]:
        with contained("can't count", "team", name):
            raise KeyError(name)
    assert named(caplog) == [("team", "noisy")] * 7 + [("team", "quiet")]


def test_a_list_sweeps_every_object_that_has_gone(caplog):
    store = DictStore(bool, lambda key, old, new: new or 1 / 0)
    for name in "ab":
        store.upsert(msgspec.json.encode({"metadata": {"namespace": "team", "name": name}}))
    store.begin_list()
    store.end_list()
    assert not store.objects
    assert sorted(named(caplog)) == [("team", "a"), ("team", "b")]


async def test_a_pod_group_that_makes_no_sense_keeps_no_other_from_its_size(cluster, caplog):
    head = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}
    install_crds(cluster, [head], schemas=False)
    async with connect(cluster.kubeconfig) as api:
        minimums, groups = VolcanoMinimums(api, lambda: True), {}
        for name, cpu in (("bad", "-1"), ("good", "4")):
            owner = {"apiVersion": "example.com/v1", "kind": "Run", "name": name, "uid": name}
            metadata = {"name": name, "ownerReferences": [owner]}
            spec = {"minMember": 4, "minResources": {"cpu": cpu}}
            groups[name] = cluster.create(head | {"metadata": metadata, "spec": spec})
            minimums.change(None, Minimum(("default", "Run", name), 2))
        running = asyncio.create_task(minimums.run())
        await eventually(lambda: cluster.get(groups["good"])["spec"]["minMember"] == 2, "its size")
        assert not running.done()
        running.cancel()
        await asyncio.wait([running])
    assert ("default", "bad") in named(caplog)
