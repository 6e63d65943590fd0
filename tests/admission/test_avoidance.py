"""Admission's pick and a packed pod keep off nodes where pods have failed."""

import pytest

from tests.admission.packing import preferences, terms
from tests.admission.pods import created, pod_from, pod_of, watched
from tests.admission.site import Site, edited
from tests.builders import LAYER_3, deployment, job, leaves, pod, policy
from tests.troubled_nodes import REJECTED, failed

SMALL = job(pods=1, gpus=1)


def after(site, *failures):
    for each in failures:
        site.fleet.failures.note(each, site.now)
    return site


@pytest.mark.parametrize("remembers", [False, True])
def test_the_pick_is_a_domain_that_does_without_the_node_if_there_is_one(remembers):
    site = after(Site(leaves({"a": 2, "b": 3}), remembers=remembers), failed("a-00", **REJECTED))

    def pick():
        return site.admit(job(pods=2)).note("domain")

    assert pick() == "b"
    site.fill("b-00", "b-01")
    assert pick() == "a"


def test_only_the_workload_that_failed_prefers_other_hosts():
    site = Site(leaves({"a": 2, "b": 3})).add(pod("old", on="a-00", gpus=4))
    after(site, failed("a-00"))

    again, other = pod_of(site, SMALL), pod_of(site, job("other", 1, gpus=1))

    assert preferences(again, operator="NotIn") == [["a-00"]]
    assert "a-00" not in str(preferences(again))
    assert ["a"] not in preferences(again, LAYER_3)
    assert preferences(other)[0] == ["a-00"]


def test_a_job_that_has_failed_everywhere_tries_where_it_failed_least():
    hosts = ("a-00", "a-00", "a-01", "a-02", "a-02")
    made = pod_of(after(Site(leaves({"a": 3})), *map(failed, hosts)), SMALL)

    assert preferences(made) == [["a-01"]]
    assert "required" not in str(made["spec"]["affinity"])


@pytest.mark.parametrize("setting", ["pack", "ignore"])
def test_a_hint_does_not_draw_a_replica_back_to_a_node_that_rejects_it(setting):
    site = Site(leaves({"a": 2, "b": 3}), policy(singlePods=setting))
    sent = pod_from(watched(site, deployment(pods=2)))
    assert preferences(created(site, sent), LAYER_3)[0] == ["a"]

    made = created(after(site, failed("a-00", **REJECTED)), sent)

    assert ["a"] not in preferences(made, LAYER_3)
    assert "podAffinity" not in made["spec"].get("affinity", {})


def test_weights_grow_only_where_an_image_would_outweigh_them():
    nodes = leaves({"a": 4})
    nodes[1]["status"]["images"] = [{"names": ["large:latest"], "sizeBytes": 12 * 10**9}]
    site = Site(nodes).add(pod("old", on="a-00", gpus=4))

    def weight_of_first_tier(image):
        made = pod_of(site, edited(SMALL, "spec.template.spec.containers.0.image", image))
        return sum(term["weight"] for term in terms(made) if "a-00" in str(term))

    assert [weight_of_first_tier(each) for each in ("large", "large:2")] == [300, 100]
