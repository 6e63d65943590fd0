"""A TrainJob is read together with its runtime."""

import pytest

from tests.admission.site import Site, edited, on_nodes, one_of, owned
from tests.builders import GPU, INSTANCE_TYPE, LAYER_3, LAYER_4, leaves, policy
from tests.harness import kueue
from tests.workloads.samples import job_set, runtime, runtime_patch, train_job
from webhook.manifests.dry_run import take_in

NOTE = ("metadata", "annotations", "closeranks.dev/runtime")
ON_P5 = on_nodes({"matchExpressions": [one_of(INSTANCE_TYPE, "p5.48xlarge")]})
DEEPER = [
    edited(each, ("metadata", "labels", LAYER_4), "rack")
    for each in leaves({"p6": 4}, instance_type="p6-b200.48xlarge", spine="spine-2")
]


def site(*objects, policies=()):
    built = Site([*leaves({"a": 8}), *DEEPER], *policies)
    take_in(built.context, objects, "team")
    built.context.has_trainer = True
    return built


def sizes(outcome):
    return outcome.note("gang-size"), list(outcome.templates)


def test_a_launcher_that_works_is_one_of_the_gang():
    outcome = site(runtime(mpi=True)).admit(train_job())
    assert sizes(outcome) == ("4", ["node", "launcher"])
    for name, template in outcome.templates.items():
        assert f'"role":"{name}"' in template["metadata"]["annotations"]["closeranks.dev/placement"]


def test_the_runtimes_selector_decides_the_key_and_its_job_may_have_any_name():
    selecting = runtime(job="trainer", nodeSelector={INSTANCE_TYPE: "p5.48xlarge"})
    outcome = site(selecting).admit(train_job())
    assert (sizes(outcome), outcome.required) == (("4", ["trainer"]), [LAYER_3])
    assert site(runtime()).admit(train_job()).required == [LAYER_4]


@pytest.mark.parametrize("patched", [False, True])
def test_our_lists_repeat_those_that_they_replace(patched):
    own = {"affinity": ON_P5, "tolerations": [{"key": GPU, "operator": "Exists"}]}
    tier = policy("gold", "HardwareTier", taint={"key": "tier"}, nodeLabels={"tier": "gold"})
    sent = train_job(
        settings={"pin": "a"}, spec={"runtimePatches": [runtime_patch(**own)] * patched}
    )
    built = site(runtime(**({} if patched else own)), policies=[edited(tier, "spec.match", {})])
    built.add(*(edited(each, "metadata.labels.tier", "gold") for each in leaves({"a": 8})))
    outcome = built.admit(sent)
    [pins] = outcome.hard_pins
    assert {INSTANCE_TYPE: "p5.48xlarge", LAYER_3: "a"}.items() <= pins.items()
    assert [each["key"] for each in outcome.template["spec"]["tolerations"]] == [GPU, "tier"]


def test_the_size_and_resources_may_be_left_to_the_runtime():
    whole = edited(runtime(), "spec.mlPolicy.numNodes", 3)
    container = "spec.template.spec.replicatedJobs.0.template.spec.template.spec.containers.0"
    whole = edited(whole, f"{container}.resources", {"limits": {GPU: "8"}})
    queues = kueue.cluster_queue("all", {"f": 64}), kueue.local_queue("all")
    by_policy = policy(gang={"backend": "kueue", "queue": "main"})
    built = site(whole, kueue.topology("t"), kueue.flavor("f", "t"), *queues, policies=[by_policy])
    outcome = built.admit(train_job(spec={"trainer": {}}))
    assert sizes(outcome) == ("3", ["node"]) and outcome.object["spec"]["suspend"]
    assert "kueue.x-k8s.io/podset-required-topology" in outcome.template["metadata"]["annotations"]


def test_a_local_runtime_is_not_the_clusters_of_that_name():
    local = train_job(spec={"runtimeRef": {"name": "torch", "kind": "TrainingRuntime"}})
    built = site(runtime(), runtime(kind="TrainingRuntime", job="own"))
    assert list(built.admit(local).templates) == ["own"]


def test_a_second_pass_and_an_update_change_nothing_though_the_runtime_has():
    stored = site(runtime(mpi=True)).store(train_job())
    stamped = edited(stored, "spec.runtimePatches.0.time", "2030-01-01T00:00:00Z")  # by Trainer
    assert not site(runtime(mpi=True)).admit(stamped).changed
    later = site(runtime())
    assert later.store(train_job(), stored) == stored
    assert later.store(edited(stored, NOTE, "{}"), stored) == stored


def test_what_was_rendered_with_no_runtime_is_decided_again_with_it():
    rendered = Site(leaves({"a": 8})).admit(train_job())
    assert "Its runtime was not given" in rendered.text and rendered.note("runtime") is None
    outcome = site(runtime(mpi=True)).admit(rendered.object)
    assert sizes(outcome) == ("4", ["node", "launcher"])
    assert len(outcome.object["spec"]["runtimePatches"]) == 1


def test_a_runtime_that_cannot_be_seen_leaves_it_to_its_job_set():
    built = site()
    assert not built.admit(train_job()).changed
    assert built.admit(owned(job_set(), "trainer.kubeflow.org/v1alpha1", "TrainJob")).gang_spec


def test_nothing_is_noted_on_one_that_is_not_placed_and_no_secret_on_one_that_is():
    assert not site(runtime()).admit(train_job(pods=1)).changed
    assert "trainer:1" not in site(runtime()).admit(train_job()).note("runtime")


@pytest.mark.parametrize("note", ["", "[]", "{", '{"replicatedJobs":[1,{"pod":3}]}'])
def test_a_note_that_is_not_ours_breaks_nothing(note):
    assert not Site(leaves({"a": 8})).admit(edited(train_job(), NOTE, note)).denied
