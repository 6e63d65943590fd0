"""`closeranks bundle`."""

import json

from tests.builders import policy
from tests.harness.chart import DEPLOY
from tests.manifests.samples import closeranks
from webhook.policy.loading import load_policies

EXAMPLES = DEPLOY.parent / "policies"


def test_the_one_file_loads_as_the_folder_does_with_its_subfolders(tmp_path):
    result = closeranks("bundle", EXAMPLES)
    (tmp_path / "policies.yaml").write_text(result.stdout)

    folder, bundled = load_policies(EXAMPLES), load_policies(tmp_path)

    assert (bundled.revision, bundled.own) == (folder.revision, folder.own)
    assert "PlacementPolicy/large-training" in bundled.own
    assert "PolicyTest" not in result.stdout


def test_a_broken_or_empty_folder_prints_nothing(tmp_path):
    empty = closeranks("bundle", tmp_path)
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "a.yaml").write_text(json.dumps(policy(colocate={"level": "leef"})))

    broken = closeranks("bundle", tmp_path)

    assert [(each.exit_code, each.stdout) for each in (empty, broken)] == [(2, "")] * 2
    assert "team/a.yaml:1: spec.colocate.level" in broken.stderr
