"""What is a gang, and what the default policy does in each situation."""

import pytest

from tests.admission.site import (
    GANG,
    HOSTNAME,
    JOB_SPEC,
    ON_P5,
    REQUIRED,
    Site,
    apart,
    edited,
    one_of,
    pod_term,
    spread,
    together,
)
from tests.builders import (
    INSTANCE_TYPE,
    LAYER_1,
    LAYER_2,
    LAYER_3,
    LAYER_4,
    ZONE,
    deployment,
    job,
    leaves,
    node,
    pod,
    policy,
)
from tests.workloads.samples import job_set, leader_worker_set, mpi_job, ray_cluster

BY_DEFAULT = JOB_SPEC | {"levelIsDefault": True}
APP = {"app": "train"}
CLAIM = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
RESOURCES = "spec.template.spec.containers.0.resources"


@pytest.fixture
def site():
    return Site(leaves({"small": 2, "middle": 4, "large": 6}))


GANGS = {
    "GPUs as limits": job(),
    "GPUs as requests": edited(job(), RESOURCES, {"requests": {"nvidia.com/gpu": 8}}),
    "fabric alone": edited(job(), RESOURCES, {"limits": {"vpc.amazonaws.com/efa": "4"}}),
    "Neuron": edited(job(), RESOURCES, {"limits": {"aws.amazon.com/neuron": "16"}}),
    "a resource claim": job(gpus=0, resourceClaims=CLAIM),
    "a family with topology": job(gpus=0, nodeSelector={INSTANCE_TYPE: "hpc7g.16xlarge"}),
    "a network key in a selector": job(gpus=0, nodeSelector={LAYER_2: "spine-1"}),
    "a network key in podAffinity": deployment(gpus=0, affinity=together(LAYER_3)),
    "a level on CPU pods": job(gpus=0, settings={"level": "bottom"}),
    "a level on a work queue": job(settings={"level": "bottom"}, spec={"completions": 99}),
    "a level on serving": deployment(settings={"level": "bottom", "role": "serving"}),
    "one pod to a host": deployment(affinity=apart(HOSTNAME)),
    "generateName": job("train-"),
}
NO_GANGS = {
    "a single pod": job(pods=1),
    "one completion": job(spec={"completions": 1}),
    "CPU pods": deployment(gpus=0),
    "zero GPUs": edited(job(), RESOURCES, {"limits": {"nvidia.com/gpu": "0"}}),
    "a work queue": job(spec={"completions": 99}),
    "a zone spread": deployment(topologySpreadConstraints=spread(ZONE)),
    "a zone spread by the Job's own label": job(
        topologySpreadConstraints=spread(ZONE, **{"job-name": "train"})
    ),
    "zone anti-affinity": deployment(affinity=apart(ZONE)),
    "skip": job(settings={"skip": "true"}),
    "a bare Pod": pod("train"),
    "another kind": {"apiVersion": "example.com/v1", "kind": "Job", "metadata": {}},
}


@pytest.mark.parametrize("case", GANGS)
def test_these_are_gangs(case):
    assert Site().admit(GANGS[case]).note("gang-size") == "4"


@pytest.mark.parametrize("case", NO_GANGS)
def test_these_are_left_alone_in_silence(site, case):
    outcome = site.admit(NO_GANGS[case])
    assert outcome.object is NO_GANGS[case]
    assert outcome.text == ""


@pytest.mark.parametrize(
    ("pods", "domain"), [(2, "small"), (3, "middle"), (4, "middle"), (5, "large")]
)
def test_a_gang_gets_the_tightest_domain_with_room(site, pods, domain):
    outcome = site.admit(job(pods=pods))
    assert (outcome.required, outcome.preferred) == ([LAYER_3], [])
    assert (outcome.soft_pins, outcome.hard_pins) == ([{LAYER_3: domain}], [])
    notes = [outcome.note(name) for name in ("gang-size", "topology-key", "domain", "policy")]
    assert notes == [str(pods), LAYER_3, domain, "default"]
    assert outcome.template["metadata"]["labels"] == {GANG: "job-train"}
    assert outcome.gang_spec == BY_DEFAULT
    assert "schedulingGates" not in outcome.template["spec"]
    assert outcome.warned == []
    assert outcome.decision.audit["domain"] == domain


def test_room_is_what_is_free_now(site):
    assert site.fill("middle-00").admit(job()).note("domain") == "large"


def test_part_node_pods_are_counted_whole(site):
    assert site.admit(job(pods=4, gpus=3)).note("domain") == "small"
    assert site.admit(job(pods=5, gpus=3)).note("domain") == "middle"


@pytest.mark.parametrize("label", [{"app": "train"}, {"batch.kubernetes.io/job-name": "train"}])
def test_its_own_anti_affinity_takes_a_node_for_each_pod(site, label):
    outcome = site.admit(job(gpus=1, labels=APP, affinity=apart(HOSTNAME, **label)))
    assert outcome.note("domain") == "middle"


def test_with_no_room_now_it_keeps_the_affinity_and_says_what_it_waits_for(site):
    outcome = site.fill("large-00", "large-01").admit(job(pods=5))
    assert (outcome.required, outcome.soft_pins, outcome.note("domain")) == ([LAYER_3], [], None)
    assert outcome.gang_spec["key"] == LAYER_3
    assert outcome.warned == ["no-room"]
    assert "needs 5 x p5.48xlarge in one layer-3 domain; the emptiest has 4 free" in outcome.text


@pytest.mark.parametrize(("pods", "key", "domain"), [(8, LAYER_2, "spine-1"), (9, LAYER_1, "core")])
def test_a_gang_larger_than_every_leaf_gets_the_narrowest_level_that_holds_it(pods, key, domain):
    site = Site(leaves({"a": 4, "b": 4}) + leaves({"c": 4}, spine="spine-2"))
    outcome = site.admit(job(pods=pods))
    assert (outcome.required, outcome.soft_pins) == ([key], [{key: domain}])
    assert outcome.warned == ["wider-level"]
    assert "the largest has 4" in outcome.text


@pytest.mark.parametrize(
    "nodes",
    [
        [],
        [node("bare")],
        leaves({"a": 1}),
        leaves({"a": 8}, instance_type="p4d.24xlarge"),
    ],
    ids=["no nodes", "no labels", "too few", "none eligible"],
)
def test_where_nothing_can_hold_it_the_affinity_is_preferred_and_there_is_no_gate(nodes):
    outcome = Site(nodes).admit(job(nodeSelector=ON_P5))
    assert (outcome.required, outcome.preferred) == ([], [LAYER_3])
    assert (outcome.soft_pins, outcome.hard_pins, outcome.gang_spec) == ([], [], None)
    assert outcome.warned == ["weakened-affinity"]


def test_offline_a_known_family_gets_required_affinity_and_no_domain():
    outcome = Site().admit(job(nodeSelector=ON_P5))
    assert (outcome.required, outcome.soft_pins, outcome.note("domain")) == ([LAYER_3], [], None)
    assert outcome.warned == []


@pytest.mark.parametrize(
    ("selector", "key"),
    [
        ({}, LAYER_3),
        ({INSTANCE_TYPE: "p9.48xlarge"}, LAYER_3),
        ({"nvidia.com/gpu.product": "H100"}, LAYER_3),
        ({"topology.k8s.aws/zone-id": "usw2-az1"}, LAYER_3),
        ({"cloud.google.com/gke-nodepool": "a3"}, "cloud.google.com/gce-topology-subblock"),
    ],
)
def test_offline_an_unknown_family_gets_preferred_affinity_and_a_warning(selector, key):
    outcome = Site().admit(job(nodeSelector=selector))
    assert (outcome.required, outcome.preferred) == ([], [key])
    assert outcome.warned == ["weakened-affinity"]


def test_offline_one_role_does_not_vouch_for_the_family_of_another():
    path = "spec.leaderWorkerTemplate.leaderTemplate.spec.nodeSelector"
    assert Site().admit(edited(leader_worker_set(), path, ON_P5)).required == []


@pytest.mark.parametrize("nodes", [None, [node("m", gpus=0, instance_type="m5.large")]])
def test_a_family_without_topology_gets_nothing_and_a_warning_if_it_asked(nodes):
    on_m5 = {"gpus": 0, "nodeSelector": {INSTANCE_TYPE: "m5.large"}}
    asked = Site(nodes).admit(job(settings={"level": "bottom"}, **on_m5))
    assert (asked.changed, asked.warned) == (False, ["no-topology"])
    silent = Site(nodes).admit(job(nodeSelector={INSTANCE_TYPE: "g5.48xlarge"}))
    assert (silent.changed, silent.warned) == (False, [])


def test_a_stale_index_gives_no_domain_and_no_denial():
    site = Site(leaves({"a": 4}), policy(domain={"whenFull": "deny"})).fill("a-00")
    site.fleet.stale = True
    outcome = site.admit(job())
    assert (outcome.required, outcome.soft_pins, outcome.gang_spec) == ([LAYER_3], [], BY_DEFAULT)
    assert (outcome.warned, outcome.denied) == (["not-counted"], [])


def test_resource_claims_give_no_domain_and_no_gate(site):
    outcome = site.admit(job(resourceClaims=CLAIM))
    assert (outcome.preferred, outcome.soft_pins, outcome.gang_spec) == ([LAYER_3], [], None)
    assert outcome.warned == ["not-counted"]


class TestItsOwnPodAffinity:
    def test_sets_the_level_and_no_second_term_is_added(self, site):
        outcome = site.admit(deployment(pods=8, affinity=together(LAYER_2)))
        assert outcome.affinity("podAffinity", REQUIRED) == [pod_term(LAYER_2)]
        assert (outcome.preferred, outcome.soft_pins) == ([], [{LAYER_2: "spine-1"}])
        assert outcome.warned == []

    def test_sets_the_strength(self, site):
        outcome = site.admit(deployment(affinity=together(LAYER_3, required=False)))
        assert (outcome.required, outcome.preferred) == ([], [LAYER_3])
        assert outcome.gang_spec["widenTo"] == ""

    @pytest.mark.parametrize(
        ("build", "label", "value"),
        [
            (job, "job-name", "train"),
            (job, "batch.kubernetes.io/job-name", "train"),
            (mpi_job, "training.kubeflow.org/job-name", "train"),
            (mpi_job, "training.kubeflow.org/job-role", "worker"),
            (job_set, "jobset.sigs.k8s.io/jobset-name", "train"),
            (ray_cluster, "ray.io/cluster", "train"),
        ],
    )
    def test_may_select_by_a_label_that_the_controller_adds(self, site, build, label, value):
        outcome = site.admit(build(affinity=together(LAYER_3, **{label: value})))
        assert (outcome.required, outcome.preferred, outcome.warned) == ([LAYER_3], [], [])
        assert outcome.note("domain") == "middle"

    def test_for_other_pods_is_not_fought_with_a_domain(self, site):
        outcome = site.admit(job(affinity=together(LAYER_3, **{"job-name": "earlier"})))
        assert (outcome.required, outcome.preferred, outcome.soft_pins) == ([LAYER_3], [], [])
        assert (outcome.gang_spec, outcome.warned) == (None, ["not-counted"])

    def test_for_other_pods_on_another_key_makes_ours_a_preference(self, site):
        outcome = site.admit(job(affinity=together(ZONE, app="cache")))
        assert (outcome.required, outcome.preferred) == ([ZONE], [LAYER_3])
        assert (outcome.gang_spec, outcome.warned) == (None, ["weakened-affinity"])

    def test_counts_by_its_narrowest_required_term(self, site):
        both = {"podAffinity": {REQUIRED: [pod_term(LAYER_2), pod_term(LAYER_3)]}}
        assert site.admit(deployment(affinity=both)).gang_spec["key"] == LAYER_3

    @pytest.mark.parametrize("nodes", [None, leaves({"a": 4})], ids=["offline", "live"])
    def test_on_layer_4_is_corrected_for_a_three_layer_family(self, nodes):
        both = {"podAffinity": {REQUIRED: [pod_term(LAYER_2), pod_term(LAYER_4)]}}
        outcome = Site(nodes).admit(deployment(nodeSelector=ON_P5, affinity=both))
        assert (outcome.required, outcome.warned) == ([LAYER_2, LAYER_3], ["corrected-key"])

    def test_is_corrected_under_a_backend_too(self, site):
        outcome = site.admit(job(labels=APP, schedulerName="volcano", affinity=together(LAYER_4)))
        assert outcome.required == [LAYER_3]

    def test_is_no_guess_offline(self):
        outcome = Site().admit(deployment(affinity=together("nvidia.com/gpu.clique")))
        assert outcome.warned == []
        assert "required on nvidia.com/gpu.clique" in outcome.text

    def test_that_can_never_be_met_is_kept_with_a_warning(self, site):
        outcome = site.admit(deployment(pods=7, affinity=together(LAYER_3)))
        assert (outcome.required, outcome.preferred, outcome.gang_spec) == ([LAYER_3], [], None)
        assert "may leave pods Pending" in outcome.text
        assert "required on" in outcome.text

    def test_beats_the_annotation_and_says_so(self, site):
        outcome = site.admit(deployment(affinity=together(LAYER_3), settings={"level": "layer-2"}))
        assert (outcome.required, outcome.warned) == ([LAYER_3], ["ignored-setting"])


@pytest.mark.parametrize("when", ["DoNotSchedule", "ScheduleAnyway"])
@pytest.mark.parametrize("key", [LAYER_1, LAYER_2, LAYER_3, LAYER_4, "nvidia.com/gpu.clique"])
@pytest.mark.parametrize("traits", [{}, {"gpus": 0, "pods": 1}, {"settings": {"skip": "true"}}])
def test_a_spread_on_a_network_key_is_denied_with_the_fix(site, when, key, traits):
    sent = deployment(topologySpreadConstraints=spread(key, when), **traits)
    for outcome in (site.admit(sent), site.validate(sent)):
        assert (outcome.denied, outcome.changed) == (["network-spread"], False)
        assert key in outcome.text
        assert "use podAffinity" in outcome.text


@pytest.mark.parametrize("key", [ZONE, HOSTNAME, "topology.k8s.aws/zone-id"])
def test_zone_and_hostname_spreads_pass(site, key):
    assert site.admit(deployment(topologySpreadConstraints=spread(key))).denied == []


@pytest.mark.parametrize(
    ("level", "key", "domain"),
    [
        ("bottom", LAYER_3, "middle"),
        ("layer-2", LAYER_2, "spine-1"),
        (LAYER_1, LAYER_1, "core"),
        ("zone", ZONE, "zone-a"),
    ],
)
def test_a_level_is_named_by_name_or_key(site, level, key, domain):
    outcome = site.admit(job(settings={"level": level}))
    assert (outcome.required, outcome.soft_pins, outcome.warned) == ([key], [{key: domain}], [])


def test_a_level_against_its_own_zone_spread_is_only_preferred(site):
    sent = deployment(settings={"level": "bottom"}, affinity=apart(ZONE))
    outcome = site.admit(sent)
    assert (outcome.required, outcome.preferred, outcome.gang_spec) == ([], [LAYER_3], None)
    assert "must be apart on zone" in outcome.text


@pytest.mark.parametrize(
    ("name", "value", "rule"),
    [
        ("level", "${LEVEL}", "unknown-level"),
        ("level", "", "unknown-level"),
        ("skip", "yes", "invalid-annotation"),
        ("role", "inference", "invalid-annotation"),
        ("pin", "a b", "invalid-annotation"),
        ("reservation", "mine", "invalid-annotation"),
        ("partition-size", "0", "invalid-annotation"),
        ("group", "solo", "invalid-annotation"),
    ],
)
def test_a_setting_that_means_nothing_is_denied_at_its_field(site, name, value, rule):
    (denial,) = site.admit(job(settings={name: value})).decision.denials
    assert (denial.rule, denial.path[-1]) == (rule, f"closeranks.dev/{name}")


@pytest.mark.parametrize(
    ("name", "advice"), [("priority", "Set priorityClassName"), ("gpus", "use one of level, ")]
)
def test_an_annotation_that_is_like_none_of_ours_gets_no_guess(site, name, advice):
    text = site.admit(job(settings={name: "x"})).text
    assert advice in text and "did you mean" not in text


def test_a_gang_that_may_preempt_is_not_told_for_certain_that_it_will_wait(site):
    site.fill("large-00", "large-01")
    assert "will wait: it" in site.admit(job(pods=5)).text
    assert "unless it can preempt" in site.admit(job(pods=5, priorityClassName="urgent")).text


def test_a_misspelt_or_misplaced_setting_gets_a_warning(site):
    assert "did you mean 'closeranks.dev/level'" in site.admit(job(settings={"levl": "x"})).text
    as_label = site.admit(edited(job(), "metadata.labels", {"closeranks.dev/level": "layer-2"}))
    assert as_label.warned == ["unknown-annotation"]


def test_the_users_own_affinity_is_kept(site):
    own = {"weight": 5, "preference": {"matchExpressions": [one_of("disk", "ssd")]}}
    sent = job(
        affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [own]}}
    )
    assert site.admit(sent).soft_pins == [{"disk": "ssd"}, {LAYER_3: "middle"}]
