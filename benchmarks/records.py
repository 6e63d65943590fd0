"""What 200,000 runs take in the API server, and what they cost a new leader."""

import base64
import random

from benchmarks.tables import Report, at_most, duration
from benchmarks.timing import seconds_of
from webhook.controllers.run_logs import MOST_BYTES, RUNS_PER_LOG
from webhook.runs.pods import digest
from webhook.runs.record import Outcome, Run, pack, unpack
from webhook.runs.recorder import Recorder

RUNS = 200_000


def made_up(chance: random.Random, number: int) -> tuple[Run, Run]:
    """A run as it is stored at its start, and at its end. One in five is a gang."""
    pods = chance.choice((2, 4, 8, 16, 64)) if number % 5 == 0 else 1
    gpus, start = 8 * pods if pods > 1 else chance.choice((1, 2, 8)), 1_800_000_000 + 30 * number
    name, leaf = f"experiment-{chance.getrandbits(32):08x}", chance.randrange(600)
    leaves = tuple(f"nn-{digest(str(leaf + n))}" for n in range(-(-pods // 8)))
    domains = (("layer-1", ("core",)), ("layer-2", (f"nn-{digest(str(leaf // 16))}",)))
    whose = f"user-{chance.randrange(20)}@example.com", "vision", "p5.48xlarge", 0, 86_400
    names = (digest(name), "Job", name, "") if pods > 1 else ("", "Job", name, f"{name}-x7k2p")
    head = digest(str(number)), *names, *whose, start - chance.randrange(9000), start
    tail = gpus, pods, (*domains, ("layer-3", leaves))
    ended = ((0, gpus), (chance.randrange(1, 100_000), 0))
    return Run(*head, ((0, gpus),), *tail), Run(*head, ended, *tail, Outcome.SUCCEEDED)


def logs(count: int) -> list[bytes]:
    """At worst: each run's start and end are in different RunLogs."""
    chance, packed = random.Random(1), list[bytes]()
    for first in range(0, count, RUNS_PER_LOG):
        runs = [made_up(chance, number) for number in range(first, first + RUNS_PER_LOG)]
        packed += (pack(stage) for stage in zip(*runs, strict=True))
    return packed


def stored_bytes(packed: list[bytes]) -> int:
    return sum(len(base64.b64encode(each)) for each in packed)


def read(packed: list[bytes]) -> None:
    recorder = Recorder()
    for number, each in enumerate(packed):
        for stored in unpack(each):
            recorder.read(stored, number)


def run() -> Report:
    packed = logs(RUNS)
    measured = f"in {len(packed):,} RunLogs, which a new leader reads in "
    measured += duration(seconds_of(lambda: read(packed)))
    size, most = stored_bytes(packed) / 2**20, MOST_BYTES / 2**20
    return Report([at_most(f"{RUNS:,} runs in the API server", measured, size, most, " MiB")])
