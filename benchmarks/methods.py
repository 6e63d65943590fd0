"""Each way to run a trace: the real scheduler under some settings, or a model of another queue."""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.baselines import BestEffortFIFO, Host, Queue, SlurmBackfill, StrictFIFO, Untuned
from benchmarks.histories import node_list
from tests import builders
from webhook.policy.loading import load_policies
from webhook.simulate.history import Job
from webhook.simulate.nodes import Site, load_sites
from webhook.simulate.progress import Costs
from webhook.simulate.runs import Run
from webhook.simulate.simulation import simulate
from webhook.workloads.objects import Json

LIMIT_FACTOR = 2
CHECKPOINT_SECONDS = 600  # of work that is movable
BASELINE, NO_TOPOLOGY = "kueue", "anywhere"


class Method(NamedTuple):
    title: str
    play: Callable[[Sequence[Host], Sequence[Job]], list[Run]]
    limits: bool = False  # gives each job that has none LIMIT_FACTOR times its run time


def site_of(hosts: Sequence[Host], *resources: Json) -> Site:
    with TemporaryDirectory() as folder:
        policies, fleet = Path(folder, "policies"), Path(folder, "fleet.json")
        policies.mkdir()
        for number, resource in enumerate(resources):
            (policies / f"{number}.json").write_text(json.dumps(resource))
        fleet.write_text(json.dumps(node_list(hosts)))
        [site] = load_sites(fleet, load_policies(policies))
    return site


def _closeranks(
    spec: Json,
    hosts: Sequence[Host],
    jobs: Sequence[Job],
    checkpoint: float = math.inf,
    forecasts: bool = False,
) -> list[Run]:
    """`spec` is that of a PlacementPolicy for all work."""
    site = site_of(hosts, builders.policy(**spec)) if spec else site_of(hosts)
    return simulate(jobs, site, costs=Costs(checkpoint), forecasts=forecasts).runs


def _model(
    queue: Callable[[Sequence[Host]], Queue], hosts: Sequence[Host], jobs: Sequence[Job]
) -> list[Run]:
    return queue(hosts).run(jobs)


_QUEUE = partial(_closeranks, {"singlePods": "queue"}, forecasts=True)
_MOVABLE = {"gang": {"movable": True}}
_MOVES = partial(_closeranks, _MOVABLE, checkpoint=CHECKPOINT_SECONDS)
_BOTH = partial(_closeranks, _MOVABLE | {"singlePods": "queue"}, checkpoint=CHECKPOINT_SECONDS)
WITH_MOVES = {
    "moves": Method("closeranks, moves", _MOVES),
    "queue-limits-moves": Method("closeranks, queue, time limits, moves", _BOTH, limits=True),
}
OURS = {
    "default": Method("closeranks, no settings", partial(_closeranks, {})),
    "queue-limits": Method("closeranks, queue, time limits", _QUEUE, limits=True),
    **WITH_MOVES,
}
METHODS = {
    BASELINE: Method("Kueue, tuned", partial(_model, BestEffortFIFO)),
    "untuned": Method("Kueue, untuned", partial(_model, Untuned)),
    "strict": Method("Kueue, tuned, StrictFIFO", partial(_model, StrictFIFO)),
    "slurm": Method("Slurm's backfill", partial(_model, SlurmBackfill)),
    "slurm-limits": Method("Slurm's backfill, time limits", partial(_model, SlurmBackfill), True),
    **OURS,
    NO_TOPOLOGY: Method("No topology", partial(_model, partial(Untuned, topology=False))),
}
