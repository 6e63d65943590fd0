"""`simulate` with node faults and windows."""

import csv
import json

import pytest

from tests.builders import leaves
from tests.manifests.samples import closeranks, write
from tests.troubled_nodes import HOUR, PROBATION, marked, window
from webhook.capacity.snapshot import add_object
from webhook.policy.loading import load_policies
from webhook.simulate.history import Job
from webhook.simulate.nodes import load_sites
from webhook.simulate.simulation import simulate

HEADER = "job_id,submission_time,duration,num_gpu,limit,movable\n"


@pytest.fixture
def run(tmp_path):
    def simulated(jobs, *policies, faults="", sizes=None):
        """The result, and each run as its job, start, end, nodes and outcome."""
        fleet = {"apiVersion": "v1", "kind": "List", "items": leaves(sizes or {"a": 2, "b": 3})}
        files = {f"policies/{n}.json": json.dumps(each) for n, each in enumerate(policies)}
        files |= {"jobs.csv": HEADER + jobs, "fleet.json": json.dumps(fleet), "faults.csv": faults}
        folder, runs = write(tmp_path, files), tmp_path / "runs.csv"
        flags = ["--nodes", folder / "fleet.json", "--runs", runs, "--format=json"]
        flags += ["--policies", folder / "policies"] * bool(policies)
        flags += ["--faults", folder / "faults.csv"] * bool(faults)
        result = closeranks("simulate", folder / "jobs.csv", *flags)
        rows = [] if result.exit_code else list(csv.reader(runs.read_text().splitlines()))[1:]
        return result, [(j, round(float(s)), round(float(e)), n, o) for j, s, e, n, o, *_ in rows]

    return simulated


@pytest.mark.parametrize(
    "faults",
    [
        "node,start,end\na-00,100,5000\n",
        "Duration;Node Name;Start\r\n1h;a-00;100\r\n1h;a-00;200\r\n",
        "node,start,end\na-00,100,\n",
    ],
)
def test_a_fault_restarts_the_gang_on_its_node_elsewhere(run, faults):
    result, runs = run("1,0,1000,16,,\n", faults=faults)

    assert runs[0] == ("1", 0, 100, "a-00 a-01", "fault")
    assert runs[1][3:] == ("b-00 b-01", "finished")
    summary = json.loads(result.stdout)
    assert (summary["gangInterruptions"], summary["lostGpuHours"]) == (1, round(1600 / HOUR, 3))


def test_a_cordon_stops_nothing_and_a_job_waits_for_its_end(run):
    faults = "node,start,end,cordon\na-00,100,100000,true\n"

    _, runs = run("1,0,1000,16,,\n2,200,10,16,,\n", faults=faults, sizes={"a": 2})

    assert [each[:3] for each in runs] == [("1", 0, 1000), ("2", 100_000, 100_010)]


@pytest.mark.parametrize(("policies", "leaf"), [((), "a"), ((PROBATION,), "b")])
def test_probation_follows_a_fault_before_the_history(run, policies, leaf):
    _, [only] = run("1,9000,10,16,,\n", *policies, faults="node,start,end\na-00,0,100\n")

    assert only[3][0] == leaf


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("z-00,1,2", "node 'z-00' is not in service"),
        ("a-00,soon,2", "start 'soon' should be"),
        ("a-00,5,2", "it ends before it starts"),
    ],
)
def test_a_bad_fault_is_refused_with_its_line(run, row, reason):
    result, _ = run("1,0,10,16,,\n", faults=f"node,start,end\n{row}\n")

    assert (result.exit_code, f"faults.csv:2: {reason}" in result.stderr) == (2, True)


@pytest.mark.parametrize("zero", [0, 1_800_000_000])
def test_a_window_binds_gangs_and_packed_pods_however_long_it_is(run, zero):
    jobs = f"1,{zero},60,1,2h\n2,{zero},60,16,2h\n3,{zero},60,16,30m\n4,{zero + 90},60,1,30m\n"

    _, runs = run(jobs, window(start=zero + HOUR, duration="2d"), sizes={"a": 2})

    starts = [start - zero for _, start, *_ in runs]
    assert (sorted(starts[:2]), starts[2:]) == ([49 * HOUR, 49 * HOUR + 60], [0, 90])


@pytest.mark.parametrize("gpus", [1, 16])
@pytest.mark.parametrize(
    ("movable", "drain", "stopped"),
    [
        ("true", False, [(30 * HOUR - 1800, "move")]),
        ("", True, [(30 * HOUR, "maintenance")]),
        ("", False, []),
    ],
)
def test_what_runs_into_a_window(run, gpus, movable, drain, stopped):
    _, runs = run(f"1,0,40h,{gpus},,{movable}\n", window(start=30 * HOUR, drain=drain))

    assert [(end, outcome) for _, _, end, _, outcome in runs[:-1]] == stopped
    assert runs[-1][3][0] == ("b" if stopped else "a")


def test_movable_work_is_left_alone_if_it_ends_in_time_or_has_nowhere_to_go(run):
    closing = window(start=30 * HOUR)

    assert len(run("1,0,1790m,16,1795m,true\n", closing)[1]) == 1
    assert len(run("1,0,31h,16,,true\n", closing, sizes={"a": 2, "b": 1})[1]) == 1


def test_a_window_outside_the_history_gets_a_warning(run):
    result, _ = run("1,0,10,16,,\n", window())

    assert "takes no node away during the history, which begins at 1970-01-01" in result.stderr


@pytest.mark.parametrize(("movable", "stopped_at"), [(True, [100 + 122]), (False, [])])
@pytest.mark.parametrize("gpus", [1, 16])
def test_only_movable_work_leaves_a_node_that_stays_unwell(tmp_path, gpus, movable, stopped_at):
    nodes = leaves({"a": 2, "b": 3})
    write(
        tmp_path, {"fleet.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes})}
    )
    [site] = load_sites(tmp_path / "fleet.json", load_policies())
    jobs = [Job("1", 0, 1000, gpus, movable=movable), Job("2", 1, 99, 1)]

    run = simulate(jobs, site, on_job_done=lambda: add_object(site.fleet, marked(nodes[0]))).runs[0]

    assert [each.end for each in run.interrupted] == stopped_at
    assert ("a-00" in run.nodes) != movable
