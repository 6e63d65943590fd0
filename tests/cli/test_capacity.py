"""`closeranks capacity`, as text, as JSON and as a page."""

import json
import os
import re
from html.parser import HTMLParser
from random import Random

import pytest
from click.testing import CliRunner

from tests.builders import GPU, LAYER_1, LAYER_2, LAYER_3, leaves, node, pod
from tests.capacity import chance
from tests.capacity.fleets import busy
from tests.capacity.twin import Twin, in_service
from tests.harness import free_port, wait_for
from webhook import keys
from webhook.cli.main import main

ODD = '[red]</i><b id="odd">&amp;:smile:\x1b[2J\n'
ODD_AS_TEXT = '[red]</i><b id="odd">&amp;:smile:\\x1b[2J\\n'
SMALL_TREE = """\
p5.48xlarge  7 nodes, 22 of 56 GPUs free, 1 cordoned, 1 not ready

layer-1 > layer-2 > layer-3               Free GPUs  Free nodes  Cordoned  Not ready
core        ■■■■■■■■□□□·········xxxxxxxx         22      2 of 7         1          1
└─ spine-1  ■■■■■■■■□□□·········xxxxxxxx         22      2 of 7         1          1
   ├─ b     ■■■■■■■□□□□□··xxxxxxx                14      1 of 3                    1
   └─ a     ■■■■■■■··············xxxxxxx          8      1 of 4         1
■ free nodes  □ free on busy nodes  · in use  x out of service

Level    Domains  Largest gang now  When idle  Most free GPUs  Fragmentation
layer-1        1           2 nodes          7              22             0%
layer-2        1           2 nodes          7              22             0%
layer-3        2            1 node          4              14            36%

p5.48xlarge  1 node, 8 of 8 GPUs free
No topology labels, so no domain can be picked among these nodes.

No accelerators  1 x m5.large

1 gang  1 together
"""
QUEUE_AND_KEPT_ROOM = """\
Queue  2 gangs with 5 pods; times are in UTC
Workload        Position  Pods  Priority  Waiting since     Starts by
team/Job/large         1     3        10   Jan 01 09:00  Jan 01 11:30
team/Job/late          2     2         0   Jan 01 09:00             -

Kept room  4 nodes, with 14 free GPUs
Workload         Kept for  Domain  Nodes  Free GPUs so far
team/Job/large   its turn       a      3           8 of 24
team/Job/hurt   lost pods       b      1            6 of 8
"""


def run(*args, charset="utf-8", **options):
    return CliRunner(charset=charset).invoke(main, ["capacity", *map(str, args)], **options)


def capacity(objects, *args, **options):
    listed = json.dumps({"kind": "List", "items": objects})
    result = run("--nodes", "-", *args, input=listed, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def report_of(objects, *args):
    return json.loads(capacity(objects, "--format", "json", *args))


def gang_pods(name, *hosts, run="", namespace="default"):
    labels = {keys.GANG: name, **({"batch.kubernetes.io/controller-uid": run} if run else {})}
    pods = [
        pod(f"{name}-{run}-{i}", namespace=namespace, on=host, labels=labels)
        for i, host in enumerate(hosts)
    ]
    for each in pods:
        terms = {"kind": "jobs.batch", "role": "pods", "key": LAYER_3}
        each["metadata"]["annotations"] = {keys.PLACEMENT: json.dumps(terms)}
    return pods


def small_fleet():
    nodes = [*leaves({"a": 4, "b": 3}), node("bare"), node("cpu", gpus=0, instance_type="m5.large")]
    nodes[3]["spec"]["unschedulable"] = True
    nodes[6]["status"]["conditions"][0]["status"] = "False"
    return [*nodes, *gang_pods("job-train", "a-00", "a-01"), *busy("b-00", gpus=2)]


def gang_object(name, *, kept=(), reason="Queued", **status):
    workload = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": "1"}
    room = {"reason": reason, "ranks": [*range(len(kept))], "hosts": kept, "requests": {GPU: 8}}
    return {
        "apiVersion": "closeranks.dev/v1alpha1",
        "kind": "Gang",
        "metadata": {"name": "any", "namespace": "team"},
        "spec": {"workload": workload, "size": 3, "label": "job"},
        "status": {"phase": "Waiting", "reservations": [room] if kept else [], **status},
    }


def queued_fleet():
    since = {"waitingSince": "2030-01-01T09:00:00Z"}
    return [
        *small_fleet(),
        gang_object("late", position=2, waitingPods=2, message="It is behind another.", **since),
        gang_object("hurt", phase="Degraded", kept=["b-00", "gone"], reason="Replacement"),
        gang_object(
            "large",
            kept=["a-00", "a-01", "a-02"],
            position=1,
            waitingPods=3,
            priority=10,
            expectedStart="2030-01-01T13:30:00+02:00",
            **since,
        ),
    ]


def large_fleet():
    return [
        node(
            f"n{i}",
            {
                LAYER_1: f"nn-{i // 1280:017}",
                LAYER_2: f"nn-{i // 160:017}",
                LAYER_3: f"leaf-{i // 16}",
            },
            cordoned=i % 97 == 0,
        )
        for i in range(5000)
    ]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, **dict(attrs)})

    def handle_data(self, data):
        self.text.append(data)

    def tiles(self):
        tiles = (e for e in self.elements if e["tag"] == "i" and "title" in e)
        return {e["title"]: re.sub(r"c\d", "gang", e["class"]) for e in tiles}


def test_the_tree_shows_room_the_largest_gangs_and_every_kind_of_node():
    assert capacity(small_fleet()) == SMALL_TREE


def test_json_gives_each_level_its_largest_gang_and_fragmentation():
    placed, bare = report_of(small_fleet())["pools"]
    assert placed["levels"][-1] == {
        "name": "layer-3",
        "key": LAYER_3,
        "domains": 2,
        "largestGang": 1,
        "largestGangWhenIdle": 4,
        "mostFreeAccelerators": 14,
        "fragmentation": round(1 - 14 / 22, 3),
    }
    assert (bare["levels"], [each["name"] for each in bare["tree"]["nodes"]]) == ([], ["bare"])


@pytest.mark.parametrize("seed", range(5))
def test_the_totals_equal_a_naive_count_and_the_page_has_every_node(seed, tmp_path):
    nodes, pods = chance.cluster(Random(seed), 40)
    twin = Twin(nodes, pods)
    free = [max(0, twin.free(name)[GPU]) for name, each in twin.nodes.items() if in_service(each)]
    totals = report_of(nodes + pods, "--html", tmp_path / "map.html")["totals"]
    assert (totals["nodes"], totals["freeAccelerators"]) == (40, sum(free))
    assert {title.split()[0] for title in Page(tmp_path / "map.html").tiles()} == set(twin.nodes)
    assert max(map(len, capacity(nodes + pods).splitlines())) <= 100


def test_gangs_are_told_apart_by_run_and_located():
    finished = gang_pods("job-done", "a-00")[0] | {"status": {"phase": "Succeeded"}}
    objects = [
        *leaves({"a": 3, "b": 1}),
        *gang_pods("job-cron", "a-00", "a-01", run="first"),
        *gang_pods("job-cron", None, run="second"),
        *gang_pods("job-wide", "a-02", "b-00", None),
        finished,
    ]
    facts = ("name", "pods", "waitingPods", "level", "domain", "bottomDomains")
    assert [tuple(map(gang.get, facts)) for gang in report_of(objects)["gangs"]] == [
        ("job-wide", 3, 1, "layer-2", "spine-1", 2),
        ("job-cron", 2, 0, "layer-3", "a", 1),
        ("job-cron", 1, 1, None, None, 0),
    ]


def test_the_queue_and_kept_room_come_from_the_gang_objects(tmp_path):
    text = capacity(queued_fleet(), "--html", tmp_path / "map.html")
    assert "22 of 56 GPUs free (14 of them kept)" in text
    assert text.endswith(QUEUE_AND_KEPT_ROOM)
    assert re.search(r"Largest gang now  With kept room.*\n.*\nlayer-2 +\d +1 node +2 ", text)
    page = Page(tmp_path / "map.html")
    assert page.tiles().items() >= {
        ("a-00 · 0 of 8 free · default/job-train · kept for team/Job/large", "gang kept"),
        ("a-02 · 8 of 8 free · kept for team/Job/large", "free kept"),
        ("b-01 · 8 of 8 free", "free"),
    }
    assert "It is behind another." in page.text
    leaf = page.text.index("a")
    assert page.text[leaf : leaf + 3] == ["a", "0 free", "1 kept"]
    assert page.text[page.text.index("Free GPUs") + 1] == "16"  # of 30, 14 are kept


def test_kept_room_is_added_to_the_json_and_changes_no_other_figure():
    report, plain = report_of(queued_fleet()), report_of(small_fleet())
    assert report["totals"] == plain["totals"] | {"keptAccelerators": 14}
    assert report["pools"][0]["levels"] == plain["pools"][0]["levels"]
    assert [(g["name"], g["keptRoom"]) for g in report["queue"]] == [("large", [0]), ("late", [])]
    assert report["keptRoom"][1] == {
        "namespace": "team",
        "kind": "Job",
        "name": "hurt",
        "reason": "Replacement",
        "level": "layer-3",
        "domain": "b",
        "nodes": {"b-00": 8},
        "freeAccelerators": 6,
    }


def test_a_long_queue_is_folded():
    objects = [node("n"), *(gang_object(f"j{n}", waitingPods=1) for n in range(25))]
    assert capacity(objects).endswith("15 more, which --all shows\n")
    assert capacity(objects, "--all").count("team/Job/") == 25


def test_pods_that_wait_with_no_gang_object_get_a_note():
    listed = {"kind": "List", "items": [node("n"), *gang_pods("job-train", "n", None)]}
    assert "nodes,pods,gangs" in run("--nodes", "-", input=json.dumps(listed)).stderr


def test_five_thousand_nodes_fold_to_a_screenful_and_all_are_on_the_page(tmp_path):
    nodes = large_fleet()
    lines = capacity(nodes, "--html", tmp_path / "map.html").splitlines()
    assert len(lines) < 60
    assert max(map(len, lines)) <= 100
    assert "--all shows layer-3 too. Its roomiest domain is leaf-1." in lines
    assert len(Page(tmp_path / "map.html").tiles()) == 5000
    assert capacity(nodes, "--all").count("leaf-") == 313


def test_a_level_too_wide_to_list_keeps_its_roomiest_domains():
    text = capacity(leaves({f"l{i}": 1 for i in range(99)} | {"roomy": 2}))
    assert "├─ roomy" in text
    assert f"└─ {100 - text.count('├─')} more" in text


def test_the_page_marks_each_node_and_asks_for_nothing_from_elsewhere(tmp_path):
    capacity(small_fleet(), "--html", tmp_path / "map.html")
    page = Page(tmp_path / "map.html")
    assert page.tiles().items() >= {
        ("a-00 · 0 of 8 free · default/job-train", "gang"),
        ("a-02 · 8 of 8 free", "free"),
        ("a-03 · cordoned", "cordoned"),
        ("b-00 · 6 of 8 free · default/Pod/busy-0-b-00", "used part"),
        ("b-02 · not ready", "not-ready"),
        ("bare · 8 of 8 free", "free"),
        ("cpu · ready", "used"),
    }
    assert all(e.get("src", e.get("href", "#")).startswith("#") for e in page.elements)
    assert not any("url(" in text or "@import" in text for text in page.text)


def test_names_stay_text_in_the_terminal_and_on_the_page(tmp_path):
    objects = [node(ODD, {LAYER_3: ODD}, instance_type=ODD), *gang_pods(ODD, ODD)]
    text = capacity(objects, "--html", tmp_path / "map.html")
    assert text.count(ODD_AS_TEXT) == 2
    assert "\x1b" not in text
    page = Page(tmp_path / "map.html")
    assert {ODD_AS_TEXT, f"default/{ODD_AS_TEXT}"} < set(page.text)
    assert list(page.tiles()) == [f"{ODD_AS_TEXT} · 0 of 8 free · default/{ODD_AS_TEXT}"]
    assert not any(element.get("id") == "odd" for element in page.elements)


def test_a_gang_objects_words_stay_text_too(tmp_path):
    objects = [node("n"), gang_object(ODD, kept=["n"], waitingPods=1, message=ODD)]
    assert "\x1b" not in capacity(objects, "--html", tmp_path / "map.html")
    page = Page(tmp_path / "map.html")
    assert (page.text.count(ODD_AS_TEXT), page.text.count(f"team/Job/{ODD_AS_TEXT}")) == (1, 2)


def test_a_terminal_without_unicode_gets_ascii():
    text = capacity(leaves({"a": 1, "é": 1}), charset="ascii")
    assert "`- \\xe9" in text
    assert "# free nodes" in text


def test_a_topology_of_your_own_shapes_the_tree(tmp_path):
    (tmp_path / "racks.yaml").write_text(
        "apiVersion: closeranks.dev/v1alpha1\nkind: Topology\nmetadata: {name: racks}\n"
        "spec: {levels: [{name: rack, key: example.com/rack}]}\n"
    )
    (pool,) = report_of([node("n", {"example.com/rack": "r1"})], "--policies", tmp_path)["pools"]
    assert [(d["level"], d["name"]) for d in pool["tree"]["domains"]] == [("rack", "r1")]


def test_a_cluster_that_has_scaled_to_zero_says_so(tmp_path):
    assert capacity([], "--html", tmp_path / "map.html") == "There are no nodes.\n"
    assert "There are no nodes." in Page(tmp_path / "map.html").text


def test_a_snapshot_of_nodes_alone_is_not_taken_for_an_idle_fleet_in_silence(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps(node("n")))
    os.utime(tmp_path / "nodes.json", (0, 1_000_000_000))
    result = run("--nodes", tmp_path / "nodes.json", "--html", tmp_path / "map.html")
    for text in (result.stderr, (tmp_path / "map.html").read_text()):
        assert "no running pod" in text
    assert "nodes.json, saved 2001-09-09 01:46 UTC" in text


@pytest.mark.parametrize(
    ("args", "content", "cause"),
    [
        (["--nodes", "absent.json"], None, "absent.json: no such file"),
        (["--nodes", "f"], "", "f: is empty"),
        (["--nodes", "f"], "kind: NODE", "f:1: 'NODE' is not a kind"),
        (["--nodes", "f"], "kind: 'Pod '", "f:1: 'Pod ' is not a kind"),
        (["--nodes", "f"], "metadata: {name: n}", "f:1: an object has no kind"),
        (["--nodes", "f"], json.dumps(pod("p")), "f: has no Node"),
        (
            ["--nodes", "f"],
            json.dumps(node("n", gpus="many")),
            "'n': allocatable 'nvidia.com/gpu' is not",
        ),
        (["--nodes", "f"], json.dumps(gang_object("j", position="1st")), "status.position"),
        (["--nodes", "f", "--kubeconfig", "k"], None, "not both"),
        (["--nodes", "f", "--html", "./f"], json.dumps(node("n")), "would overwrite"),
        (["--nodes", "f", "--html", "no/map.html"], json.dumps(node("n")), "can't be written"),
    ],
)
def test_bad_input_is_named(args, content, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        (tmp_path / "f").write_text(content)
    result = run(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_live_cluster_reads_as_its_own_snapshot_does(cluster, namespace):
    for each in leaves({"a": 3, "b": 2}):
        cluster.create(each)
    for each in gang_pods("job-train", "a-00", "a-01", namespace=namespace):
        cluster.create(each, namespace)
    wait_for(lambda: not any(n["spec"].get("taints") for n in cluster.list("Node")), "ready nodes")
    live = json.loads(run("--kubeconfig", cluster.kubeconfig, "--format", "json").stdout)
    assert (live["totals"]["freeAccelerators"], live["gangs"][0]["domain"]) == (24, "a")
    for form in ("json", "yaml"):
        dumped = cluster.kubectl("get", "nodes,pods", "-A", "-o", form).stdout
        assert json.loads(run("--nodes", "-", "--format", "json", input=dumped).stdout) == live


def test_a_cluster_that_refuses_or_is_not_there_is_an_error_not_an_empty_fleet(cluster, namespace):
    cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "x"}}, namespace
    )
    refused = run("--kubeconfig", cluster.kubeconfig_for("x", namespace))
    assert refused.exit_code == 2
    assert 'cannot list resource "nodes"' in refused.stderr
    away = run("--kubeconfig", cluster.write_kubeconfig({}, f"https://127.0.0.1:{free_port()}"))
    assert away.exit_code == 2
    assert "the cluster can't be read" in away.stderr
