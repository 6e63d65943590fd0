"""From start to ready on a large cluster, beside the first release."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks import servers
from benchmarks.tables import Report, at_most, beside
from tests.harness.closeranks import COMMAND
from tests.harness.released import FIRST_RELEASE, unpack_released

NODES = 5000
_ROUNDS = 3


def _seconds(command: tuple[str, ...]) -> float:
    with servers.closeranks(NODES, command) as served:
        return served.seconds_to_ready


def run() -> Report:
    with tempfile.TemporaryDirectory() as folder:
        commands = COMMAND, unpack_released(FIRST_RELEASE, Path(folder))
        rounds = [[_seconds(each) for each in commands] for _ in range(_ROUNDS)]
    ours, released = map(median, zip(*rounds, strict=True))
    measure = f"From start to ready at {NODES:,} nodes and 100,000 pods, beside {FIRST_RELEASE}"
    return Report([at_most(measure, beside(ours, released), ours / released, 0.5)])
