"""`closeranks simulate`, on histories whose right schedule can be worked out by hand."""

import json
import os
import pty
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from html import unescape
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.builders import GPU, leaves, node, pod, policy
from tests.simulate.command import inputs, run, simulate, starts
from webhook.cli.main import main

QUEUE = {"singlePods": "queue"}


def test_a_gang_waits_for_a_whole_leaf():
    rows = [("x", 100, 50, 16), ("y", 100, 80.5, 16), ("z", 110, 10, 12)]
    summary, _ = simulate(rows)
    assert Path("out.csv").read_text().splitlines() == [
        "job_id,start,end,nodes",
        "x,100,150,a-00 a-01",
        "y,100,180.5,b-00 b-01",
        "z,150,160,a-00 a-01",
    ]
    assert summary["use"] == round((16 * 130.5 + 120) / (32 * 80.5), 4)
    waits = {"jobs": 3, "meanSeconds": 13.333, "weightedSeconds": 10.909, "longestSeconds": 40}
    assert summary["gangs"].items() >= waits.items()


@pytest.mark.parametrize(("single_pods", "start"), [("ignore", 1000), ("queue", 10)])
def test_the_policy_decides_whether_small_jobs_break_every_node(single_pods, start):
    rows = [*((f"small-{n}", n, 1000, 1) for n in range(4)), ("gang", 10, 5, 16)]
    assert starts(rows, singlePods=single_pods)["gang"] == pytest.approx(start, abs=3)


def test_a_policy_may_widen_a_gang_that_has_waited():
    rows = [("x", 0, 9000, 16), ("y", 0, 9000, 16), ("z", 0, 10, 16)]
    widen = {"widenTo": "layer-2", "widenAfter": "10m"}
    summary, schedule = simulate(rows, fleet=leaves({"a": 3, "b": 3}), colocate=widen)
    assert summary["gangsInOneDomain"] == 2
    assert schedule["z"] == (600, 610, ["a-02", "b-02"])


@pytest.mark.parametrize("single_pods", ["pack", "queue"])
def test_a_job_that_is_preempted_starts_over(single_pods):
    rows = [("low", 0, 7200, 32), ("high", 3600, 100, 8, "", 10)]
    summary, schedule = simulate(rows, singlePods=single_pods)
    assert schedule["high"][0] == pytest.approx(3600, abs=5)
    assert schedule["low"][0] >= schedule["high"][1]
    assert schedule["low"][1] - schedule["low"][0] == 7200
    assert (summary["interruptions"], round(summary["lostGpuHours"])) == (1, 32)


@pytest.mark.parametrize(("checkpoint", "lost"), [("10m", 600), ("2h", 3600), ("0", 0)])
def test_a_restart_loses_what_it_has_run_up_to_the_checkpoint(checkpoint, lost):
    rows = [("low", 0, 7200, 32), ("high", 3600, 100, 8, "", 10)]
    summary, schedule = simulate(rows, f"--checkpoint={checkpoint}")
    start, end, _ = schedule["low"]
    assert end - start == pytest.approx(3600 + lost, abs=5)
    assert summary["lostGpuHours"] == pytest.approx(32 * lost / 3600, abs=0.1)
    gangs = summary["gangs"]
    assert gangs["meanSeconds"] == gangs["meanDelaySeconds"] == pytest.approx(end - 7200)


def test_runs_has_a_row_for_every_run():
    rows = [("low", 0, 7200, 16), ("high", 1000, 100, 16, "", 9), ("again", 2000, 50, 16, "", 9)]
    simulate(rows, "--checkpoint=10m", "--runs=runs.csv", fleet=leaves({"a": 2}))
    assert Path("runs.csv").read_text().splitlines() == [
        "job_id,start,end,nodes,outcome,wait,delay",
        "low,0,1000,a-00 a-01,preemption,,",
        "low,1100,2000,a-00 a-01,preemption,,",
        "low,2050,8550,a-00 a-01,finished,1350,1350",
        "high,1000,1100,a-00 a-01,finished,0,0",
        "again,2000,2050,a-00 a-01,finished,0,0",
    ]


@pytest.mark.parametrize(
    ("slowdowns", "seconds"),
    [(["bottom=25%"], 1250), (["layer-2=50%"], 1000), (["layer-3=12.5%", "bottom = 10 %"], 1125)],
)
def test_a_gang_is_slowed_by_the_worst_level_that_it_spans(slowdowns, seconds):
    rows = [("wide", 0, 1000, 32), ("narrow", 5000, 1000, 16), ("small", 5000, 1000, 1)]
    summary, schedule = simulate(rows, *(f"--slowdown={each}" for each in slowdowns))
    lengths = {job: end - start for job, (start, end, _) in schedule.items()}
    assert lengths == {"wide": seconds, "narrow": 1000, "small": 1000}
    gangs = summary["gangs"]
    assert (gangs["meanSeconds"], gangs["meanDelaySeconds"]) == (0, (seconds - 1000) / 2)
    shown = run(*inputs(rows), *(f"--slowdown={each}" for each in slowdowns)).stdout
    assert ("Delay" in shown) == (seconds > 1000)


def test_a_checkpoint_saves_only_the_work_that_a_slowed_gang_got_done():
    rows = [("low", 0, 7200, 32), ("high", 3600, 100, 32, "", 10)]
    _, schedule = simulate(rows, "--checkpoint=10m", "--slowdown=bottom=100%")
    start, end, _ = schedule["low"]
    assert end - start == pytest.approx(2 * (7200 - 3000 / 2), abs=5)


def against(**spec):
    Path("other").mkdir()
    Path("other/site.yaml").write_text(json.dumps(policy(**spec)))
    return "--against=other"


def test_against_shows_whether_waiting_for_a_leaf_pays():
    rows = [("x", 0, 600, 16, "a"), ("y", 0, 600, 16, "b"), ("z", 0, 1200, 16, "c")]
    args = inputs(rows, leaves({"a": 3, "b": 3}))
    args += [against(colocate={"strength": "preferred"}), "--slowdown=bottom=25%"]
    summary = json.loads(run(*args, "--format=json").stdout)
    delays = [side["gangs"]["meanDelaySeconds"] for side in (summary, summary["against"])]
    assert (delays, "against" in summary["against"]) == ([200, 100], False)
    shown = [" ".join(line.split()) for line in run(*args, "--html=page.html").stdout.splitlines()]
    assert {"A: policies", "B: other", "c 1 10.0 min 0 s 10.0 min 5.0 min 2.00x 2.00x"} < {*shown}
    assert '<td data-label="Delay A / B">2.00x</td>' in Path("page.html").read_text()


def test_against_shows_the_jobs_that_only_one_side_runs():
    rule = {"name": "not-x", "require": "object.metadata.namespace != 'x'", "message": "Not here."}
    args = inputs([("one", 0, 60, 1, "x"), ("two", 0, 60, 1, "y")])
    fleet = Path("fleet.json").read_text()
    result = CliRunner().invoke(main, [*args, against(rules=[rule]), "--nodes=-"], input=fleet)
    shown = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert {"1 job never ran", "x 1 / 0 0 s - 0 s - - -"} < {*shown}


@pytest.mark.parametrize(
    ("match", "warns"),
    [
        ({"namespaces": ["x"]}, False),
        ({"namespaces": ["team-x"]}, True),
        ({"kinds": ["JobSet"]}, True),
        ({"when": "workload.pods == 2"}, False),
        ({"when": "workload.pods > 2"}, True),
    ],
)
def test_a_policy_that_matches_no_job_gives_a_warning(match, warns):
    said = run(*inputs([("a", 0, 1, 1), ("b", 1, 1, 16, "x")], match=match)).stderr
    assert ("PlacementPolicy/site matches no job" in said, said.count("\n")) == (warns, warns)


def test_the_movable_column_becomes_the_annotation():
    is_movable = "object.metadata.?annotations[?'closeranks.dev/movable'].orValue('unset')"
    rules = [
        {"name": said, "require": f"{is_movable} != '{said}'", "message": said}
        for said in ("true", "false")
    ]
    args = inputs([], rules=rules)
    Path("jobs.csv").write_text("id,submit,duration,gpus,movable\na,0,1,1,yes\nb,0,1,1,0\nc,0,1,1,")
    denied = json.loads(run(*args, "--format=json").stdout)["neverRan"]
    assert [(job["jobId"], job["reason"].split()[2]) for job in denied] == [
        ("a", "site/true:"),
        ("b", "site/false:"),
    ]


def test_chained_jobs_wait_for_each_other_and_not_for_room():
    args, at = inputs([], leaves({"a": 2})), "2026-03-01T0{}:00:00".format
    rows = (f"7_{n}|{at(0)}|{at(n)}|01:00:00|gres/gpu=16" for n in range(4))
    Path("jobs.csv").write_text("\n".join(["JobID|Submit|Eligible|Elapsed|AllocTRES", *rows]))
    gangs = json.loads(run(*args, "--format=json").stdout)["gangs"]
    assert (gangs["jobs"], gangs["longestSeconds"]) == (4, 0)


def test_small_jobs_make_way_for_a_gang_at_once_and_come_back():
    rows = [*((f"low-{n}", 0, 7200, 8) for n in range(4)), ("high", 3600, 100, 16, "", 10)]
    summary, schedule = simulate(rows, singlePods="pack")
    assert schedule["high"][0] == pytest.approx(3600, abs=5)
    assert sorted(round(schedule[f"low-{n}"][0], -1) for n in range(4)) == [0, 0, 3700, 3700]
    assert summary["interruptions"] == 2


@pytest.mark.parametrize(
    ("single_pods", "factor"),
    [("ignore", 0), ("pack", 2), ("queue", 0), ("queue", 2), ("queue", 0.5)],
)
def test_every_job_runs_whole_in_one_leaf_and_no_node_is_overfilled(single_pods, factor):
    options = [f"--limit-factor={factor}"] if factor else []
    choose = random.Random(1)
    sizes = (1, 1, 1, 2, 4, 8, 16, 24)
    jobs = {
        f"j{n}": (choose.randrange(20_000), choose.randrange(9000), choose.choice(sizes))
        for n in range(80)
    }
    rows = [
        (name, *job, choose.choice("xyz"), choose.choice((0, 0, 5))) for name, job in jobs.items()
    ]
    fleet = leaves({"a": 3, "b": 4})
    _, schedule = simulate(rows, *options, fleet=fleet, singlePods=single_pods)
    assert schedule.keys() == jobs.keys()
    changes, used = [], Counter()
    for name, (start, end, nodes) in schedule.items():
        submitted, seconds, gpus = jobs[name]
        assert start >= submitted
        assert end - start == pytest.approx(seconds)
        assert (len(nodes), len({each[0] for each in nodes})) == (-(-gpus // 8), 1)
        share = gpus // len(nodes)
        changes += [(at, by, each) for each in nodes for at, by in ((start, share), (end, -share))]
    for _, change, name in sorted(changes):
        used[name] += change
        assert used[name] <= 8
    assert sum(start > jobs[name][0] for name, (start, _, _) in schedule.items()) > 10


def test_reusing_admissions_answers_changes_nothing():
    choose = random.Random(2)
    rows = [
        (n, n * 60, seconds, choose.choice((1, 4, 8, 16)), "", 0, choose.choice(("", 2 * seconds)))
        for n, seconds in enumerate(choose.sample(range(60, 3000), 50))
    ]
    assert simulate(rows, **QUEUE) == simulate(rows, **QUEUE, match={"when": "true"})


def test_jobs_that_can_never_run_are_reported_and_hold_up_no_other():
    rows = [("huge", 0, 1, 40), ("wide", 0, 1, 24), ("banned", 0, 1, 1, "x"), ("fine", 900, 1, 16)]
    rule = {"name": "not-x", "require": "object.metadata.namespace != 'x'", "message": "Not here."}
    fleet = leaves({"a": 2}) + leaves({"b": 2}, gpus=4)
    summary, schedule = simulate(rows, fleet=fleet, rules=[rule])
    assert {job: run[0] for job, run in schedule.items()} == {"fine": 900}
    reasons = {job["jobId"]: job["reason"] for job in summary["neverRan"]}
    assert reasons.keys() == {"huge", "wide", "banned"}
    assert reasons["huge"] == "It needs more GPUs than the fleet's 24."
    assert "needs 3" in reasons["wide"]
    assert "Not here." in reasons["banned"]
    shown = run(*inputs(rows, fleet, rules=[rule])).stdout
    assert "3 jobs never ran" in shown
    assert "huge (40 GPUs): It needs more GPUs" in shown


def test_a_history_of_which_nothing_runs_is_still_reported():
    result = run(*inputs([("huge", 0, 1, 40)]), "--html=page.html")
    assert result.stdout.startswith("0 of 1 job ran")
    assert "1 job never ran" in Path("page.html").read_text()


def test_the_fleet_starts_idle_with_its_taints_tolerated_and_no_node_out_of_service():
    taint = {"key": GPU, "effect": "NoSchedule"}
    fleet = [
        node("a", cordoned=True),
        node("b", taints=[taint]),
        node("c", gpus=0),
        pod("p", on="b"),
    ]
    summary, schedule = simulate([("x", 0, 5, 8), ("y", 0, 5, 8)], fleet=fleet)
    assert schedule == {"x": (0, 5, ["b"]), "y": (5, 10, ["b"])}
    assert (summary["nodes"], summary["gpus"]) == (1, 8)


def test_names_stay_text_in_every_output():
    odd = "=<script>[bold]\x1b[2j"
    rows = [(odd, 0, 5, 1, odd), ("plain", 0, 5, 1, "équipe"), (odd, 0, 5, 99)]
    shown = run(*inputs(rows), "--html=page.html", "--schedule=out.csv").stdout
    as_text, page = odd.replace("\x1b", r"\x1b"), Path("page.html").read_text()
    assert shown.count(as_text) == 2
    assert page.count(as_text.replace("<", "&lt;").replace(">", "&gt;")) == 2
    assert page.count("<script") == 1
    assert f"\n'{as_text},0,5," in Path("out.csv").read_text()


def charts():
    found = re.findall(
        r'aria-label="([^"]*)\. The arrow.*?data-chart="(.*?)"', Path("page.html").read_text()
    )
    return {
        title: {line["name"]: line["values"] for line in json.loads(unescape(chart))["lines"]}
        for title, chart in found
    }


def test_the_page_charts_use_over_time():
    run(*inputs([("x", 0, 120, 16), ("y", 120, 120, 32)]), "--html=page.html")
    assert charts()["GPUs in use"]["Gangs"] == [16] * 120 + [32] * 120


def test_the_page_tells_gpus_that_are_used_from_nodes_that_are_held():
    run(*inputs([(name, 0, 60, 6) for name in "wxyz"]), "--html=page.html")
    page = Path("page.html").read_text()
    assert "GPU time used</dt><dd>75%" in page
    assert "Node time held</dt><dd>100%" in page


def test_the_page_has_both_policies_on_the_same_axes():
    args = inputs([(name, 0, 600, 16) for name in "xyz"], leaves({"a": 3, "b": 3}))
    run(*args, against(colocate={"strength": "preferred"}), "--html=page.html")
    in_use = charts()["GPUs in use"]
    assert (in_use["A"], in_use["B"]) == ([32] * 120 + [16] * 120, [48] * 120 + [0] * 120)


def test_the_page_names_its_inputs_and_a_policy_that_matches_no_job():
    args = inputs([("x", 0, 5, 8)], match={"namespaces": ["nobody"]})
    run(*args, "--html=page.html")
    page = Path("page.html").read_text()
    assert re.search(rf"{args[1]} on .* · policies · simulated \d{{4}}-", page)
    assert "policies: PlacementPolicy/site matches no job" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--schedule=jobs.csv"], "--schedule would overwrite the TRACE file"),
        (["--html=x", "--schedule=x"], "--html would overwrite the --schedule file"),
        (["--html=no/page.html"], "no/page.html: can't be written: no such folder"),
        (["--runs=fleet.json"], "--runs would overwrite the --nodes file"),
        (["--checkpoint=10"], "10 has no unit"),
        (["--slowdown=bottom=0.2"], "such as bottom=20%"),
        (["--slowdown=bottom=1%", "--slowdown=bottom=2%"], "'bottom' is given twice"),
        (["--slowdown=botom=5%"], "did you mean 'bottom'?"),
        (["--slowdown=layer-4=5%"], "No node has the level 'layer-4'"),
        (["--against=absent"], "absent: "),
        (["--limit-factor=0"], "--limit-factor"),
        (["--limit-factor=nan"], "nan is not a number"),
        (["--nodes=absent.json"], "absent.json: no such file"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(options, message):
    args = inputs([("x", 0, 1, 1)])
    before = Path("jobs.csv").read_bytes()
    result = run(*args, *options, exit_code=2)
    assert (message in result.stderr, result.stdout) == (True, "")
    assert Path("jobs.csv").read_bytes() == before


def test_a_fleet_with_no_accelerator_is_refused():
    result = run(*inputs([("x", 0, 1, 1)], [node("a", gpus=0)]), exit_code=2)
    assert "fleet.json: has no node in service with an accelerator" in result.stderr


def test_only_a_terminal_gets_a_progress_bar():
    args = inputs([("x", 0, 1, 1), ("y", 5, 1, 1)])
    assert run(*args).stderr == ""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "webhook", *args, "--format=json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, timeout=60, check=True)
    os.close(theirs)
    drawn = b""
    with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
        while piece := terminal.read(4096):
            drawn += piece
    assert b"1/2" in drawn
    assert b"2/2" in drawn
    assert json.loads(done.stdout)["jobs"] == 2
