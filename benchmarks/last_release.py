"""Start-up and reviews on a large cluster, beside an earlier release."""

import subprocess
import tempfile
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from statistics import median

from benchmarks import servers
from benchmarks.load import in_turns
from benchmarks.tables import Report, ratio
from benchmarks.world import PODS_A_NODE
from tests.harness.closeranks import COMMAND
from tests.harness.released import SECOND_RELEASE, unpack_released, why_not_released

NODES = 5000
_ROUNDS = 5


def run() -> Report:
    if reason := why_not_released(SECOND_RELEASE):
        return Report(skipped=reason)
    reviews, rounds = servers.reviews(), []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        commands = COMMAND, unpack_released(SECOND_RELEASE, Path(folder))
        for command in commands:  # which writes their bytecode
            subprocess.run([*command, "serve", "--help"], check=True, capture_output=True)
        for _ in range(_ROUNDS):
            running.close()
            both = [running.enter_context(servers.closeranks(NODES, each)) for each in commands]
            rounds.append([each.cpu_to_ready for each in both])
        ours, theirs = in_turns([(each.mutate, cycle(reviews)) for each in both])
        for each in both:
            each.check_fresh()
    our_start, their_start = map(median, zip(*rounds, strict=True))
    of_start = f"CPU from start to ready at {NODES * PODS_A_NODE:,} pods, beside {SECOND_RELEASE}"
    of_review = f"CPU for a review, beside {SECOND_RELEASE}"
    return Report(
        [
            ratio(of_review, ours.cpu_each, theirs.cpu_each, 1.05),
            ratio(of_start, our_start, their_start, 0.8),
        ]
    )
