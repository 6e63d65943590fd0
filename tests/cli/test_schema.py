import json
import re

import pytest
from jsonschema import Draft7Validator

from tests.manifests.samples import NEEDS_TEAM, closeranks, values, write
from tests.reference import ROOT
from webhook.documents import read_file
from webhook.policy.loading import KINDS, load_policies

TEXT = (ROOT / "policies/schema.json").read_text()
SCHEMA = json.loads(TEXT)
FIELDS = [
    (model, name, field)
    for model, definition in SCHEMA["definitions"].items()
    for name, field in definition["properties"].items()
    if model not in KINDS
]


def faults(value):
    return [error.json_path for error in Draft7Validator(SCHEMA).iter_errors(value)]


def test_the_committed_schema_is_current():
    printed = json.loads(closeranks("schema").stdout)
    assert printed == SCHEMA, "run: closeranks schema > policies/schema.json"
    Draft7Validator.check_schema(printed)


def test_every_shipped_file_is_valid_and_every_kind_is_shipped():
    documents = [d for path in (ROOT / "policies").rglob("*.yaml") for d in read_file(path)]
    assert [(d.source, faults(d.value)) for d in documents if faults(d.value)] == []
    assert {document.value["kind"] for document in documents} >= set(KINDS)


@pytest.mark.parametrize(
    ("written", "slip", "where"),
    [
        ("mode: warn", "mode: wran", "$.spec.mode"),
        ("mode: warn", "mood: warn", "$.spec"),
        ("mode: warn", "colocate: {widenAfter: ten}", "$.spec.colocate.widenAfter"),
        ("PlacementPolicy", "Placement", "$.kind"),
        ("v1alpha1", "v1", "$.apiVersion"),
    ],
)
def test_a_slip_is_marked_where_it_is(written, slip, where):
    assert set(faults(values(NEEDS_TEAM.replace(written, slip))[0])) == {where}


def test_every_field_has_help():
    assert [(model, name) for model, name, field in FIELDS if not field.get("description")] == []


def test_every_kind_and_field_is_in_the_manual():
    pages = "policy.md", "topology.md", "nodes.md", "shares.md"
    manual = "".join((ROOT / "docs" / page).read_text() for page in pages)
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    assert {*KINDS, *(name for _, name, _ in FIELDS)} - words == set()


def test_the_loader_does_not_take_the_schema_for_a_policy(tmp_path):
    folder = write(tmp_path, {"schema.json": TEXT})
    assert load_policies(folder).revision == load_policies().revision
