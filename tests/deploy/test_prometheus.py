"""The alerts under the real promtool, and the dashboard's queries on a real Prometheus."""

import json
import subprocess
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from tests.builders import job, leaves
from tests.harness import Process, free_port, wait_for
from tests.harness.chart import CHART
from tests.harness.client import refusal
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import create_all, full_with_one_waiting

RULES = CHART / "files/alerts.yaml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
PANELS = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
SLOW = 'closeranks_admission_duration_seconds_bucket{route="mutate",le="%s"}'
# For each alert: a series, and its values each minute when all is well, and when it should fire.
CASES = {
    "CloseranksDown": ("closeranks_leader", "1+0x90", "1 stale"),
    "CloseranksNoLeader": ("closeranks_leader", "1+0x90", "0+0x90"),
    "CloseranksWebhooksUnreachable": ("closeranks_webhooks_reachable", "0 0 1+0x90", "0+0x90"),
    "CloseranksIndexStale": ("closeranks_index_stale", "0+0x90", "1+0x90"),
    "CloseranksAdmissionFaults": (
        'closeranks_admission_decisions_total{outcome="fault"}',
        "3+0x90",
        "0+1x90",
    ),
    "CloseranksSheddingLoad": (
        'closeranks_admission_decisions_total{outcome="shed"}',
        "3+0x90",
        "0+1x90",
    ),
    "CloseranksSlowAdmission": (SLOW % "0.25", "0+100x90", "0+50x90"),
    "CloseranksGangWaiting": ("closeranks_gang_oldest_wait_seconds", "0+30x90", "0+60x90"),
    "CloseranksPolicyRefused": ("closeranks_policy_load_ok", "1+0x90", "0+0x90"),
    "CloseranksCertificateExpiring": (
        "closeranks_certificate_expiry_timestamp_seconds",
        "900000+0x90",
        "500000+0x90",
    ),
    "CloseranksTopologySourceFailing": ("closeranks_topology_source_ready", "1+0x90", "0+0x90"),
    "CloseranksNodesUnwell": ('closeranks_nodes{state="unwell"}', "1+0x20 0+0x70", "1+0x90"),
    "CloseranksHealthMarksIgnored": ('closeranks_nodes{state="ignored"}', "0+0x90", "9+0x90"),
    "CloseranksWorkInWindow": ("closeranks_pods_in_windows", "0+0x90", "2+0x90"),
}


@pytest.mark.parametrize("name", ALERTS)
def test_an_alert_fires_when_it_should_and_not_otherwise(program, tmp_path, name):
    series, *values = CASES[name]
    others = [{"series": SLOW % bound, "values": "0+100x90"} for bound in ("0.5", "+Inf")]
    firing = f'count(ALERTS{{alertname="{name}",alertstate="firing"}}) or vector(0)'
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": each}, *others],
            "promql_expr_test": [
                {
                    "expr": firing,
                    "eval_time": "80m",
                    "exp_samples": [{"labels": "{}", "value": fires}],
                }
            ],
        }
        for fires, each in enumerate(values)
    ]
    (path := tmp_path / "test.yaml").write_text(
        json.dumps({"rule_files": [str(RULES)], "tests": tests})
    )

    done = subprocess.run(
        [program("promtool"), "test", "rules", path], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr


def test_every_panel_has_data_from_a_real_replica(program, cluster, namespace, tmp_path):
    create_all(cluster, leaves({"a": 2}))
    port, opener = free_port(), build_opener(ProxyHandler({}))
    lacking = {t["expr"].replace("$__rate_interval", "1m") for p in PANELS for t in p["targets"]}

    def values(query):
        with opener.open(
            f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': query})}"
        ) as page:
            return [each["value"][1] for each in json.load(page)["data"]["result"]]

    def is_scraped():
        with suppress(OSError):
            return values("closeranks_leader")

    def all_have_data():
        refusal(cluster, job(namespace=namespace, settings={"level": "no-such"}))
        closeranks.replicas[0].page("/no-such")
        lacking.difference_update([query for query in lacking if set(values(query)) - {"NaN"}])
        return not lacking

    with Closeranks(cluster) as closeranks:
        scrape = {
            "job_name": "closeranks",
            "scheme": "https",
            "scrape_interval": "1s",
            "tls_config": {"ca_file": str(closeranks.folder / "certs/ca.crt")},
            "static_configs": [{"targets": [f"127.0.0.1:{closeranks.port}"]}],
        }
        (settings := tmp_path / "prometheus.yaml").write_text(
            json.dumps({"scrape_configs": [scrape]})
        )
        flags = (
            f"--config.file={settings}",
            f"--storage.tsdb.path={tmp_path}/data",
            f"--web.listen-address=127.0.0.1:{port}",
        )
        with Process([program("prometheus"), *flags], tmp_path / "prometheus.log"):
            wait_for(is_scraped, "the first scrape")
            full_with_one_waiting(cluster, namespace)
            try:
                wait_for(all_have_data, "data for every query")
            finally:
                print(lacking)
