"""Models of Kueue's and Slurm's queues, written from their source and documents.

Each has one queue, no quotas and no priorities. A job of more than one node takes whole nodes in
one domain, of the narrowest level at which some domain is large enough, as it does with closeranks.
Kueue is tuned unless its class says otherwise: a job of one pod asks for a leaf too.
"""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.simulate.history import Job
from webhook.simulate.runs import Run

NODE_GPUS = 8


class Host(NamedTuple):
    spine: str
    leaf: str
    name: str


def nodes_for(job: Job) -> int:
    return -(-job.gpus // NODE_GPUS)


def _each(job: Job) -> int:
    return min(job.gpus, NODE_GPUS)


class Queue:
    """The clock and the nodes. A subclass decides who starts."""

    def __init__(self, hosts: Sequence[Host], *, topology: bool = True) -> None:
        self.hosts = sorted(hosts)
        self.now = 0.0
        self.wake_at = math.inf
        self.free = np.full(len(hosts), NODE_GPUS)
        self.running: list[tuple[float, int, Job, Ids]] = []  # a heap, by end
        self._runs: list[Run] = []
        depths = (2, 1, 0) if topology else (0,)
        # For each level from the narrowest, the number of each host's domain.
        self.levels = [
            np.unique(["/".join(host[:depth]) for host in self.hosts], return_inverse=True)[1]
            for depth in depths
        ]
        self.depth_for = cache(self._depth_for)

    def run(self, jobs: Sequence[Job]) -> list[Run]:
        coming = deque(job for job in jobs if nodes_for(job) <= len(self.hosts))
        while coming or self.running or self.wake_at < math.inf:
            arrival = coming[0].submitted if coming else math.inf
            ending = self.running[0][0] if self.running else math.inf
            self.now = min(arrival, ending, self.wake_at)
            while self.running and self.running[0][0] <= self.now:
                *_, job, nodes = heapq.heappop(self.running)
                self.free[nodes] += _each(job)
            while coming and coming[0].submitted <= self.now:
                self.enqueue(coming.popleft())
            self.schedule(changed=self.now == min(arrival, ending))
        return self._runs

    def enqueue(self, job: Job) -> None:
        raise NotImplementedError

    def schedule(self, *, changed: bool) -> None:
        raise NotImplementedError

    def start(self, job: Job, among: Mask | None = None) -> bool:
        fits = self.free >= _each(job)
        nodes = self.place(job, fits if among is None else fits & among)
        if nodes is None:
            return False
        self.free[nodes] -= _each(job)
        end = self.now + job.seconds
        heapq.heappush(self.running, (end, len(self._runs), job, nodes))
        self._runs.append(Run(job, self.now, end, [self.hosts[node].name for node in nodes]))
        return True

    def place(self, job: Job, fits: Mask) -> Ids | None:
        """A gang takes the tightest domain, and inside it the roomiest leaves until one holds the
        rest. Kueue and Slurm's tree plugin agree on that."""
        wanted, candidates = nodes_for(job), np.flatnonzero(fits)
        if len(candidates) < wanted:
            return None
        if wanted == 1:
            return candidates[[self.choose_node(job, candidates)]]
        depth = self.depth_for(wanted)
        if np.bincount(self.levels[depth][candidates]).max() < wanted:
            return None
        for level in self.levels[depth::-1]:
            chosen = _fewest(np.bincount(level[candidates]).tolist(), wanted)
            candidates = np.concatenate([candidates[level[candidates] == each] for each in chosen])
        return candidates[:wanted]

    def choose_node(self, job: Job, candidates: Ids) -> int:
        """Which of the candidates a job of one node takes. In Kueue, one that asks for a leaf takes
        the leaf that holds the fewest pods of its size, and there the node that holds fewest."""
        pods, leaves = self.free[candidates] // job.gpus, self.levels[0][candidates]
        return int(np.lexsort((pods, leaves, np.bincount(leaves, pods)[leaves]))[0])

    def _depth_for(self, nodes: int) -> int:
        return next(d for d, level in enumerate(self.levels) if np.bincount(level).max() >= nodes)


def _fewest(counts: list[int], wanted: int) -> Iterator[int]:
    left = dict(enumerate(counts))
    while wanted > 0:
        enough = [each for each, count in left.items() if count >= wanted]
        yield (
            taken := min(enough, key=left.__getitem__)
            if enough
            else max(left, key=left.__getitem__)
        )
        wanted -= left.pop(taken)


class StrictFIFO(Queue):
    """A head that doesn't fit blocks all behind it."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        super().__init__(hosts)
        self._waiting: deque[Job] = deque()

    def enqueue(self, job: Job) -> None:
        self._waiting.append(job)

    def schedule(self, *, changed: bool) -> None:
        while self._waiting and self.start(self._waiting[0]):
            self._waiting.popleft()


class BestEffortFIFO(Queue):
    """Whatever fits starts, oldest first. Nothing is reserved."""

    def __init__(self, hosts: Sequence[Host], *, topology: bool = True) -> None:
        super().__init__(hosts, topology=topology)
        self._by_size: dict[int, deque[tuple[int, Job]]] = defaultdict(deque)
        self._arrivals = 0

    def enqueue(self, job: Job) -> None:
        self._arrivals += 1
        self._by_size[job.gpus].append((self._arrivals, job))

    def schedule(self, *, changed: bool) -> None:
        # Once a job doesn't fit, no later one of its size does.
        lines = [line for line in self._by_size.values() if line]
        while lines:
            line = min(lines, key=lambda line: line[0])
            if not (self.start(line[0][1]) and line.popleft() and line):
                lines = [other for other in lines if other is not line]


class Untuned(BestEffortFIFO):
    """Only gangs ask for a leaf. Any other job takes the tightest node, whatever its leaf."""

    def choose_node(self, job: Job, candidates: Ids) -> int:
        return int((self.free[candidates] // job.gpus).argmin())


class SlurmBackfill(Queue):
    """With the default `SchedulerParameters`. Every job that is planned has its nodes reserved."""

    _QUEUE_DEPTH, _MAX_JOB_TEST = 100, 500
    _INTERVAL, _RESOLUTION, _WINDOW, _NO_LIMIT = 30, 60, 86_400, 365 * 86_400

    def __init__(self, hosts: Sequence[Host]) -> None:
        super().__init__(hosts)
        self._waiting: deque[Job] = deque()

    def enqueue(self, job: Job) -> None:
        self._waiting.append(job)

    def schedule(self, *, changed: bool) -> None:
        waiting = self._waiting
        for _ in range(self._QUEUE_DEPTH if changed else 0):
            if not (waiting and self.start(waiting[0])):
                break
            waiting.popleft()
        if self.now >= self.wake_at:
            self.wake_at, changed = math.inf, self._backfill()
        # A pass over a cluster that hasn't changed is skipped, as Slurm skips it.
        if changed and waiting:
            self.wake_at = min(self.wake_at, (self.now // self._INTERVAL + 1) * self._INTERVAL)

    def choose_node(self, job: Job, candidates: Ids) -> int:
        """The tree plugin takes the leaf with the fewest nodes that fit, and its first node."""
        leaves = self.levels[0][candidates]
        return int(np.bincount(leaves)[leaves].argmin())

    def _backfill(self) -> bool:
        """Returns whether it started any job."""
        tested = deque(islice(self._waiting, self._MAX_JOB_TEST))
        reserved: list[tuple[int, float, float]] = []  # a node, from when, and until when
        reserved_from = np.full(len(self.hosts), math.inf)
        free_at, before = self._free_at(), len(self._waiting)
        while self._any_could_start(tested, reserved_from):  # or else the rest needs no plan
            job = tested.popleft()
            limit = self._limit(job)
            at, usable = self._earliest(job, limit, free_at[:, _each(job) - 1], reserved)
            if at == self.now and self.start(job, usable):
                self._waiting.remove(job)
                free_at = self._free_at()
            elif usable is not None and (nodes := self.place(job, usable)) is not None:
                step = self._RESOLUTION
                span = at // step * step, -(-(at + limit) // step) * step
                reserved += [(node, *span) for node in nodes.tolist()]
                reserved_from[nodes] = np.minimum(reserved_from[nodes], span[0])
        return len(self._waiting) < before

    def _any_could_start(self, jobs: deque[Job], reserved_from: np.ndarray) -> bool:
        """Drops from the end those that can't. More reservations would not change that."""
        refused: dict[int, float] = {}  # the shortest limit, by size
        while jobs:
            job, limit = jobs[-1], self._limit(jobs[-1])
            if limit < refused.get(job.gpus, math.inf):
                fits = (self.free >= _each(job)) & (reserved_from >= self.now + limit)
                if self.place(job, fits) is not None:
                    return True
                refused[job.gpus] = limit
            jobs.pop()
        return False

    def _limit(self, job: Job) -> int:
        return job.limit or self._NO_LIMIT

    def _free_at(self) -> np.ndarray:
        """For each node, when 1, 2, ... of its GPUs are free if each job ends at its limit."""
        ends: list[list[float]] = [[self.now] * free for free in self.free.tolist()]
        for end, _, job, nodes in self.running:
            at = max(end - job.seconds + self._limit(job), self.now + 1)
            for node in nodes.tolist():
                ends[node] += [at] * _each(job)
        return np.sort(ends)

    def _earliest(
        self, job: Job, limit: float, free_at: np.ndarray, reserved: list[tuple[int, float, float]]
    ) -> tuple[float, Mask | None]:
        nodes, starts, ends = np.array(reserved).reshape(-1, 3).T
        times = np.unique(np.concatenate([free_at, ends]))
        times = times[times <= self.now + self._WINDOW]
        usable = free_at[:, None] <= times
        which, when = np.nonzero((starts[:, None] < times + limit) & (times < ends[:, None]))
        usable[nodes[which].astype(int), when] = False
        wanted = nodes_for(job)
        level = self.levels[self.depth_for(wanted)]
        counts = np.add.reduceat(usable, np.flatnonzero(np.diff(level, prepend=-1)), dtype=int)
        if not len(possible := np.flatnonzero((counts >= wanted).any(axis=0))):
            return math.inf, None
        return times[possible[0]], usable[:, possible[0]]
