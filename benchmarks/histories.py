"""The public traces, and the fleets that they run on."""

import math
import os
import random
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from benchmarks.baselines import NODE_GPUS, Host
from tests import builders
from webhook.simulate.history import History, read_history
from webhook.workloads.objects import Json

FOLDER = "CLOSERANKS_TRACES"
ITP = tuple(f"itp/cluster0{number}" for number in (1, 2, 3, 4, 6))
LEAF_NODES = 8
JITTER_SECONDS = 600

_LOADS = 0.7, 0.55
# These take minutes each, so each has one fleet.
_NODES = {"philly/philly": 88, "theta/theta_2022_scaled": 136}


@cache
def history(trace: str, copy: int = 0) -> History:
    """Copy 0 is the trace itself. In any other, each job arrives a little later, at random."""
    if not copy:
        return read_history(Path(os.environ[FOLDER], f"{trace}.csv"))
    original, jitter = history(trace), random.Random(copy)
    jobs = (
        job._replace(submitted=job.submitted + jitter.randrange(JITTER_SECONDS))
        for job in original.jobs
    )
    return original._replace(jobs=sorted(jobs, key=lambda job: job.submitted))


def fleet_sizes(trace: str) -> list[int]:
    """No trace says how large its cluster was. For each load, this is the fewest whole leaves that
    the mean demand fills no further. It is at least two, and holds the largest job."""
    if trace in _NODES:
        return [_NODES[trace]]
    jobs = history(trace).jobs
    demand = sum(job.gpus * job.seconds for job in jobs) / (jobs[-1].submitted - jobs[0].submitted)
    leaf = LEAF_NODES * NODE_GPUS
    least = max(2 * leaf, *(job.gpus for job in jobs))
    return sorted({LEAF_NODES * math.ceil(max(demand / load, least) / leaf) for load in _LOADS})


def node_list(hosts: Sequence[Host]) -> Json:
    layers = builders.LAYER_1, builders.LAYER_2, builders.LAYER_3
    nodes = [
        builders.node(name, dict(zip(layers, ("core", spine, leaf), strict=True)))
        for spine, leaf, name in hosts
    ]
    return {"apiVersion": "v1", "kind": "List", "items": nodes}


def fleet(nodes: int) -> list[Host]:
    return [Host("spine", f"leaf-{n // LEAF_NODES:03}", f"node-{n:04}") for n in range(nodes)]
