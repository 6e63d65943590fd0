"""Where a gang's time limit and minimum run time come from."""

import pytest

from tests.admission.site import Site, edited, with_setting
from tests.admission.stored import NODES, now, stored
from tests.builders import deployment, job, policy, stateful_set
from tests.workloads.samples import SAMPLES

HOUR = 3600
DEFAULT = policy(gang={"timeLimit": "4h"})
KUEUE_LIMIT = ("metadata", "labels", "kueue.x-k8s.io/max-exec-time-seconds")
IN_THE_TEMPLATE = ("spec", "template", "metadata", "annotations", "closeranks.dev/time-limit")


def limit(workload, *policies):
    return now(stored(workload, *policies), *policies).time_limit


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90m", 5400), ("2h30m", 9000), ("1d", 86400), ("1.5h", 5400), (" 2h 30 m\n", 9000)],
)
def test_a_limit_is_read_as_people_type_it(text, seconds):
    assert limit(job(settings={"time-limit": text})) == seconds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("90", "90 has no unit"),
        ("2h30", "30 has no unit"),
        ("02:30:00", "a clock time"),
        ("1-00:00:00", "a clock time"),
        ("2 hours", "'hours' is none of the units"),
        ("1M", "'M' is none of the units"),
        ("-1h", "negative"),
        ("0", "under a second"),
        ("0m", "under a second"),
        ("", "empty"),
        ("1 30m", "not made of numbers with units"),
        ("1h" * 50_000, "over 64 characters"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_limit_is_denied_with_its_cause(text, cause):
    outcome = Site(NODES).admit(job(settings={"time-limit": text}))
    assert outcome.denied == ["invalid-annotation"]
    assert cause in outcome.text
    assert len(outcome.text) < 300


def test_a_bad_limit_in_a_template_is_warned_of():
    outcome = Site(NODES).admit(edited(job(), IN_THE_TEMPLATE, "90"))
    assert outcome.warned == ["invalid-annotation"]


@pytest.mark.parametrize(
    ("workload", "seconds"),
    [
        (job(), 4 * HOUR),
        (job(settings={"time-limit": "9h"}), 9 * HOUR),
        (edited(job(), IN_THE_TEMPLATE, "9h"), 9 * HOUR),
        (job(spec={"activeDeadlineSeconds": 9 * HOUR}), 9 * HOUR),
        (job(activeDeadlineSeconds=70), 70),
        (edited(job(), KUEUE_LIMIT, "80"), 80),
        (edited(job(), KUEUE_LIMIT, "soon"), 4 * HOUR),
        (job(settings={"time-limit": "1m"}, spec={"activeDeadlineSeconds": 90}), 60),
        (job(settings={"time-limit": "2m"}, spec={"activeDeadlineSeconds": 90}), 90),
        (edited(SAMPLES["PyTorchJob"](), "spec.runPolicy.activeDeadlineSeconds", 50), 50),
        (stateful_set(), 0),
        (stateful_set(settings={"time-limit": "1h"}), HOUR),
        (stateful_set(), 0),
        (SAMPLES["LeaderWorkerSet"](), 0),
        (SAMPLES["RayCluster"](), 0),
        (SAMPLES["RayJob"](), 4 * HOUR),
        (SAMPLES["JobSet"](), 4 * HOUR),
        (edited(SAMPLES["Pod"](), "spec.restartPolicy", "Always"), 0),
        (edited(SAMPLES["Pod"](), "spec.restartPolicy", "Never"), 4 * HOUR),
    ],
)
def test_the_least_stated_limit_counts_and_else_the_default(workload, seconds):
    assert limit(workload, DEFAULT) == seconds


def test_one_roles_deadline_does_not_end_the_others():
    workload = SAMPLES["PyTorchJob"]()
    path = "spec.pytorchReplicaSpecs.{}.template.spec.activeDeadlineSeconds"
    workload = edited(workload, path.format("Master"), 50)
    assert limit(workload) == 0
    assert limit(edited(workload, path.format("Worker"), 70)) == 70


@pytest.mark.parametrize("build", [job, stateful_set])
def test_an_edit_takes_effect_and_rolls_nothing(build):
    site = Site(NODES)
    old = site.store(build(settings={"time-limit": "1h"}))
    outcome = site.fill("a-00").admit(with_setting(old, "time-limit", "2h"), old)
    assert outcome.template == old["spec"]["template"]
    assert not outcome.warned
    assert now(outcome.object).time_limit == 2 * HOUR


def test_a_new_policy_reaches_a_stored_gang():
    spec = now(stored(job()), policy(gang={"timeLimit": "4h", "minRuntime": "10m"}))
    assert (spec.time_limit, spec.min_runtime) == (4 * HOUR, 600)


def test_a_policy_about_time_alone_makes_no_gang_strict():
    assert now(stored(deployment(), DEFAULT), DEFAULT) is None
    strict = policy(gang={"timeLimit": "4h", "backend": "gate"})
    assert now(stored(deployment(), strict), strict)
