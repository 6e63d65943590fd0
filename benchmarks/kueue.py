"""closeranks beside the real Kueue, each on a control plane of its own."""

from statistics import fmean

from benchmarks import replay, scale, single_pods, start
from benchmarks.sides import with_closeranks, with_kueue
from benchmarks.tables import Report, Table, at_most, beside, duration, number
from tests import builders
from tests.harness import ControlPlane
from tests.harness.gangs import create_all
from tests.harness.launching import why_not

_SIDES = with_closeranks, with_kueue
_LEAF_SIZE = 16


def _replays() -> tuple[list[float], list[str]]:
    outcomes = [replay.replay("", side) for side in _SIDES]
    together = [f"{each.in_one_leaf} of {replay.JOBS}" for each in outcomes]
    return [fmean(each.waits) for each in outcomes], together


def _small_pods() -> list[list[single_pods.Damage]]:
    results = []
    for side in (single_pods.TWO_REPLICAS, with_kueue):
        with ControlPlane() as cluster:
            create_all(cluster, nodes := replay.fleet())
            results.append(single_pods.each_arrival(cluster, nodes, side))
    return results


def run() -> Report:
    if reason := why_not("kueue"):
        return Report(skipped=reason)
    waits, together = _replays()
    starts = start.medians(with_kueue)
    damages = _small_pods()
    fleet = builders.leaves({f"leaf{n}": _LEAF_SIZE for n in range(scale.NODES // _LEAF_SIZE)})
    bursts = [scale.burst(side, fleet) for side in _SIDES]
    in_burst = f"{scale.JOBS} Jobs at once on {scale.NODES:,} nodes"
    in_small = f"Nodes broken by {single_pods.JOBS} one-GPU Jobs"
    rows = [
        ("The replay: Jobs that finish in one leaf", *together),
        *(
            (f"{in_small}: {name.lower()}", ours.broken_nodes, theirs.broken_nodes)
            for name, ours, theirs in zip(single_pods.ARRIVALS, *damages, strict=True)
        ),
        (f"{in_burst}: until all are bound", *(duration(each.seconds) for each in bursts)),
        ("Of those, in one leaf", *(each.in_one_leaf for each in bursts)),
        ("Its own process's CPU meanwhile", *(duration(each.cpu_seconds) for each in bursts)),
        ("Its peak memory", *(f"{number(each.peak_megabytes)} MB" for each in bursts)),
    ]
    measures = {"Mean wait in the replay": waits, f"A {start.PODS}-pod start, median": starts}
    checks = [
        at_most(f"{title}, beside Kueue", beside(ours, theirs), ours / theirs, 0.4)
        for title, (ours, theirs) in measures.items()
    ]
    return Report(checks, [Table(("Measure", "closeranks", "Kueue"), rows)])
