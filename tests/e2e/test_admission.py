"""What kubectl's users see of admission: one rewrite, and then a template that holds still."""

import pytest

from tests.admission.site import PREFERRED, REQUIRED, edited, spread, with_setting
from tests.builders import LAYER_2, LAYER_3, deployment, job, leaves, node, pod, stateful_set
from tests.harness import wait_for
from tests.harness.gangs import STRICT, await_event, await_running, domains, hosts, pods_of, uids
from tests.workloads.samples import cron_job, grouped_pod

DOMAIN, SIZE = "closeranks.dev/domain", "closeranks.dev/gang-size"
SERVER_SIDE = ("--server-side", "--field-manager=gitops")
each_kind = pytest.mark.parametrize("build", [job, deployment, stateful_set])


def note(workload, key=DOMAIN):
    return workload["metadata"].get("annotations", {}).get(key)


def affinity(workload):
    return workload["spec"]["template"]["spec"].get("affinity")


def make_a_tighter_domain(stage, size):
    """After this, a new decision would differ."""
    stage.add_nodes(leaves({"tight": size}))
    assert note(stage.cluster.create(job("probe", size), stage.namespace, dryRun="All")) == "tight"


def await_rollout(stage, workload, image, pods):
    def done():
        found = pods_of(stage.cluster, workload)
        states = [(p["spec"]["containers"][0]["image"], p["status"]["phase"]) for p in found]
        return found if states == [(image, "Running")] * pods else None

    return wait_for(done, f"{pods} pods of {image}")


def test_a_job_lands_in_the_tightest_domain_that_fits(stage):
    stage.add_nodes(leaves({"small": 3, "busy": 4, "tight": 5, "large": 8}))
    stage.create(pod("tenant", namespace=stage.namespace, on="busy-00", gpus=1))
    stage.closeranks.await_free(20 * 8 - 1)

    train = stage.apply(job())

    [term] = affinity(train)["podAffinity"][REQUIRED]
    [pick] = affinity(train)["nodeAffinity"][PREFERRED]
    assert term == {
        "topologyKey": LAYER_3,
        "labelSelector": {"matchLabels": {"closeranks.dev/gang": "job-train"}},
        "matchLabelKeys": ["batch.kubernetes.io/controller-uid"],
    }
    assert pick["preference"]["matchExpressions"][0]["values"] == ["tight"]
    assert (note(train), note(train, SIZE)) == ("tight", "4")
    assert domains(stage.cluster, await_running(stage.cluster, train)) == {"tight"}


@each_kind
@pytest.mark.parametrize("flags", [(), SERVER_SIDE], ids=["client-side", "server-side"])
def test_applying_again_is_no_drift_whatever_the_capacity(stage, build, flags):
    stage.add_nodes(leaves({"a": 3}))
    manifest = build(pods=2)
    first = stage.apply(manifest, *flags)
    pods = await_running(stage.cluster, first)
    make_a_tighter_domain(stage, 2)

    diff = stage.kubectl("diff", "--filename=-", *flags, input=manifest, check=False)
    again = stage.apply(manifest, *flags)
    relabelled = stage.apply(edited(manifest, "metadata.labels.team", "vision"), *flags)

    assert (diff.returncode, diff.stdout, diff.stderr) == (0, "", "")
    assert again["metadata"]["generation"] == first["metadata"]["generation"]
    assert (relabelled["spec"], note(relabelled)) == (first["spec"], "a")
    assert uids(pods_of(stage.cluster, first)) == uids(pods)


@each_kind
def test_replace_leaves_the_template_alone(stage, build):
    stage.add_nodes(leaves({"a": 3}))
    manifest = build(pods=2)
    first = stage.create(manifest)
    await_running(stage.cluster, first)
    make_a_tighter_domain(stage, 2)
    if build is job:  # with or without a webhook, a Job must repeat what the API server generated
        labels = dict(first["spec"]["template"]["metadata"]["labels"])
        del labels["closeranks.dev/gang"]
        manifest = edited(manifest, "spec.template.metadata.labels", labels)
        manifest["spec"]["selector"] = first["spec"]["selector"]

    stage.kubectl("replace", "--filename=-", input=manifest)

    replaced = stage.cluster.get(first)
    assert (replaced["spec"], note(replaced)) == (first["spec"], "a")


def test_a_finalizer_can_be_removed_even_from_a_job_that_would_be_denied_today(stage):
    stage.add_nodes(leaves({"a": 5}))
    held = edited(job(pods=2), "metadata.finalizers", ["example.com/hold"])
    forbidden = edited(held, "spec.template.spec.topologySpreadConstraints", spread(LAYER_2))
    earlier = stage.cluster.create(forbidden, stage.cluster.create_namespace(enabled=False))
    enable = ("label", "namespace", earlier["metadata"]["namespace"], "closeranks.dev/enabled=true")
    stage.kubectl(*enable)
    await_running(stage.cluster, earlier)
    placed = stage.create(held)
    await_running(stage.cluster, placed)
    stage.closeranks.await_free(8)
    make_a_tighter_domain(stage, 2)

    for each in (placed, earlier):
        stage.cluster.delete(each)
        # The label makes it an update that the API server shows to the webhooks.
        touched = stage.cluster.patch(each, {"metadata": {"labels": {"state": "ending"}}})
        assert touched["spec"]["template"] == each["spec"]["template"]
        stage.cluster.patch(each, {"metadata": {"finalizers": None}})
        wait_for(lambda each=each: not stage.cluster.find(each), "the Job to go")


def test_a_change_of_replicas_rolls_nothing(stage):
    stage.add_nodes(leaves({"a": 5}))
    first = stage.apply(deployment(pods=2, settings=STRICT))
    pods = await_running(stage.cluster, first)
    make_a_tighter_domain(stage, 3)

    applied = stage.apply(deployment(pods=3, settings=STRICT))
    stage.kubectl("scale", "deployment/train", "--replicas=4")

    grown = await_running(stage.cluster, first, 4)
    assert (applied["spec"]["template"], note(applied, SIZE)) == (first["spec"]["template"], "3")
    assert uids(pods) < uids(grown)
    assert domains(stage.cluster, grown) == {"a"}
    assert len(stage.cluster.list("ReplicaSet", stage.namespace)) == 1
    wait_for(lambda: note(stage.cluster.get(first), SIZE) == "4", "the size to follow")


def test_a_rolling_update_leaves_a_full_domain_and_can_be_undone(stage):
    stage.add_nodes(leaves({"a": 2, "b": 3}))
    manifest = deployment(pods=2, settings=STRICT)
    first = stage.apply(manifest)
    assert hosts(await_running(stage.cluster, first)) in (["a-00", "a-01"], ["a-01", "a-00"])

    stage.apply(edited(manifest, "spec.template.spec.containers.0.image", "trainer:2"))
    assert domains(stage.cluster, await_rollout(stage, first, "trainer:2", 2)) == {"b"}

    stage.kubectl("rollout", "undo", "deployment/train")
    assert len(domains(stage.cluster, await_rollout(stage, first, "trainer:1", 2))) == 1
    assert len(affinity(stage.cluster.get(first))["podAffinity"][REQUIRED]) == 1


def test_opting_out_takes_our_edits_away_under_either_kind_of_apply(stage):
    stage.add_nodes(leaves({"a": 4}))
    for name, flags in (("client", ()), ("server", SERVER_SIDE)):
        manifest = deployment(name, 2, spec={"paused": True})
        assert affinity(stage.apply(manifest, *flags))

        stored = stage.apply(with_setting(manifest, "skip", "true"), *flags)

        assert (affinity(stored), note(stored)) == (None, None)
        assert stored["spec"]["template"]["metadata"].keys() <= {"labels", "creationTimestamp"}


def test_a_live_object_that_was_copied_under_a_new_name_is_a_gang_of_its_own(stage):
    stage.add_nodes(leaves({"a": 2, "b": 2}))
    live = stage.create(deployment(pods=2, settings=STRICT))
    await_running(stage.cluster, live)
    copy = edited(live, "spec.template.metadata.labels.app", "copy")
    copy["spec"]["selector"]["matchLabels"]["app"] = "copy"
    copy["metadata"] = {"name": "copy", "annotations": live["metadata"]["annotations"]}

    stored = stage.apply(copy)

    [term] = affinity(stored)["podAffinity"][REQUIRED]
    assert term["labelSelector"]["matchLabels"] == {"closeranks.dev/gang": "deployment-copy"}
    assert domains(stage.cluster, await_running(stage.cluster, stored)) == {"b"}


def test_cpu_workloads_are_stored_as_they_are_without_closeranks(stage):
    stage.add_nodes([*leaves({"a": 2}), node("cpu", gpus=0, instance_type="m5.large")])
    elsewhere = stage.cluster.create_namespace(enabled=False)
    for manifest in (deployment(gpus=0), stateful_set(gpus=0), cron_job(gpus=0)):
        stored = stage.create(manifest)
        assert (stage.cluster.warnings, stored["metadata"].get("annotations")) == ([], None)
        assert stored["spec"] == stage.cluster.create(manifest, elsewhere, dryRun="All")["spec"]

    for each in await_running(stage.cluster, stage.create(job("batch", gpus=0))):
        assert "closeranks.dev" not in str([each["spec"], each["metadata"]])


def test_each_job_of_a_cron_job_is_placed_on_the_day(stage):
    stage.add_nodes(leaves({"a": 3}))
    nightly = stage.apply(cron_job("nightly", 2, settings={"level": "layer-2"}))
    assert "affinity" not in nightly["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    stage.add_nodes(leaves({"b": 2}, spine="spine-2"))

    # As if it had missed its last run, which the CronJob controller makes up for at once.
    missed = {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}
    stage.cluster.patch(nightly, missed, subresource="status")

    [run] = wait_for(lambda: stage.cluster.list("Job", stage.namespace), "the CronJob's Job")
    assert run["metadata"]["ownerReferences"][0]["kind"] == "CronJob"
    assert (affinity(run)["podAffinity"][REQUIRED][0]["topologyKey"], note(run)) == (
        LAYER_2,
        "spine-2",
    )
    assert domains(stage.cluster, await_running(stage.cluster, run)) == {"b"}


def test_runs_of_one_generate_name_are_separate_gangs(stage):
    stage.add_nodes(leaves({"a": 2, "b": 2}))
    for _ in range(3):
        stage.kubectl("create", "--filename=-", input=job("sweep-", 2))
    runs = stage.cluster.list("Job", stage.namespace)

    def started():
        found = [run for run in runs if any(hosts(pods_of(stage.cluster, run)))]
        return found if len(found) == 2 else None

    first, second = wait_for(started, "two of the runs to start")
    [third] = [run for run in runs if run not in (first, second)]
    homes = [domains(stage.cluster, await_running(stage.cluster, run)) for run in (first, second)]
    assert sorted(map(sorted, homes)) == [["a"], ["b"]]
    await_event(stage.cluster, third, "Waiting")
    stage.cluster.kubelet.finish(pods_of(stage.cluster, first))
    assert domains(stage.cluster, await_running(stage.cluster, third)) == homes[0]


def test_kubectl_shows_a_denial_with_its_fix_and_a_warning_with_its_numbers(stage):
    stage.add_nodes(leaves({"a": 2, "b": 2}))
    scattered = job(topologySpreadConstraints=spread(LAYER_3, "ScheduleAnyway"))

    denied = stage.kubectl("apply", "--filename=-", input=scattered, check=False)
    warned = stage.kubectl("apply", "--filename=-", input=job())

    assert (denied.returncode, "podAffinity" in denied.stderr) == (1, True)
    assert warned.stderr.startswith("Warning: ")
    assert warned.stderr.count("needs 4 x p5.48xlarge in one layer-3 domain") == 1


def test_a_gated_pod_only_prefers_its_gang_after_every_webhook_has_run_again(stage):
    stage.add_nodes(leaves({"a": 2}))
    bare = stage.create(grouped_pod("bare", 2))
    [made, _] = await_running(stage.cluster, stage.create(job(pods=2)))

    assert bare["spec"]["schedulingGates"] == [{"name": "closeranks.dev/gang"}]
    for each in (bare, made):
        [(strength, [term])] = each["spec"]["affinity"]["podAffinity"].items()
        assert (strength, term["podAffinityTerm"]["topologyKey"]) == (PREFERRED, LAYER_3)
