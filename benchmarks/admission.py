"""`closeranks serve` under load, beside OPA and beside itself at ten times the size."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import cycle

from benchmarks import servers
from benchmarks.load import Sample, in_turns, megabytes, send
from benchmarks.servers import Served
from benchmarks.tables import Check, Report, Table, at_most, duration, ratio
from benchmarks.world import PODS_A_NODE
from tests.builders import ZONE, Json, policy

SMALL, LARGE = 5000, 50_000

_SOAK_EVENTS = 100_000  # twice over, which replaces about a third of the pods
_TEAMS = 20


def _features() -> list[Json]:
    """Shares, moves, time limits, probation, and a window that begins in six hours."""
    teams = [f"team-{number}" for number in range(_TEAMS)]
    window = {
        "nodeSelector": {"matchLabels": {ZONE: "zone-0"}},
        "start": (datetime.now(UTC) + timedelta(hours=6)).isoformat(timespec="seconds"),
        "duration": "4h",
    }
    return [
        *(policy(team, "Share", match={"namespaces": [team]}, accelerators="5%") for team in teams),
        policy(gang={"movable": True, "timeLimit": "4h"}),
        policy("new-nodes", "NodeHealth", probation="1h"),
        policy("firmware", "MaintenanceWindow", **window),
    ]


def _through_a_relist(served: Served, bodies: Iterator[bytes]) -> Sample:
    served.feed.expire()
    return send(served.mutate, bodies, 0, lambda: served.feed.busy)


def _megabytes_after_churn(served: Served, bodies: Iterator[bytes]) -> float:
    served.feed.flood(_SOAK_EVENTS)
    send(served.mutate, bodies, 0, lambda: served.feed.busy)
    return megabytes(served.replica, peak=False)


def _row(name: str, sample: Sample) -> tuple[str, ...]:
    latencies = (duration(sample.percentile(rank)) for rank in (50, 99))
    return name, duration(sample.cpu_each), f"{sample.per_second:,.0f}", *latencies


def run() -> Report:
    reviews = servers.reviews()
    with (
        servers.closeranks(SMALL) as small,
        servers.closeranks(SMALL, policies=_features()) as featured,
        servers.closeranks(LARGE) as large,
        servers.opa() as opa,
    ):
        served = {
            f"{SMALL:,} nodes": small,
            f"{SMALL:,} nodes, every feature": featured,
            f"{LARGE:,} nodes": large,
        }
        validate = replace(small.mutate, path="/validate?timeout=10s", expected=b'"allowed":true')
        targets = {f"closeranks, {name}": each.mutate for name, each in served.items()}
        targets |= {f"closeranks, {SMALL:,} nodes, `/validate`": validate, "OPA": opa}
        samples = in_turns([(target, cycle(reviews)) for target in targets.values()])
        for each in served.values():
            each.check_fresh()
        bodies = cycle(reviews)
        relist = _through_a_relist(featured, bodies)
        before, after = (_megabytes_after_churn(featured, bodies) for _ in range(2))
        stale_answers = featured.stale_answers()
        peaks = {name: megabytes(each.replica, peak=True) for name, each in served.items()}
    ours, with_features, tenfold, _, theirs = samples
    p99s = relist.percentile(99), with_features.percentile(99)
    checks = [
        ratio("CPU for a review, beside OPA", ours.cpu_each, theirs.cpu_each, 1.7),
        ratio(f"CPU at {LARGE:,} nodes, beside {SMALL:,}", tenfold.cpu_each, ours.cpu_each, 2.5),
        ratio("p99 during a full relist, beside its own", *p99s, 3),
        Check(
            "Reviews answered from a stale index",
            f"through a relist of {duration(relist.seconds)} and the soak",
            *("at most 0", f"{stale_answers:,}", not stale_answers),
        ),
        at_most(
            f"Peak memory at {SMALL:,} nodes and {SMALL * PODS_A_NODE:,} pods, every feature",
            "through the load, a relist and the soak",
            *(peaks[f"{SMALL:,} nodes, every feature"], 240, " MB"),
        ),
        at_most(
            f"Memory after a second {_SOAK_EVENTS:,} pod events under load, beside the first",
            f"{after:,.0f} MB against {before:,.0f} MB",
            *(after / before, 1.05),
        ),
    ]
    header = ("Server", "CPU a review", "Reviews a second", "p50", "p99")
    sizes = [
        (name, duration(each.seconds_to_ready), f"{peaks[name]:,.0f} MB")
        for name, each in served.items()
    ]
    details = [
        Table(header, list(map(_row, targets, samples))),
        Table(("Cluster", "From start to ready", "Peak memory"), sizes),
    ]
    return Report(checks, details)
