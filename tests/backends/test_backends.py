"""Each backend's keys, on the object that reads them."""

import json

import pytest

from tests.admission.site import GANG, Site, edited, owned
from tests.builders import LAYER_2, LAYER_3, LAYER_4, deployment, job, leaves, policy, stateful_set
from tests.workloads.samples import (
    SAMPLES,
    grouped_pod,
    job_set,
    leader_worker_set,
    mpi_job,
    pytorch_job,
    ray_cluster,
    ray_job,
    replicated_job,
    volcano_job,
)
from webhook.backends.choice import BACKENDS
from webhook.workloads.kinds import Kinds

NODES = leaves({"a": 4, "b": 8})
KUEUE, KAI, YUNIKORN = "kueue.x-k8s.io/", "kai.scheduler/", "yunikorn.apache.org/"
QUEUED = {KUEUE + "queue-name": "q"}
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"
IN_TWOS = {"level": "layer-2", "partition-size": 2}
RECREATE = {"strategy": {"type": "Recreate"}}

# The kinds that each backend can't take, which get the gate and a warning.
REFUSED = {
    "kueue": {"Deployment"},
    "volcano": {"Pod", "JobSet", "LeaderWorkerSet", "TrainJob"},
    "kai": {"Pod", "TrainJob"},
    "coscheduling": {"Pod", "LeaderWorkerSet", "TrainJob", "RayService"},
    "yunikorn": {"TrainJob"},
}


def site(backend, nodes=NODES, **spec):
    return Site(nodes, policy(gang={"backend": backend, "queue": "q", "topology": "net"}, **spec))


def kinds_of(backend):
    return sorted(SAMPLES.keys() - REFUSED[backend] - {"VolcanoJob"})


def theirs(holder, field="annotations"):
    """The labels or annotations that aren't closeranks' own, nor the sample's."""
    found = holder.get("metadata", {}).get(field, {})
    return {k: v for k, v in found.items() if not k.startswith("closeranks.dev/") and k != "app"}


def schedulers(outcome):
    return {each["spec"].get("schedulerName") for each in outcome.templates.values()}


def pod_group(backend, obj):
    return BACKENDS[backend].pod_group(Kinds().read(obj))


def only_translated(outcome):
    affinities = [each.get("spec", {}).get("affinity") for each in outcome.templates.values()]
    return not any(affinities) and outcome.gang_spec is None and outcome.note("domain") is None


def picked_and_gated(outcome):
    found = outcome.required, outcome.soft_pins, outcome.gang_spec["key"]
    return (
        found == ([LAYER_3], [{LAYER_3: "a"}], LAYER_3) and "independent" not in outcome.gang_spec
    )


@pytest.mark.parametrize(("backend", "kind"), [(b, k) for b in REFUSED for k in sorted(REFUSED[b])])
def test_a_combination_that_cannot_work_warns_and_uses_the_gate(backend, kind):
    outcome = site(backend).admit(SAMPLES[kind]())
    assert outcome.warned == ["backend"]
    assert "The closeranks gate is used instead." in outcome.text
    assert (outcome.required, outcome.gang_spec["key"]) == ([LAYER_3], LAYER_3)
    assert theirs(outcome.template) == theirs(outcome.object, "labels") == {}
    assert pod_group(backend, outcome.object) is None


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        (edited(deployment(), "metadata.labels", QUEUED), "each pod of a Deployment on its own"),
        (job_set(schedulerName="volcano"), "only its operator"),
        (
            edited(
                job(schedulerName="volcano"),
                "spec.template.metadata.annotations",
                {"scheduling.k8s.io/group-name": "g"},
            ),
            "a PodGroup of its own",
        ),
        (
            edited(
                stateful_set(schedulerName="kai-scheduler"),
                "spec.template.metadata.annotations",
                {"pod-group-name": "g"},
            ),
            "a PodGroup of its own",
        ),
        (job("run-", schedulerName="scheduler-plugins-scheduler"), "generateName"),
    ],
)
def test_what_names_a_backend_that_cannot_take_it_is_left_alone_and_told_why(sent, why):
    outcome = Site(NODES).admit(sent)
    assert (outcome.changed, outcome.warned) == (False, ["backend"])
    assert why in outcome.text


@pytest.mark.parametrize(
    ("sent", "title"),
    [
        (edited(job(), "metadata.labels", QUEUED), "Kueue"),
        (job(schedulerName="volcano"), "Volcano"),
        (volcano_job(), "Volcano"),
        (edited(ray_cluster(), "metadata.labels", {"ray.io/scheduler-name": "volcano"}), "Volcano"),
        (edited(ray_cluster(), "metadata.labels", {"volcano.sh/queue-name": "q"}), "Volcano"),
        (job(schedulerName="kai-scheduler"), "KAI"),
        (job(schedulerName="scheduler-plugins-scheduler"), "coscheduling"),
        (job(schedulerName="yunikorn"), "YuniKorn"),
    ],
)
def test_the_backend_that_a_workload_names_is_followed(sent, title):
    assert f"through {title}" in Site(NODES).admit(sent).text
    other = site("kueue" if title == "KAI" else "kai").admit(sent)
    assert f"It names {title}, which is used in place of" in other.text


def test_of_two_named_backends_the_one_with_a_level_places():
    sent = job(schedulerName="volcano")
    sent = edited(
        sent, "spec.template.metadata.annotations", {KUEUE + "podset-required-topology": LAYER_2}
    )
    assert MODE not in theirs(Site(NODES).admit(sent).template)


def test_the_gate_can_be_asked_for_beside_a_queue():
    outcome = site("gate").admit(edited(job(), "metadata.labels", QUEUED))
    assert (outcome.gang_spec["key"], theirs(outcome.template)) == (LAYER_3, {})


@pytest.mark.parametrize("backend", ["volcano", "kai", "coscheduling", "yunikorn"])
def test_another_scheduler_is_never_replaced(backend):
    outcome = site(backend).admit(job(schedulerName="mine"))
    assert (schedulers(outcome), outcome.gang_spec["key"]) == ({"mine"}, LAYER_3)
    assert "it names the scheduler 'mine'" in outcome.text


def test_a_policy_can_name_the_scheduler_and_the_servers_default_is_no_choice():
    renamed = Site(NODES, policy(gang={"backend": "coscheduling", "schedulerName": "gangs"}))
    assert schedulers(renamed.admit(job(schedulerName="default-scheduler"))) == {"gangs"}


@pytest.mark.parametrize("backend", ["volcano", "kai", "coscheduling"])
class TestASchedulerThatWaitsForEveryPod:
    def test_gets_a_stateful_set_made_parallel_for_good(self, backend):
        original = stateful_set(spec={"podManagementPolicy": "OrderedReady"})
        stored = site(backend).store(original)
        assert stored["spec"]["podManagementPolicy"] == "Parallel"
        assert site(backend).store(original, stored) == stored
        skipping = edited(original, "metadata.annotations", {"closeranks.dev/skip": "true"})
        assert site(backend).store(skipping, stored)["spec"]["podManagementPolicy"] == "Parallel"

    def test_is_not_given_a_running_stateful_set_that_is_ordered(self, backend):
        old = stateful_set(spec={"podManagementPolicy": "OrderedReady"})
        outcome = site(backend).admit(
            edited(old, "spec.template.spec.containers.0.image", "2"), old
        )
        assert (outcome.object["spec"]["podManagementPolicy"], schedulers(outcome)) == (
            "OrderedReady",
            {None},
        )

    def test_comes_with_a_warning_about_rolling_updates(self, backend):
        assert "Use strategy Recreate" in site(backend).admit(deployment()).text
        assert "Recreate" not in site(backend).admit(deployment(spec=RECREATE)).text


@pytest.mark.parametrize(
    ("backend", "sent"),
    [
        ("kueue", pytorch_job(settings=IN_TWOS)),
        ("volcano", job(settings=IN_TWOS)),
        ("volcano", ray_cluster(settings=IN_TWOS)),
        ("kai", job(settings=IN_TWOS)),
    ],
)
def test_partitions_that_a_backend_cannot_keep_are_reported(backend, sent):
    assert "The partitions are not kept" in site(backend).admit(sent).text


@pytest.mark.parametrize("backend", ["coscheduling", "yunikorn"])
def test_the_gate_keeps_the_partitions_of_a_backend_with_no_topology_and_releases_all(backend):
    outcome = site(backend).admit(job(settings=IN_TWOS | {"min-partitions": 1}))
    assert outcome.gang_spec["partitionSize"] == 2 and "minPartitions" not in outcome.gang_spec
    assert outcome.warned == ["ignored-setting"]


@pytest.mark.parametrize("backend", ["kueue", "kai"])
@pytest.mark.parametrize("nodes", [None, []], ids=["offline", "no labelled node"])
def test_a_guessed_level_is_not_given_to_a_backend_that_would_wait_for_it(backend, nodes):
    outcome = site(backend, nodes).admit(job())
    assert "topology.k8s.aws" not in json.dumps(outcome.object)
    assert outcome.warned == ["weakened-affinity"]
    assert "is given no level" in outcome.text
    assert "will hold it" not in outcome.text


class TestKueue:
    @pytest.mark.parametrize("kind", kinds_of("kueue"))
    def test_gets_the_queue_on_the_object_and_the_level_on_the_template(self, kind):
        outcome = site("kueue").admit(SAMPLES[kind]())
        assert QUEUED.items() <= theirs(outcome.object, "labels").items()
        assert theirs(outcome.template)[KUEUE + "podset-required-topology"] == LAYER_3
        assert only_translated(outcome)
        assert pod_group("kueue", outcome.object) is None
        spec = outcome.object["spec"]
        suspends = kind not in ("StatefulSet", "LeaderWorkerSet", "Pod", "RayService")
        assert spec.get("runPolicy", spec).get("suspend", False) is suspends

    def test_is_left_to_resume_the_job(self):
        stored = site("kueue").store(job())
        assert not site("kueue").admit(edited(stored, "spec.suspend", False), stored).changed

    def test_is_not_bypassed_by_a_replace_while_the_job_waits(self):
        stored = site("kueue").store(job())
        assert site("kueue").store(job(spec={"suspend": False}), stored) == stored

    def test_leaves_no_job_suspended_that_opts_out(self):
        rendered = site("kueue").store(job())
        skipping = edited(rendered, ("metadata", "annotations", "closeranks.dev/skip"), "true")
        assert site("kueue").store(skipping) == job(settings={"skip": "true"})

    @pytest.mark.parametrize("colocate", [{"strength": "preferred"}, {"widenTo": "layer-2"}])
    def test_gets_a_preference_where_the_gang_may_widen(self, colocate):
        outcome = site("kueue", colocate=colocate).admit(job())
        assert theirs(outcome.template) == {KUEUE + "podset-preferred-topology": LAYER_3}
        assert ("no widenTo" in outcome.text) is ("widenTo" in colocate)

    def test_gets_partitions_as_slices(self):
        assert theirs(site("kueue").admit(job(settings=IN_TWOS)).template) == {
            KUEUE + "podset-required-topology": LAYER_2,
            KUEUE + "podset-slice-required-topology": LAYER_3,
            KUEUE + "podset-slice-size": "2",
        }

    @pytest.mark.parametrize("build", [pytorch_job, leader_worker_set])
    def test_joins_one_leader_to_its_workers(self, build):
        leader, workers = map(theirs, site("kueue").admit(build()).templates.values())
        assert leader == workers and KUEUE + "podset-group-name" in leader

    def test_cannot_join_two_larger_roles(self):
        sent = job_set(spec={"replicatedJobs": [replicated_job("a", 2), replicated_job("b", 2)]})
        assert "each role in a domain of its own" in site("kueue").admit(sent).text

    def test_gets_its_own_keys_for_a_group_of_pods(self):
        outcome = site("kueue").admit(grouped_pod())
        assert theirs(outcome.object, "labels")[KUEUE + "pod-group-name"] == "pod-train"
        assert theirs(outcome.object)[KUEUE + "pod-group-total-count"] == "4"

    def test_is_not_given_what_it_would_refuse(self):
        lasting = site("kueue").admit(ray_job(spec={"shutdownAfterJobFinishes": False}))
        assert "without shutdownAfterJobFinishes" in lasting.text
        old = stateful_set()
        running = site("kueue").admit(
            edited(old, "spec.template.spec.containers.0.image", "2"), old
        )
        assert theirs(lasting.object, "labels") == theirs(running.object, "labels") == {}

    def test_with_a_level_already_overrules_our_settings_aloud(self):
        own = {KUEUE + "podset-required-topology": LAYER_3}
        sent = edited(job(settings=IN_TWOS), "spec.template.metadata.annotations", own)
        outcome = site("kueue").admit(sent)
        assert (theirs(outcome.template), outcome.warned) == (own, ["ignored-setting"] * 2)


class TestVolcano:
    @pytest.mark.parametrize("build", [job, deployment, stateful_set])
    def test_gets_the_size_on_the_object_and_the_tier_on_the_template(self, build):
        outcome = site("volcano").admit(build())
        assert theirs(outcome.object) == {MIN_MEMBER: "4"}
        queue = {"scheduling.volcano.sh/queue-name": "q"}
        assert theirs(outcome.template) == {MODE: "hard", TIER: "1"} | queue
        assert schedulers(outcome) == {"volcano"} and only_translated(outcome)
        assert pod_group("volcano", outcome.object) is None

    def test_counts_tiers_up_from_the_nodes_own_bottom(self):
        deep = [edited(each, ("metadata", "labels", LAYER_4), "rack") for each in NODES]
        sent = job(settings={"level": "layer-2"})
        assert theirs(site("volcano").admit(sent).template)[TIER] == "2"
        assert theirs(site("volcano", deep).admit(sent).template)[TIER] == "3"

    def test_is_soft_for_a_preference(self):
        notes = theirs(site("volcano", colocate={"strength": "preferred"}).admit(job()).template)
        assert notes[MODE] == "soft" and TIER not in notes

    def test_has_the_size_follow_the_replicas(self):
        stored = site("volcano").store(deployment())
        for replicas in (6, 2):
            stored = site("volcano").store(edited(stored, "spec.replicas", replicas), stored)
            assert theirs(stored) == {MIN_MEMBER: str(replicas)}

    @pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayService"])
    def test_gets_labels_on_a_ray_object(self, kind):
        outcome = site("volcano").admit(SAMPLES[kind]())
        wanted = {MODE: "hard", f"{TIER}-allowed": "1", "volcano.sh/queue-name": "q"}
        assert theirs(outcome.object, "labels") == wanted
        assert only_translated(outcome) and "--batch-scheduler" in outcome.text

    @pytest.mark.parametrize("build", [pytorch_job, mpi_job])
    def test_gets_no_level_from_kubeflow_so_we_pick_the_domain(self, build):
        outcome = site("volcano").admit(build())
        assert outcome.object["spec"]["runPolicy"] == {"schedulingPolicy": {"queue": "q"}}
        assert schedulers(outcome) == {"volcano"} and picked_and_gated(outcome)

    def test_gets_fields_on_its_own_job(self):
        sent = volcano_job(
            settings=IN_TWOS | {"min-partitions": 1}, spec={"queue": "default", "minAvailable": 4}
        )
        outcome = site("volcano").admit(sent)
        spec = outcome.object["spec"]
        assert spec["networkTopology"] == {"mode": "hard", "highestTierAllowed": 2}
        assert spec["tasks"][0]["partitionPolicy"] == {
            "totalPartitions": 2,
            "partitionSize": 2,
            "minPartitions": 1,
            "networkTopology": {"mode": "hard", "highestTierAllowed": 1},
        }
        assert (spec["queue"], spec["minAvailable"], spec["tasks"][0]["minAvailable"]) == (
            "q",
            2,
            2,
        )
        assert only_translated(outcome)

    def test_needs_every_partition_unless_the_task_has_a_minimum_of_its_own(self):
        def least(sent):
            return site("volcano").store(sent)["spec"]["tasks"][0]["partitionPolicy"][
                "minPartitions"
            ]

        sent = volcano_job(settings=IN_TWOS)
        assert (least(sent), least(edited(sent, "spec.tasks.0.minAvailable", 3))) == (2, 0)

    def test_keeps_the_topology_that_its_own_job_states(self):
        own = {"mode": "hard", "highestTierName": "spine"}
        outcome = Site(NODES).admit(volcano_job(spec={"networkTopology": own}))
        assert (outcome.object["spec"]["networkTopology"], outcome.warned) == (own, [])


class TestKai:
    @pytest.mark.parametrize("kind", kinds_of("kai"))
    def test_gets_the_queue_and_the_level_on_the_object(self, kind):
        outcome = site("kai").admit(SAMPLES[kind]())
        assert theirs(outcome.object, "labels") == {KAI + "queue": "q"}
        wanted = {KAI + "topology": "net", KAI + "topology-required-placement": LAYER_3}
        size = {KAI + "batch-min-member": "4"} if kind == "Job" else {}
        assert theirs(outcome.object) == wanted | size
        assert schedulers(outcome) == {"kai-scheduler"} and only_translated(outcome)
        assert bool(pod_group("kai", outcome.object)) is (kind in ("Deployment", "StatefulSet"))

    def test_gets_a_job_sets_size_on_each_job(self):
        jobs = site("kai").admit(job_set()).object["spec"]["replicatedJobs"]
        assert [theirs(each["template"]) for each in jobs] == [{}, {KAI + "batch-min-member": "4"}]

    @pytest.mark.parametrize("build", [deployment, stateful_set])
    def test_needs_our_pod_group_for_replicas(self, build):
        outcome = site("kai", colocate={"widenTo": "layer-2"}).admit(build())
        name = outcome.template["metadata"]["labels"][GANG]
        assert theirs(outcome.template) == {KAI + "skip-podgrouper": "true", "pod-group-name": name}
        levels = {"requiredTopologyLevel": LAYER_2, "preferredTopologyLevel": LAYER_3}
        spec = {"minMember": 4, "queue": "q", "topologyConstraint": {"topology": "net", **levels}}
        spec["priorityClassName"] = "inference" if build is deployment else "train"
        assert pod_group("kai", outcome.object) == ("scheduling.run.ai/v2alpha2", spec)

    def test_has_the_priority_and_preemptibility_of_the_workload_in_our_pod_group(self):
        sent = deployment(priorityClassName="protected")
        spec = pod_group("kai", site("kai").store(sent))[1]
        assert spec["priorityClassName"] == "protected" and "preemptibility" not in spec
        labels = {"priorityClassName": "build", KAI + "preemptibility": "non-preemptible"}
        spec = pod_group("kai", site("kai").store(edited(sent, "metadata.labels", labels)))[1]
        assert (spec["priorityClassName"], spec["preemptibility"]) == ("build", "non-preemptible")

    def test_needs_our_pod_group_for_a_cron_jobs_job(self):
        stored = site("kai").store(owned(job(), "batch/v1", "CronJob"))
        assert pod_group("kai", stored)[1]["minMember"] == 4
        assert KAI + "batch-min-member" not in theirs(stored)

    def test_is_not_left_waiting_for_jobs_that_follow_others(self):
        sent = job_set()
        sent["spec"]["replicatedJobs"][1]["dependsOn"] = [{"name": "driver", "status": "Complete"}]
        outcome = site("kai").admit(sent)
        assert "some depend on others" in outcome.text
        assert outcome.gang_spec and schedulers(outcome) == {None}

    def test_gets_no_segments_that_would_leave_out_a_master(self):
        outcome = site("kai").admit(pytorch_job(settings=IN_TWOS))
        assert theirs(outcome.template) == {} and "leave out the Master" in outcome.text

    def test_gets_partitions_as_segments_of_the_workers(self):
        leader, workers = site("kai").admit(leader_worker_set(settings=IN_TWOS)).templates.values()
        segments = {KAI + "segment-size": "2", KAI + "segment-topology-required-placement": LAYER_3}
        assert (theirs(leader), theirs(workers)) == ({}, segments)

    def test_without_a_topology_name_is_said_to_ignore_the_level(self):
        assert "KAI ignores the level" in Site(NODES).admit(job(schedulerName="kai-scheduler")).text


class TestCoscheduling:
    LABEL = "scheduling.x-k8s.io/pod-group"

    @pytest.mark.parametrize("kind", kinds_of("coscheduling"))
    def test_gets_a_label_for_our_pod_group_and_we_pick_the_domain(self, kind):
        outcome = site("coscheduling").admit(SAMPLES[kind]())
        assert theirs(outcome.template, "labels") == {self.LABEL: f"{kind.lower()}-train"}
        assert schedulers(outcome) == {"scheduler-plugins-scheduler"} and picked_and_gated(outcome)
        wanted = ("scheduling.x-k8s.io/v1alpha1", {"minMember": 4})
        assert pod_group("coscheduling", outcome.object) == wanted

    def test_has_the_pod_group_follow_the_replicas(self):
        scaled = edited(site("coscheduling").store(deployment()), "spec.replicas", 6)
        assert pod_group("coscheduling", scaled)[1] == {"minMember": 6}

    def test_keeps_a_pod_group_of_the_users(self):
        outcome = Site(NODES).admit(job(labels={self.LABEL: "mine"}))
        assert theirs(outcome.template, "labels") == {self.LABEL: "mine"}
        assert picked_and_gated(outcome) and pod_group("coscheduling", outcome.object) is None

    def test_is_not_left_waiting_for_pods_that_come_in_stages(self):
        stages = [replicated_job("a", 2), replicated_job("b", 2)]
        in_order = {"startupPolicy": {"startupPolicyOrder": "InOrder"}}
        outcome = site("coscheduling").admit(job_set(spec=in_order | {"replicatedJobs": stages}))
        assert "created in stages" in outcome.text and outcome.gang_spec
        assert picked_and_gated(site("coscheduling").admit(job_set(spec=in_order)))


class TestYuniKorn:
    @pytest.mark.parametrize("kind", kinds_of("yunikorn"))
    def test_gets_an_application_and_a_queue_and_no_placeholders(self, kind):
        outcome = site("yunikorn").admit(SAMPLES[kind]())
        application = f"team.{outcome.template['metadata']['labels'][GANG]}"
        named = {YUNIKORN + "app-id": application, YUNIKORN + "queue": "q"}
        assert (theirs(outcome.template, "labels"), theirs(outcome.template)) == (named, {})
        assert schedulers(outcome) == {"yunikorn"} and picked_and_gated(outcome)

    def test_keeps_the_application_and_the_queue_that_the_workload_names(self):
        own = {"applicationId": "mine", "queue": "root.mine"}
        assert theirs(site("yunikorn").admit(job(labels=own)).template, "labels") == own

    @pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayService"])
    def test_named_by_kuberays_labels_gets_no_placeholders_either(self, kind):
        labels = {"ray.io/gang-scheduling-enabled": "true", YUNIKORN + "app-id": "mine"}
        outcome = Site(NODES).admit(edited(SAMPLES[kind](), "metadata.labels", labels))
        assert theirs(outcome.object) == {YUNIKORN + "task-groups": "[]"}
        assert picked_and_gated(outcome) and schedulers(outcome) == {None}

    def test_never_joins_two_namespaces_in_one_application(self):
        copied = site("yunikorn").admit(site("yunikorn").store(job()), namespace="other")
        assert theirs(copied.template, "labels")[YUNIKORN + "app-id"] == "other.job-train"
