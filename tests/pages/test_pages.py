"""The saved pages and the live one, in a real browser. They share it, as it is slow to start."""

import json
import re
import signal
import sys
import time
from contextlib import ExitStack
from datetime import datetime, timedelta

import pytest
from selenium.webdriver.common.keys import Keys

from tests.builders import LAYER_2, LAYER_3, job, leaves, node, policy
from tests.harness import wait_for
from tests.harness.browser import PHONE, firefox
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import await_gang, await_running, create_all
from tests.harness.processes import Process
from tests.harness.tenants import edit_role, tenant
from tests.manifests.samples import closeranks
from webhook import keys
from webhook.runs.views import rfc3339

MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="module")
def browser(program):
    with firefox(program, dark=True) as browser:
        yield browser


@pytest.fixture(scope="module")
def demo_map(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert closeranks("demo", "--save", folder).exit_code == 0
    closeranks("capacity", "--nodes", folder / "fleet.json", "--html", folder / "map.html")
    return folder / "map.html"


@pytest.fixture
def start(tmp_path):
    """Gives the process of a command that serves the page, and the address that it has printed."""

    def started(*words):
        command = [sys.executable, "-m", "webhook", *words, "--listen=127.0.0.1:0", "--no-browser"]
        process = stack.enter_context(Process(command, tmp_path / f"{next(numbers)}.log"))
        found = wait_for(
            lambda: process.check() or re.search(r"http://\S+/\n", process.output), "it"
        )
        return process, found[0].strip()

    with ExitStack() as stack:
        numbers = iter(range(9))
        yield started


def lit(browser):
    return browser.each(".tiles .lit", "e.title.split(' ')[0]")


def test_the_keyboard_finds_a_gang_and_escape_clears_it(browser, demo_map):
    browser.open(demo_map)
    browser.press("/", "reward")
    assert lit(browser) == ["node-b01", "node-b02", "node-b03"]
    assert browser.texts("aside .name") == ["research/job-reward-model"]
    assert browser.texts("#nodes b") == lit(browser)
    assert browser.current_url.endswith("#find=reward")
    browser.press(Keys.ENTER)
    assert browser.switch_to.active_element.text == "research/job-reward-model"
    browser.press("/", Keys.ESCAPE)
    assert (lit(browser), len(browser.texts("aside .name"))) == ([], 8)

    browser.press(Keys.TAB, Keys.TAB, Keys.TAB, Keys.ENTER)  # past the core and a spine, to a leaf
    browser.await_text("#found", "17 nodes")
    browser.press("/", "no-such-thing")
    assert browser.texts("#found") == ["No match"]


def test_a_dark_system_gets_a_dark_page(browser, demo_map):
    browser.open(demo_map)
    [colour] = browser.each("body", "getComputedStyle(e).backgroundColor")
    assert max(map(int, re.findall(r"\d+", colour))) < 64


def test_on_a_phone_a_tap_leaves_the_node_and_its_facts_in_sight(browser, demo_map):
    browser.open(demo_map, PHONE)
    assert not browser.overflows
    browser.point_at('[title^="node-i03"]')
    browser.one('[title^="node-i03"]').click()
    assert browser.texts("#nodes p") == [
        "node-i03 core > spine-3 > leaf-i · 0 of 8 free · vision/job-video-encoder"
    ]
    assert browser.is_in_sight(".tiles .lit")
    assert browser.is_in_sight("#nodes b")
    browser.press(Keys.ESCAPE)
    browser.one('aside [href$="job-pretrain-70b"]').click()
    browser.await_text("#found", "12 nodes")
    assert browser.is_in_sight(".tiles .lit")


def test_among_five_thousand_nodes_one_is_found_and_every_leaf_has_its_whole_name(
    browser, tmp_path
):
    names = [f"nn-{'0123456789' * 3}-{number}" for number in range(313)]
    nodes = [node(f"n{n}", {LAYER_2: f"s{n // 160}", LAYER_3: names[n // 16]}) for n in range(5000)]
    listed = json.dumps({"kind": "List", "items": nodes})
    closeranks("capacity", "--nodes=-", "--html", tmp_path / "map.html", stdin=listed)
    browser.open(tmp_path / "map.html")
    assert {f"{name} 16 free" for name in names[:-1]} < set(browser.texts(".leaf h3"))
    assert not any(browser.each(".leaf h3", "e.scrollWidth > e.clientWidth"))
    browser.press("/", "n499")
    browser.await_text("#found", "1 node")
    assert lit(browser) == ["n499"]
    assert browser.is_in_sight(".tiles .lit")


def test_a_comparison_gives_values_sorts_its_teams_and_fits_a_phone(browser, tmp_path):
    rows = ["job_id,submission_time,duration,num_gpu,team"]
    rows += ["a,0,50,8,first", "b,1,7200,8,second", f"c,2,60,8,{MARKUP}"]
    (tmp_path / "jobs.csv").write_text("\n".join(rows))
    (tmp_path / "nodes.json").write_text(json.dumps(leaves({"a": 1})[0]))
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "site.yaml").write_text(json.dumps(policy(singlePods="queue")))
    options = {"nodes": "nodes.json", "against": "other", "html": "page.html"}
    flags = (f"--{name}={tmp_path / file}" for name, file in options.items())
    assert closeranks("simulate", tmp_path / "jobs.csv", *flags).exit_code == 0
    browser.open(tmp_path / "page.html", PHONE)
    assert not browser.overflows

    browser.point_at("figure:first-of-type .u-over")
    browser.await_text("figure:first-of-type .u-value", "minutes 8 8 8")
    browser.point_at("h1")
    browser.one("figure:nth-of-type(2)").send_keys(Keys.ARROW_RIGHT)
    browser.await_text("figure:nth-of-type(2) .u-value", "0 minutes 1 1 1")

    teams = 'table[aria-label="A beside B: By team"]'
    browser.point_at(f"{teams} th:nth-child(3)")
    browser.one(f"{teams} th:nth-child(3) button").click()
    assert browser.texts(f"{teams} td:first-child") == [MARKUP, "second", "first"]
    assert browser.texts(f'{teams} [data-label="Wait A"]') == ["2.0 h", "49 s", "0 s"]
    assert not browser.each("img", "e.src")


def test_the_live_page_follows_what_the_scheduler_writes(browser, start, cluster, namespace, proxy):
    nodes = leaves({"a": 3, "c": 1})
    nodes[-1]["status"]["conditions"].append({"type": "GpuMemWatch", "status": "True"})
    create_all(cluster, nodes)
    share = policy("ours", "Share", match={"namespaces": [namespace]}, accelerators=8)
    when = {"start": rfc3339(time.time() + 7200), "duration": "1h"}
    where = {"matchLabels": {LAYER_3: "c"}}
    policies = [share, policy("cables", "MaintenanceWindow", nodeSelector=where, **when)]
    with Closeranks(cluster, "--reserve-after=1s", policies=policies) as server:
        ui, address = start(
            "ui", f"--kubeconfig={proxy.kubeconfig}", f"--policies={server.policies}"
        )
        ada, as_ada = editor(cluster, namespace, "ada")
        _, hers = start("ui", f"--kubeconfig={ada}")
        server.await_free(24)
        browser.open(address)
        browser.await_text("table", "c-00 unwell GpuMemWatch=True")
        browser.press("/", "ada")
        first = as_ada.create(job("first", 2, settings={"time-limit": "3h"}), namespace)
        started = min(pod["status"]["startTime"] for pod in await_running(cluster, first))
        cluster.patch(first, {"metadata": {"annotations": {keys.TIME_LIMIT: "2h"}}})
        end = datetime.fromisoformat(started) + timedelta(hours=2)
        browser.await_text(".work", f"{end:%H:%M}")
        browser.await_text("#found", "2 nodes")
        browser.press("-x")  # the focus has outlasted the updates
        assert browser.texts("#found") == ["No match"]

        second = cluster.create(job("second", 3), namespace)
        wait_for(lambda: "reservations" in await_gang(cluster, second), "room to be kept")
        browser.open(f"{address}shares")
        browser.await_text("tbody", "ours 8 16 8 24")
        browser.await_text(".u-legend", "Owned now")

        odd = cluster.create(job("odd", 3), namespace)
        await_gang(cluster, odd)
        scope = "-n", namespace, "--kubeconfig", cluster.kubeconfig
        assert closeranks("hold", "job/odd", "--reason", MARKUP, *scope).exit_code == 0
        create_all(cluster, leaves({"b": 2}))
        await_gang(cluster, odd, "on hold")

        assert_the_queue_is_shown(browser, address, namespace)
        assert_the_commands_agree(browser, scope)
        assert_a_workload_has_its_own_address(browser, address, namespace)
        assert_a_tenant_sees_her_own_work(browser, hers, namespace)

    browser.open(address)
    assert browser.each(".tiles .kept", "e.title.split(' ')[0]") == ["a-02", "a-00", "a-01"]
    assert browser.texts(".leaf .room") == ["2 free"]  # in b alone
    proxy.answer(503)
    proxy.drop_streams()
    browser.await_text("#lost", "Lost the cluster")
    assert len(browser.texts(".tiles i")) == 6
    proxy.heal()
    wait_for(lambda: browser.texts("#lost") == [""], "the page to recover")
    ui.signal(signal.SIGINT)
    assert ui.wait() == 0
    browser.await_text("#lost", "has stopped answering")


def editor(cluster, namespace, name):
    """With the role `edit` and what the chart adds to it, in the namespace of her context."""
    kinds = ["gangs", "runlogs", "controls"]
    ours = {"apiGroups": ["closeranks.dev"], "resources": kinds, "verbs": ["get", "list", "watch"]}
    path, client = tenant(cluster, namespace, name, [*edit_role(cluster), ours])
    config = json.loads(path.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    path.write_text(json.dumps(config))
    return path, client


def assert_the_queue_is_shown(browser, address, namespace):
    first, second, odd = (f"{namespace}/Job/{name}" for name in ("first", "second", "odd"))
    browser.open(f"{address}queue", PHONE)
    browser.await_text('[aria-label="Holds"]', f"{odd} on hold")
    browser.await_text('[aria-label="Holds"]', MARKUP)
    browser.await_text('[aria-label="Moves"]', f"{first} 2 {second}")
    browser.await_text('[aria-label="Kept room"]', "a 3 8 of 24")
    browser.await_text(".lane", f"a {first} 2 nodes, ends by")
    browser.await_text(".lane", f"{second} 3 nodes kept, starts by")
    browser.await_text(".lane", "c Window cables 1 node")
    assert not browser.overflows
    assert not browser.each("img", "e.src")


def assert_the_commands_agree(browser, scope):
    def read(*words):
        return json.loads(closeranks(*words, "--format=json", *scope).stdout)

    def agree():
        [gang] = read("explain", "job/second")["workloads"][0]["gangs"]
        told = read("queue")["gangs"][0], read("capacity")["queue"][0], gang["status"]
        row = browser.texts('[aria-label="Queue"] :is([data-label="Position"], .why)')[:2]
        return all([str(each["position"]), each["message"]] == row for each in told)

    wait_for(agree, "queue, capacity, explain and the page to agree")


def assert_a_workload_has_its_own_address(browser, address, namespace):
    [link] = browser.each('[aria-label="Queue"] [href$="/odd"]', "e.href")
    assert link == f"{address}workloads/{namespace}/job/odd"
    browser.open(link, PHONE)
    browser.await_text(".account", MARKUP)
    assert "Move" not in browser.texts(".account dt")  # none would start it while it is held
    assert not browser.overflows
    assert not browser.each("img", "e.src")


def assert_a_tenant_sees_her_own_work(browser, address, namespace):
    browser.open(address)
    browser.await_text(".note", "since you may not list nodes")
    browser.await_text(".work", "3 pods, waiting · on hold")
    browser.await_text('[aria-label="Queue"]', f"{namespace}/Job/second")
    browser.open(f"{address}queue")
    browser.await_text(".lane", f"a {namespace}/Job/first 2 nodes, ends by")
    browser.open(f"{address}shares")
    browser.await_text("h2", "ours")
    browser.open(f"{address}workloads/{namespace}/job/second")
    browser.await_text(".account", "in the room that is kept for it")
    browser.open(f"{address}workloads/{namespace}/job/first")
    browser.await_text('[aria-label="Ranks"]', "a-01 core/spine-1/a")
    browser.open(f"{address}workloads/default/job/theirs")
    browser.await_text(".note", "403 Forbidden")


def test_in_the_demo_jobs_come_and_go_and_each_can_be_explained(browser, start):
    _, address = start("demo", "--ui")
    browser.open(f"{address}shares", PHONE)
    assert len(browser.texts("figure .u-legend")) == 3
    assert sorted(browser.texts('[data-label="Share"]')) == ["research", "speech", "vision"]
    assert not browser.overflows
    browser.open(address)
    assert len(browser.texts(".tiles i")) == 67

    def links():
        return set(browser.each(".explain", "e.href"))

    before = links()
    wait_for(lambda: before - links() and links() - before, "jobs to come and go")
    browser.open(min(links()))
    browser.await_text("header", "State")
    browser.open(f"{address}workloads/speech/job/eval-1")
    browser.await_text(".account", "It ran from")
