"""The alert rules, the dashboard and the manual speak only of metrics that the server has."""

import json
import re

import pytest
import yaml

from tests.harness.chart import CHART, DEPLOY
from webhook.server.metrics import Metrics, ProcessState

ALERTS = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
QUERIES = [each["expr"] for each in (*ALERTS, *(t for p in PANELS for t in p["targets"]))]
MANUAL = (DEPLOY.parent / "docs/metrics.md").read_text()
NAME = r"\b(?:closeranks|process)_\w+"


@pytest.fixture(scope="module")
def families():
    by_level = {"layer-3": 1}
    status = ProcessState(
        index_age_seconds=1,
        webhooks_reachable=True,
        free_accelerators=by_level,
        largest_free_domain_accelerators=by_level,
        fragmentation_ratio=by_level,
        nodes={"unwell": 1, "ignored": 0},
        policy_revision="abc",
        certificate_expiry_timestamp_seconds=1,
        topology_sources={"racks": (True, "Ready")},
    )
    metrics = Metrics(lambda: status)
    metrics.denied("network-spread")
    return list(metrics.registry.collect())


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_names_only_metrics_and_labels_that_exist(families, query):
    names = set(re.findall(NAME, query))
    samples = [sample for family in families for sample in family.samples if sample.name in names]
    assert {sample.name for sample in samples} == names != set()
    grouped = {
        label for labels in re.findall(r"by \((.*?)\)", query) for label in labels.split(", ")
    }
    assert grouped <= {label for sample in samples for label in sample.labels}
    for label, value in re.findall(r'(\w+)="(.*?)"', query):
        assert any(sample.labels.get(label) == value for sample in samples)


def test_the_manual_lists_every_metric_and_every_alert(families):
    ours = {
        family.name + "_total" * (family.type == "counter")
        for family in families
        if family.name.startswith("closeranks_")
    }
    assert set(re.findall(r"^\| `(closeranks_\w+)`", MANUAL, re.M)) == ours
    assert re.findall(r"^\| `(Closeranks\w+)`", MANUAL, re.M) == [rule["alert"] for rule in ALERTS]
