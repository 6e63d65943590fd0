"""The install and operations pages agree with the chart and the commands."""

import json
import re
import shlex
import subprocess

import pytest
import yaml

from tests.builders import LAYER_3, job
from tests.harness.chart import CONFIGURATIONS, DEPLOY, NAMESPACE
from tests.manifests.samples import lint_json
from webhook.cli.serve import command as serve

ROOT = DEPLOY.parent
PAGES = ["README.md", "CHANGELOG.md", "certs/README.md"]
PAGES += sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))
OPERATIONS = (ROOT / "docs/operations.md").read_text()
AUDIT_POLICY, *_, ARGO_SETTINGS = re.findall(
    r"```yaml\n(.*?) *```", (ROOT / "docs/tutorial.md").read_text() + OPERATIONS, re.S
)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_resolves(page):
    page = ROOT / page
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", ["README.md", "docs/install.md"])
def test_the_helm_line_renders_into_the_namespace_that_other_pages_name(program, page):
    [line] = re.findall(r"^helm install (.*)", (ROOT / page).read_text().replace("\\\n", ""), re.M)
    command = [program("helm"), "template", *shlex.split(line)]
    rendered = subprocess.check_output(command, cwd=ROOT, text=True)
    assert set(re.findall(r'namespace: "(.*)"', rendered)) == {NAMESPACE}
    [image] = set(re.findall(r'image: "(.*)"', rendered))
    assert f"docker push {image}\n" in (ROOT / "docs/install.md").read_text()


def test_every_flag_of_serve_is_listed():
    section = (ROOT / "docs/install.md").read_text().split("\n## `serve`\n")[1].split("\n## ")[0]
    assert set(re.findall(r"`(--[-\w]+)`", section)) == {option.opts[0] for option in serve.params}


def test_every_alert_has_its_remedy():
    [group] = yaml.safe_load((DEPLOY / "chart/files/alerts.yaml").read_text())["groups"]
    names = [rule["alert"] for rule in group["rules"]]
    assert re.findall(r"^\| `(Closeranks\w+)`", OPERATIONS, re.M) == names


def test_argo_is_told_to_ignore_what_the_replicas_fill_in():
    manifests = yaml.load_all((DEPLOY / "closeranks.yaml").read_text(), yaml.CSafeLoader)
    filled_in = {
        (each["kind"], each["metadata"]["name"])
        for each in filter(None, manifests)
        if each["kind"] in (*CONFIGURATIONS, "Secret")
    }
    ignored = yaml.safe_load(ARGO_SETTINGS)["spec"]["ignoreDifferences"]
    assert {(each["kind"], each["name"]) for each in ignored} == filled_in


def test_the_first_steps_of_a_roll_out_deny_nothing(tmp_path):
    spread = {"maxSkew": 1, "topologyKey": LAYER_3, "whenUnsatisfiable": "ScheduleAnyway"}

    def outcome(obj):
        code, report = lint_json("-", "--policies", tmp_path, stdin=json.dumps(obj))
        return code, {finding["rule"]: finding["severity"] for finding in report["findings"]}

    spreading = job(topologySpreadConstraints=[spread])
    assert outcome(spreading) == (1, {"network-spread": "error"})
    for mode, severity in (("audit", "info"), ("warn", "warning")):
        (tmp_path / "default.yaml").write_text(AUDIT_POLICY.replace("audit", mode))
        assert outcome(spreading) == (0, {"network-spread": severity, "would-be-denied": "info"})
