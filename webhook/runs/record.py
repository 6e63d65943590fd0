"""A run, and how runs are packed. This is a stored format: fields may only be added, at the end."""

import zlib
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import pairwise

import msgspec

VERSION = 1
_MOST_UNPACKED_BYTES = 8 * 2**20


class Outcome(StrEnum):
    """Where a gang's pods end in several ways, the first of these counts."""

    INTERRUPTED = "Interrupted"  # by closeranks, kube-scheduler, a drain or a lost node
    FAILED = "Failed"
    SUCCEEDED = "Succeeded"
    DELETED = "Deleted"  # or suspended or scaled down, by its owner or its controller
    UNKNOWN = "Unknown"  # its pods went while no replica was watching


class Run(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """From the binding of a gang's first pod to the end of its last. Times are Unix seconds."""

    id: str
    gang: str  # a digest that its other runs share. Empty for a single pod.
    kind: str
    name: str
    pod: str  # the name of a single pod
    user: str
    share: str
    instance_type: str
    priority: int
    time_limit: int
    submitted: int  # when its first pod was created
    start: int
    steps: tuple[tuple[int, float], ...]  # seconds after the start, and accelerators from then on
    accelerators: int  # the most at once
    pods: int  # likewise
    domains: tuple[tuple[str, tuple[str, ...]], ...]  # by level, from broad to narrow
    outcome: Outcome | None = None  # None while it runs
    reason: str = ""
    stops: int = 0  # how often in a row its workload has been interrupted, this run included

    @property
    def changed_at(self) -> int:
        return self.start + self.steps[-1][0]

    @property
    def end(self) -> int | None:
        return self.changed_at if self.outcome else None

    def spans(self, since: float, until: float) -> Iterator[tuple[float, float, float]]:
        """What it held between those moments: accelerators, from when, and to when."""
        for (first, held), (last, _) in pairwise((*self.steps, (until - self.start, 0))):
            start, end = max(self.start + first, since), min(self.start + last, until)
            if held and start < end:
                yield held, start, end

    def accelerator_seconds(self, since: float, until: float) -> float:
        return sum(held * (end - start) for held, start, end in self.spans(since, until))


_decode = msgspec.json.Decoder(list[Run]).decode


def pack(runs: Sequence[Run]) -> bytes:
    return zlib.compress(msgspec.json.encode(runs))


def unpack(packed: bytes) -> list[Run]:
    """Raises ValueError."""
    try:
        runs = _decode(zlib.decompressobj().decompress(packed, _MOST_UNPACKED_BYTES))
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not all(run.steps for run in runs):
        raise ValueError("a run has no steps")
    return runs
