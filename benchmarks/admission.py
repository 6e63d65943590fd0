"""`closeranks serve` under load, beside OPA and beside itself at ten times the size."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

from benchmarks import servers
from benchmarks.load import CONNECTIONS, Sample, Target, megabytes, send
from benchmarks.servers import Served
from benchmarks.tables import Check, Report, Table, at_most, beside, duration
from benchmarks.world import PODS_A_NODE

SMALL, LARGE = 5000, 50_000

# Turns are short, so that a busy neighbour slows all sides alike.
_TURNS, _TURN_SECONDS = 4, 2.5
_SOAK_EVENTS = 100_000  # twice over, which replaces about a third of the pods

_Load = tuple[Target, Iterator[bytes]]


def _in_turns(loads: dict[str, _Load]) -> dict[str, Sample]:
    samples = dict.fromkeys(loads, Sample())
    for load in loads.values():
        send(*load, seconds=0.5)
    for _ in range(_TURNS):
        for name, load in loads.items():
            samples[name] += send(*load, _TURN_SECONDS)
    return samples


def _through_a_relist(served: Served, bodies: Iterator[bytes]) -> Sample:
    served.feed.expire()
    return send(served.mutate, bodies, 0, lambda: served.feed.busy)


def _megabytes_after_churn(served: Served, bodies: Iterator[bytes]) -> float:
    served.feed.flood(_SOAK_EVENTS)
    send(served.mutate, bodies, 0, lambda: served.feed.busy)
    return megabytes(served.replica, peak=False)


def _row(name: str, sample: Sample) -> tuple[str, ...]:
    latencies = (duration(sample.percentile(rank)) for rank in (50, 99, 100))
    return name, duration(sample.cpu_each), f"{sample.per_second:,.0f}", *latencies


def _ratio(measure: str, ours: float, theirs: float, limit: float) -> Check:
    return at_most(measure, beside(ours, theirs), ours / theirs, limit)


def run() -> Report:
    reviews, novelties = servers.reviews(), servers.reviews(repeating=False)
    bodies = cycle(reviews)
    with (
        servers.closeranks(SMALL) as small,
        servers.closeranks(LARGE) as large,
        servers.opa() as opa,
        servers.opa(log_level="error") as quiet_opa,
    ):
        validate = replace(small.mutate, path="/validate?timeout=10s", expected=b'"allowed":true')
        loads: dict[str, _Load] = {
            f"closeranks, {SMALL:,} nodes": (small.mutate, cycle(reviews)),
            "OPA, a static patch": (opa, bodies),
            f"closeranks, {LARGE:,} nodes": (large.mutate, cycle(reviews)),
            "OPA, with no request log": (quiet_opa, bodies),
            f"closeranks, {SMALL:,} nodes, every shape new": (small.mutate, cycle(novelties)),
            f"closeranks, {SMALL:,} nodes, `/validate`": (validate, bodies),
        }
        samples = _in_turns(loads)
        if small.stale_answers() or large.stale_answers():
            raise AssertionError("an index went stale, so the samples lack some picks")
        relist = _through_a_relist(small, bodies)
        before, after = (_megabytes_after_churn(small, bodies) for _ in range(2))
        stale_answers = small.stale_answers()
        peak, large_peak = (megabytes(each.replica, peak=True) for each in (small, large))
    ours, theirs, tenfold, *_ = samples.values()
    samples[f"closeranks, {SMALL:,} nodes, during a relist"] = relist
    p99 = ours.percentile(99)
    checks = [
        _ratio("Server CPU for one admission, beside OPA", ours.cpu_each, theirs.cpu_each, 1),
        _ratio(f"p99 at {CONNECTIONS} connections, beside OPA", p99, theirs.percentile(99), 1),
        _ratio("p99 during a full relist, beside its own", relist.percentile(99), p99, 3),
        Check(
            "Reviews answered from a stale index",
            f"through a relist of {duration(relist.seconds)} and the soak",
            *("at most 0", f"{stale_answers:,}", not stale_answers),
        ),
        _ratio(f"CPU at {LARGE:,} nodes, beside {SMALL:,}", tenfold.cpu_each, ours.cpu_each, 2),
        at_most(
            f"Peak memory at {SMALL:,} nodes and {SMALL * PODS_A_NODE:,} pods",
            "through the load, a relist and the soak",
            *(peak, 220, " MB"),
        ),
        at_most(
            f"Memory after a second {_SOAK_EVENTS:,} pod events under load, beside the first",
            f"{after:,.0f} MB against {before:,.0f} MB",
            *(after / before, 1.03),
        ),
        at_most(
            "Peak memory at ten times the size",
            f"{large_peak:,.0f} MB against {peak:,.0f} MB",
            *(large_peak / peak, 10),
        ),
    ]
    header = ("Server", "CPU a review", "Reviews a second", "p50", "p99", "Slowest")
    starts = [
        (f"{nodes:,}", f"{nodes * PODS_A_NODE:,}", duration(served.seconds_to_ready))
        for nodes, served in ((SMALL, small), (LARGE, large))
    ]
    details = [
        Table(header, [_row(*each) for each in samples.items()]),
        Table(("Nodes", "Pods", "From start to ready"), starts),
    ]
    return Report(checks, details)
