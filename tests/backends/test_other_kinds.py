"""Backends for the kinds that they get only in some cases."""

import pytest

from tests.admission.site import Site, edited
from tests.builders import LAYER_3, leaves, policy, template
from tests.workloads.samples import train_job, volcano_job

ROLES = [{"template": "spec.template", "replicas": "spec.size"}]
KIND = policy("sweep", "WorkloadKind", group="example.com", kind="Sweep", roles=ROLES)
SWEEP = {
    "apiVersion": "example.com/v1",
    "kind": "Sweep",
    "metadata": {"name": "train"},
    "spec": {"size": 4, "template": template()},
}
NOT_FOR_VOLCANO = volcano_job(spec={"schedulerName": "default-scheduler"})


def pod_template(outcome):
    return outcome.object["spec"].get("template") or outcome.template


def is_gated(outcome):
    return "closeranks.dev/placement" in pod_template(outcome)["metadata"].get("annotations", {})


def admit(backend, sent):
    settings = {"backend": backend, "topology": "net"}
    return Site(leaves({"a": 4}), KIND, policy(gang=settings)).admit(sent)


@pytest.mark.parametrize(
    ("backend", "sent"),
    [("kueue", SWEEP), ("volcano", SWEEP), ("kai", SWEEP), ("kueue", NOT_FOR_VOLCANO)],
)
def test_one_that_cannot_take_the_kind_gives_way_to_the_gate(backend, sent):
    outcome = admit(backend, sent)
    assert outcome.warned == ["backend"] and is_gated(outcome)


@pytest.mark.parametrize("sent", [SWEEP, NOT_FOR_VOLCANO], ids=["custom", "Volcano Job"])
@pytest.mark.parametrize(
    ("backend", "scheduler", "label"),
    [
        ("coscheduling", "scheduler-plugins-scheduler", "scheduling.x-k8s.io/pod-group"),
        ("yunikorn", "yunikorn", "yunikorn.apache.org/app-id"),
    ],
)
def test_one_that_reads_only_pods_takes_any_kind(sent, backend, scheduler, label):
    outcome = admit(backend, sent)
    assert pod_template(outcome)["spec"]["schedulerName"] == scheduler
    assert label in pod_template(outcome)["metadata"]["labels"]
    assert outcome.note("domain") == "a" and is_gated(outcome)


def test_kueue_gets_a_custom_kind_that_names_a_queue():
    outcome = admit("auto", edited(SWEEP, "metadata.labels", {"kueue.x-k8s.io/queue-name": "q"}))
    notes = pod_template(outcome)["metadata"]["annotations"]
    assert notes["kueue.x-k8s.io/podset-required-topology"] == LAYER_3 and not is_gated(outcome)


@pytest.mark.parametrize(
    "sent", [edited(train_job(), "metadata.labels", {"kai.scheduler/queue": "q"}), NOT_FOR_VOLCANO]
)
def test_kai_gets_the_level_on_the_object(sent):
    outcome = admit("kai", sent)
    notes = outcome.object["metadata"]["annotations"]
    assert notes["kai.scheduler/topology-required-placement"] == LAYER_3 and not is_gated(outcome)
