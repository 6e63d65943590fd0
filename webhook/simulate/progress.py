"""How far a job gets in each of its runs."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.simulate.nodes import Site


class Costs(NamedTuple):
    """What a restart and a long network path take from a job. A history can't say."""

    checkpoint: float = math.inf  # the most seconds that a restart loses
    slowdowns: Mapping[str, float] = {}  # by level, the share that spanning it adds to a run time


class Interruption(NamedTuple):
    """A run that was stopped."""

    start: float
    end: float
    nodes: Sequence[str]
    lost_seconds: float  # of those, the last
    work_seconds: float  # how much of the job's run time the rest got done
    reason: str = ""  # of its eviction


class Progress:
    def __init__(self, costs: Costs, site: Site) -> None:
        self._checkpoint = costs.checkpoint
        self._slowdowns = [(site.domains(level), by) for level, by in costs.slowdowns.items()]

    def seconds_left(
        self, seconds: float, earlier: Sequence[Interruption], nodes: Sequence[str]
    ) -> float:
        """For a job with that run time, which starts on `nodes`."""
        work = max(seconds - sum(run.work_seconds for run in earlier), 0)
        return round(work * self._stretch(nodes), 3)

    def interrupt(
        self, start: float, end: float, nodes: Sequence[str], reason: str
    ) -> Interruption:
        lost = min(end - start, self._checkpoint)
        work = (end - start - lost) / self._stretch(nodes)
        return Interruption(start, end, nodes, lost, work, reason)

    def _stretch(self, nodes: Sequence[str]) -> float:
        """A gang runs at the speed of its longest path, so slowdowns don't add up."""
        spanned = (by for domains, by in self._slowdowns if spans(nodes, domains))
        return 1 + max(spanned, default=0)


def spans(nodes: Sequence[str], domains: Mapping[str, tuple[str, ...]]) -> bool:
    """A node that is in no domain is near no other."""
    return len({domains.get(node, node) for node in nodes}) > 1
