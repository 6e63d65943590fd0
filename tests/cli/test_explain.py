import json

import pytest

from tests.admission.site import ON_P5, together
from tests.builders import LAYER_2, deployment, job, leaves, node, pod, policy
from tests.manifests.samples import closeranks
from tests.reference import reference
from tests.workloads.samples import cron_job, leader_worker_set, mpi_job, volcano_job

FLEET = [*leaves({"a": 2, "b": 4, "c": 8, "d": 5}), pod("busy", on="b-00")]


@pytest.fixture
def run(tmp_path):
    def explain(workload, *options, fleet=FLEET, policies=()):
        if fleet is not None:
            listed = {"apiVersion": "v1", "kind": "List", "items": fleet}
            (tmp_path / "nodes.json").write_text(json.dumps(listed))
            options += ("--nodes", tmp_path / "nodes.json")
        for each in policies:
            (tmp_path / "policies").mkdir()
            (tmp_path / "policies" / "site.yaml").write_text(json.dumps(each))
            options += ("--policies", tmp_path / "policies")
        return closeranks("explain", "-f", "-", *options, stdin=json.dumps(workload))

    return explain


@pytest.fixture
def explain(run):
    def account(workload, **options):
        [only] = json.loads(run(workload, "--format=json", **options).stdout)["workloads"]
        return only

    return account


def test_help_lists_it():
    assert "explain" in closeranks("--help").stdout


def test_the_chosen_domain_heads_the_candidates_then_the_tightest_then_the_closest(explain):
    domain = explain(job())["domain"]
    assert (domain["value"], domain["domains"]) == ("d", 4)
    assert [(c["domain"], c["room"], c["roomWhenIdle"]) for c in domain["candidates"]] == [
        ("d", 5, 5),
        ("c", 8, 8),
        ("b", 3, 4),
        ("a", 2, 2),
    ]


@pytest.mark.parametrize(
    ("workload", "level", "strength", "why"),
    [
        (job(), "layer-3", "required", "'default' asks for the level bottom, which is layer-3"),
        (job(settings={"level": "layer-2"}), "layer-2", "required", "Its annotation"),
        (deployment(affinity=together(LAYER_2)), "layer-2", "required", "Its own podAffinity"),
        (job(pods=12), "layer-2", "required", "layer-3 domain; the largest has 8"),
        (job(pods=99), "layer-3", "preferred", "no level can hold the gang"),
        (volcano_job(), "layer-3", "delegated", "asks for the level bottom"),
    ],
)
def test_the_level_comes_with_its_cause(explain, workload, level, strength, why):
    found = explain(workload)["level"]
    assert (found["name"], found["strength"]) == (level, strength)
    assert why in " ".join(found["why"])


@pytest.mark.parametrize(
    ("workload", "value", "why"),
    [
        (job(settings={"pin": "c"}), "c", "Its annotation closeranks.dev/pin pins it to c."),
        (leader_worker_set(spec={"replicas": 2}), "", "Each replica gets its own"),
        (job(pods=99), "", "the first pod to be scheduled decides"),
    ],
)
def test_the_domain_comes_with_its_cause(explain, workload, value, why):
    domain = explain(workload)["domain"]
    assert domain["value"] == value
    assert why in domain["why"][0]


def test_a_gang_that_would_wait_is_told_for_what(explain):
    account = explain(job(pods=8), fleet=[*FLEET, pod("more", on="c-00")])
    assert (account["state"], account["backend"]) == ("admitted", "gate")
    assert [found["message"] for found in account["findings"]] == [
        "The gang will wait: it needs 8 x p5.48xlarge in one layer-3 domain; "
        "the emptiest has 7 free. `closeranks queue` shows its turn."
    ]


def test_without_nodes_the_family_gives_the_level_and_the_gate_is_left_open(explain):
    account = explain(job(nodeSelector=ON_P5), fleet=None)
    assert account["level"]["why"][0].endswith("which is layer-3 on p5.")
    assert account["backend"] is None
    assert "Give --nodes or --cluster" in account["domain"]["why"][0]


@pytest.mark.parametrize(
    ("workload", "options", "why"),
    [
        (job(gpus=0), {}, "Fewer than 2 of its pods ask for an accelerator"),
        (job(pods=1), {}, "It runs 1 pod at a time"),
        (job(spec={"completions": 40}), {}, "It is a work queue"),
        (job(settings={"skip": "true"}), {}, "closeranks.dev/skip"),
        (deployment(settings={"role": "serving"}), {}, "It is a serving workload"),
        (cron_job(), {}, "Each Job that it makes is placed on its own"),
        (job(), {"policies": [policy("new", priority=1, mode="audit")]}, "'new' is in audit mode"),
        (job(), {"fleet": [node("n", instance_type="m5.large")]}, "no network topology"),
    ],
)
def test_a_workload_that_is_left_alone_is_told_why(explain, workload, options, why):
    account = explain(workload, **options)
    assert (account["state"], account["level"]) == ("left-alone", None)
    assert why in account["why"][0]


def test_roles_outside_the_gang_are_named(run):
    assert "Launcher: 1 pod, free to run anywhere\n" in run(mpi_job()).stdout


def test_a_denial_is_explained_and_exits_with_1(run):
    result = run(job(settings={"level": "botom"}))
    assert result.exit_code == 1
    assert result.stdout.startswith("Job/train in default: denied\n  Error ")
    assert "did you mean 'bottom'?" in result.stdout


def test_names_stay_text(run):
    output = run(mpi_job("a\x1b[2J\nb")).stdout
    assert output.startswith("MPIJob/a\\x1b[2J\\nb in default: admitted\n")


def test_a_broken_file_hides_no_other(tmp_path):
    (tmp_path / "a.yaml").write_text("kind: [")
    (tmp_path / "b.yaml").write_text(json.dumps(job()))
    result = closeranks("explain", "-f", tmp_path)
    assert (result.exit_code, "a.yaml" in result.stderr) == (2, True)
    assert result.stdout.startswith("Job/train")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either KIND/NAME"),
        (["job/a", "-f", "-"], "Give either KIND/NAME"),
        (["train.yaml"], "Files take -f."),
        (["job/"], "as KIND/NAME"),
        (["job/a", "job/b"], "Name one workload"),
        (["deploymnt/a"], "did you mean 'deployment'?"),
        (["widget/a"], "give --policies"),
        (["job/a", "--nodes", "nodes.json"], "goes only with -f"),
        (["job/a", "--kubeconfig", "absent"], "no such kubeconfig file"),
        (["-f", "-"], "no workload was read"),
    ],
)
def test_bad_usage_names_its_cause(arguments, message):
    result = closeranks("explain", *arguments, stdin="")
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_every_public_manifest_can_be_explained(tmp_path):
    nodes = tmp_path / "nodes.json"
    nodes.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": FLEET}))
    result = closeranks("explain", "-f", reference("corpus/manifests"), "--nodes", nodes)
    accounts = result.stdout.split("\n\n")
    assert len(accounts) > 50
    assert all(len(account.splitlines()) > 1 for account in accounts)


def test_independent_pods_are_not_said_to_be_held(run, explain):
    assert explain(deployment())["independent"]
    assert not explain(job())["independent"]
    assert "4 pods, independent, so they never wait for a domain" in run(deployment()).stdout
