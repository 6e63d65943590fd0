"""Kueue is given the level only where the workload's queue has a Topology."""

import pytest

from tests.admission.site import Site, edited, owned
from tests.builders import INSTANCE_TYPE, LAYER_2, LAYER_3, deployment, job, leaves, policy
from tests.harness import kueue
from tests.workloads.samples import SAMPLES, grouped_pod, job_set
from webhook.admission.gating import gate
from webhook.admission.request import Request
from webhook.manifests.dry_run import take_in

LEVEL = "kueue.x-k8s.io/podset-required-topology"
FLAVORS = [
    kueue.topology("whole"),
    kueue.topology("spines", (LAYER_2,)),
    kueue.topology("racks", ("example.com/rack",)),
    kueue.flavor("plain"),
    *(kueue.flavor(name, name) for name in ("whole", "spines", "racks")),
    kueue.flavor("p6", "whole", "p6-b200.48xlarge"),
]


def site(quotas, *policies, queue="main"):
    built = Site(leaves({"a": 4, "b": 8}), *policies)
    queues = [kueue.cluster_queue("all", quotas), kueue.local_queue("all", queue)]
    take_in(built.context, [*FLAVORS, *queues], "team")
    return built


def level(outcome):
    return outcome.template["metadata"].get("annotations", {}).get(LEVEL)


@pytest.mark.parametrize("kind", sorted(SAMPLES.keys() - {"VolcanoJob"}))
def test_for_quota_alone_every_kind_gets_the_gate_and_no_warning(kind):
    outcome = site({"plain": 64}).admit(kueue.queued(SAMPLES[kind]()))
    assert (level(outcome), outcome.gang_spec["key"], outcome.warned) == (None, LAYER_3, [])
    assert "through Kueue" in outcome.text


@pytest.mark.parametrize(
    ("quotas", "wanted"),
    [
        ({"whole": 64}, LAYER_3),
        ({"whole": 0}, LAYER_3),
        ({"plain": 0, "whole": 64}, LAYER_3),
        (
            {"plain": 64, "whole": 64},
            None,
        ),  # with no level it runs on the first, as it would anyway
        ({"plain": 64, "whole": 0}, None),
    ],
)
def test_the_flavors_that_it_would_get_decide(quotas, wanted):
    outcome = site(quotas).admit(kueue.queued(job()))
    assert (level(outcome), outcome.gang_spec is None) == (wanted, bool(wanted))
    assert outcome.warned == []


def test_a_flavor_for_other_nodes_does_not_count():
    on_p5 = kueue.queued(job(nodeSelector={INSTANCE_TYPE: "p5.48xlarge"}))
    assert site({"plain": 0, "p6": 64}).admit(on_p5).gang_spec


def test_a_level_that_the_topology_lacks_is_never_written():
    broader = site({"spines": 64}).admit(kueue.queued(job()))
    assert level(broader) == LAYER_2 and f"so {LAYER_2} is used" in broader.text
    none = site({"racks": 64}).admit(kueue.queued(job()))
    assert level(none) is None and "Kueue is given no level" in none.text


def test_a_queue_that_does_not_exist_yet_gets_the_gate():
    assert site({"whole": 64}).admit(kueue.queued(job(), "later")).gang_spec


def test_a_pod_that_kueue_places_after_all_is_not_held_or_tied():
    built = site({"plain": 64})
    template = built.store(kueue.queued(job()))["spec"]["template"]
    pod = edited(template, "spec.schedulingGates", [{"name": "kueue.x-k8s.io/topology"}])
    admitted = gate(Request(pod, "team"), built.context).object
    assert admitted["spec"]["schedulingGates"] == pod["spec"]["schedulingGates"]
    assert "closeranks.dev/placement" not in admitted["metadata"]["annotations"]
    assert list(admitted["spec"]["affinity"]["podAffinity"]) == [
        "preferredDuringSchedulingIgnoredDuringExecution"
    ]


def test_a_pod_that_kueue_has_yet_to_admit_stays_ours_when_the_webhook_is_called_again():
    built = site({"plain": 64})
    template = built.store(kueue.queued(SAMPLES["Deployment"]()))["spec"]["template"]
    gates = [{"name": f"kueue.x-k8s.io/{name}"} for name in ("admission", "topology")]
    first = gate(Request(edited(template, "spec.schedulingGates", gates), "team"), built.context)
    assert first.object["spec"]["schedulingGates"] == [*gates, {"name": "closeranks.dev/gang"}]
    assert gate(Request(first.object, "team"), built.context).object == first.object


def test_the_label_that_kueue_adds_for_a_default_queue_brings_a_new_decision():
    built = site({"whole": 64}, queue="default")
    first = built.admit(job())
    second = built.admit(kueue.queued(first.object, "default"))
    assert first.gang_spec and (level(second), second.gang_spec, second.required) == (
        LAYER_3,
        None,
        [],
    )


def test_a_policy_that_names_a_queue_for_quota_enqueues_and_gates():
    by_policy = policy(gang={"backend": "kueue", "queue": "main"})
    outcome = site({"plain": 64}, by_policy).admit(job())
    assert outcome.object["metadata"]["labels"] == {kueue.QUEUE: "main"}
    assert outcome.object["spec"]["suspend"] and outcome.gang_spec and not level(outcome)


def test_offline_it_says_what_it_assumed_and_a_cluster_decides_again():
    by_policy = policy(gang={"backend": "kueue", "queue": "main"})
    rendered = Site(leaves({"a": 4, "b": 8}), by_policy).admit(job())
    assert level(rendered) == LAYER_3 and "is assumed to have a Topology" in rendered.text
    assert level(site({"plain": 64}, by_policy).admit(rendered.object)) is None


def test_bare_pods_are_admitted_as_one_group_and_replicas_stay_independent():
    built = site({"plain": 64})
    labels = built.store(kueue.queued(grouped_pod()))["metadata"]["labels"]
    assert labels["kueue.x-k8s.io/pod-group-name"] == "pod-train"
    assert "4 independent pods" in built.admit(kueue.queued(deployment())).text


def test_a_train_jobs_job_set_is_never_put_in_a_queue():
    child = owned(job_set(), "trainer.kubeflow.org/v1alpha1", "TrainJob")
    by_policy = policy(gang={"backend": "kueue", "queue": "main"})
    outcome = site({"whole": 64}, by_policy).admit(child)
    assert "suspend" not in outcome.object["spec"] and outcome.gang_spec
