import json
import subprocess

import pytest

from tests.admission.site import ON_P5
from tests.builders import deployment
from tests.manifests.samples import (
    CONFIG_MAP,
    GANG,
    HELM_TEMPLATE,
    LAYER_3,
    NEEDS_TEAM,
    SPREAD,
    SPREAD_LINE,
    closeranks,
    nodes,
    required_keys,
    values,
    write,
)
from tests.reference import reference
from webhook.documents import dump


def mutate(stdin, *options):
    return closeranks("mutate", *options, stdin=stdin)


def resource_list(*manifests, **settings):
    envelope = {
        "apiVersion": "config.kubernetes.io/v1",
        "kind": "ResourceList",
        "items": [value for manifest in manifests for value in values(manifest)],
        "functionConfig": {"apiVersion": "v1", "kind": "ConfigMap", "data": settings},
    }
    return dump([envelope])


def test_a_gang_gets_its_affinity_and_every_line_of_it_survives():
    result = mutate(GANG)
    assert (result.exit_code, result.stderr) == (0, "")
    assert required_keys(values(result.stdout)[0]) == [LAYER_3]
    printed = iter(result.stdout.splitlines())
    assert all(line in printed for line in GANG.splitlines())


def test_documents_that_do_not_change_keep_their_text():
    text = f"{CONFIG_MAP}---\non: push  # unrelated\n"
    assert mutate(f"---\n{text}---\n").stdout == text


def test_files_lists_and_json_become_one_stream(tmp_path):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": values(GANG) * 2})
    write(tmp_path, {"a.yaml": CONFIG_MAP.rstrip(), "b.json": listed, "c.yaml": GANG})
    first, *jobs = values(closeranks("mutate", tmp_path).stdout)
    assert [first] == values(CONFIG_MAP)
    assert jobs == values(mutate(GANG).stdout) * 3


def test_a_domain_is_named_only_when_nodes_are_given(tmp_path):
    write(tmp_path, {"nodes.json": nodes("nn-leaf")})
    assert "closeranks.dev/domain" not in mutate(GANG).stdout
    [job] = values(mutate(GANG, "--nodes", tmp_path / "nodes.json").stdout)
    assert job["metadata"]["annotations"]["closeranks.dev/domain"] == "nn-leaf"


def test_a_denial_goes_to_standard_error_and_exits_with_1():
    result = mutate(SPREAD)
    assert result.exit_code == 1
    assert f"<stdin>:{SPREAD_LINE}: error: Job/spread" in result.stderr
    assert values(result.stdout)[0]["metadata"]["name"] == "spread"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [("kind: [", "not valid YAML"), (CONFIG_MAP + "data: {a: ${A}}\n", "placeholders")],
)
def test_no_document_is_printed_if_any_input_is_unusable(tmp_path, bad, cause):
    result = closeranks("mutate", write(tmp_path, {"a.yaml": GANG, "b.yaml": bad}))
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_template_passes_through_with_a_note():
    result = mutate(HELM_TEMPLATE)
    assert (result.exit_code, result.stdout) == (0, HELM_TEMPLATE)
    assert "skipped" in result.stderr


@pytest.mark.parametrize("ending", ["\n", "", "\n---\n# the end\n"])
def test_the_diff_applies_to_the_file_and_leaves_nothing_to_change(tmp_path, monkeypatch, ending):
    text = f"---\n{CONFIG_MAP}---\n{GANG.rstrip()}{ending}"
    monkeypatch.chdir(write(tmp_path, {"job.yaml": text}))
    diff = closeranks("mutate", "job.yaml", "--diff").stdout
    subprocess.run(["git", "apply", "-p0"], input=diff, text=True, check=True)
    assert values((tmp_path / "job.yaml").read_text()) == values(mutate(text).stdout)
    assert closeranks("mutate", "job.yaml", "--diff").stdout == ""


def test_the_diff_of_json_shows_only_what_is_added():
    changes = mutate(json.dumps(values(GANG)[0]), "--diff").stdout.splitlines()[2:]
    assert any(line.startswith("+") and LAYER_3 in line for line in changes)
    assert not any(line.startswith("-") for line in changes)


def test_a_resource_list_is_answered_with_its_items_and_results(tmp_path):
    policies = str(write(tmp_path, {"teams.yaml": NEEDS_TEAM}))
    result = mutate(resource_list(CONFIG_MAP, GANG, policies=policies, namespace="research"))
    [answer] = values(result.stdout)
    assert (result.exit_code, answer["kind"]) == (0, "ResourceList")
    assert answer["items"][:1] == values(CONFIG_MAP)
    assert required_keys(answer["items"][1]) == [LAYER_3]
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "train"}
    warned = [r for r in answer["results"] if r["severity"] == "warning"]
    assert [(r["resourceRef"], r["tags"]["rule"]) for r in warned] == [(job, "teams/needs-team")]


def test_a_function_fails_on_a_denial_and_on_a_misspelt_setting():
    assert mutate(resource_list(SPREAD)).exit_code == 1
    result = mutate(resource_list(GANG, polices="x"))
    assert result.exit_code == 2
    assert "'polices'" in result.stderr


def test_mutating_real_world_manifests_twice_equals_once_and_keeps_their_comments():
    changed = 0
    for path in sorted(reference("corpus/manifests").rglob("*.yaml")):
        once = closeranks("mutate", path)
        assert once.exit_code in (0, 1), once.stderr
        assert mutate(once.stdout).stdout == once.stdout, path.name
        comments = {line for line in path.read_text().splitlines() if line.strip().startswith("#")}
        assert comments <= set(once.stdout.splitlines()), path.name
        changed += "closeranks.dev/" in once.stdout
    assert changed >= 10


def test_it_says_why_independent_pods_get_no_required_term():
    result = mutate(json.dumps(deployment(nodeSelector=ON_P5)))
    assert (result.exit_code, result.stderr.count("[independent]")) == (0, 1)
    assert "requiredDuringScheduling" not in result.stdout
