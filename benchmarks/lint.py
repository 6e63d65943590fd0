"""`lint` beside the least that any Python linter must do: parse the files, import the libraries."""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks import objects
from benchmarks.tables import Report, at_most, beside
from webhook.documents import dump

MANIFESTS = 1000

_LINT = (sys.executable, "-m", "webhook", "lint")
_IMPORT = (sys.executable, "-c", "import pydantic, numpy, yaml")
_PARSE = (
    sys.executable,
    "-c",
    "import pathlib, sys, yaml\n"
    "for path in pathlib.Path(sys.argv[1]).iterdir():\n"
    "    list(yaml.load_all(path.read_bytes(), yaml.CSafeLoader))",
)


def _seconds(command: Sequence[str], environment: dict[str, str]) -> float:
    """A process's CPU time, which neighbours on the machine disturb less than they do the clock."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _side_by_side(
    ours: Sequence[str], floor: Sequence[str], environment: dict[str, str], rounds: int
) -> tuple[float, float]:
    pairs = [(_seconds(ours, environment), _seconds(floor, environment)) for _ in range(rounds)]
    our_seconds, floor_seconds = map(median, zip(*pairs, strict=True))
    return our_seconds, floor_seconds


def run() -> Report:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "manifests")
        folder.mkdir()
        choose = random.Random(0)
        # Every manifest is a gang, the most work for `lint`, and hardly two have the same pods.
        for number in range(MANIFESTS):
            gang = objects.workload(number, objects.Shape.draw(choose), choose)
            (folder / f"{number}.yaml").write_text(dump([gang]))
        # An installed package has its bytecode, so the first runs leave some for both sides.
        # numpy's idle BLAS threads would add CPU time to the floor, and flatter us.
        environment = os.environ | {
            "PYTHONPYCACHEPREFIX": str(Path(scratch, "bytecode")),
            "PYTHONDONTWRITEBYTECODE": "",
            "OPENBLAS_NUM_THREADS": "1",
        }
        _seconds(_IMPORT, environment)
        report = subprocess.check_output((*_LINT, folder, "--format=json"), env=environment)
        if json.loads(report)["summary"]["changed"] != MANIFESTS:
            raise AssertionError("every manifest should be placed")
        many, parse = _side_by_side((*_LINT, str(folder)), (*_PARSE, str(folder)), environment, 5)
        one, imports = _side_by_side((*_LINT, str(folder / "0.yaml")), _IMPORT, environment, 15)
    of_many = f"{MANIFESTS:,} manifests, beside only parsing them with PyYAML's C loader"
    of_one = "One file, beside a Python that only imports pydantic, numpy and yaml"
    return Report(
        [
            at_most(of_many, beside(many, parse), many / parse, 2.75),
            at_most(of_one, beside(one, imports), one / imports, 2.75),
        ]
    )
