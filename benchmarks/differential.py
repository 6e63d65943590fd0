"""Seeded scenarios with and without closeranks. `python -m benchmarks.differential` picks seeds."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.tables import Check, Report, Table
from tests.differential.comparison import Result
from tests.differential.harm import MEASURES
from tests.differential.running import PATIENCE_SECONDS, Runner
from tests.harness import ControlPlane, Object
from tests.harness.closeranks import COMMAND

SCENARIOS = 300
AT_ONCE = 24
OLDEST_KUBERNETES = "1.31.4"


def _version(seed: int) -> str | None:
    """Every fifth ten, as the seeds of a ten have one each of the hazards and outages."""
    return OLDEST_KUBERNETES if seed // 10 % 5 == 4 else None


class Journal:
    """The results so far. With a file, each is a line of it as soon as it is known."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        lines = path.read_bytes().splitlines() if path and path.exists() else []
        results = (_result(json.loads(line)) for line in lines)
        self.results = {each.seed: each for each in results}

    def has_judged(self, seed: int) -> bool:
        return seed in self.results and not self.results[seed].fault

    def add(self, result: Result) -> None:
        self.results[result.seed] = result
        if self._path:
            with self._path.open("a") as file:
                print(json.dumps(vars(result)), file=file)


def _result(fields: Object) -> Result:
    fields |= {name: Counter(each) for name, each in fields.items() if isinstance(each, dict)}
    return Result(**fields)


def run(
    seeds: Sequence[int] = range(SCENARIOS),
    program: Sequence[str] = COMMAND,
    patience: float = PATIENCE_SECONDS,
    journal: Journal | None = None,
) -> Report:
    journal = journal or Journal()
    left = [seed for seed in seeds if not journal.has_judged(seed)]
    for version in dict.fromkeys(map(_version, left)):
        with ControlPlane(version=version) as cluster:
            runner = Runner(cluster, AT_ONCE, program, patience)
            for result in runner.compare(seed for seed in left if _version(seed) == version):
                journal.add(result)
                verdict = result.fault or result.breach or f"Seed {result.seed}: no breach"
                for line in (verdict, *result.errors):
                    click.echo(line, err=True)
    return _report([journal.results[seed] for seed in seeds])


def _report(results: Sequence[Result]) -> Report:
    def total(counts: str) -> Counter[str]:
        return sum((getattr(each, counts) for each in results), Counter())

    oldest = sum(bool(_version(each.seed)) for each in results)
    scenarios = f"in {len(results)} scenarios, {oldest} of them on {OLDEST_KUBERNETES}"
    unwanted = {
        "Breaches": sum(bool(each.breach) for each in results),
        "Scenarios that could not be judged": sum(bool(each.fault) for each in results),
        "Errors in the log": sum(len(each.errors) for each in results),
    }
    ours, stock = total("harm_with"), total("harm_without")
    checks = [
        Check(measure, scenarios, "none", str(count), not count)
        for measure, count in unwanted.items()
    ]
    for measure in MEASURES:
        more = ours[measure] - stock[measure]
        both = f"{ours[measure]} against {stock[measure]}"
        checks.append(Check(measure, both, "no more", f"{more:+}", more <= 0))
    outcomes = Table(("A workload, after a step", "Times"), total("outcomes").most_common())
    causes = Table(("A step cost closeranks more, as", "Times"), total("causes").most_common())
    return Report(checks, [outcomes, causes])


@click.command()
@click.argument("seeds", nargs=-1, type=int)
@click.option(
    "--sources",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Test the closeranks in this checkout instead.",
)
@click.option("--patience", default=PATIENCE_SECONDS, help="Seconds until a wait is a breach.")
@click.option(
    "--journal",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Add each result to this file at once, and don't run again the seeds that it has judged.",
)
def main(
    seeds: tuple[int, ...], sources: Path | None, patience: float, journal: Path | None
) -> None:
    """Run these seeds, or else the first 300. Exits with 1 after a miss."""
    elsewhere = ("env", f"PYTHONPATH={sources}", sys.executable, "-P", "-m", "webhook")
    program = elsewhere if sources else COMMAND
    report = run(seeds or range(SCENARIOS), program, patience, Journal(journal))
    click.echo(report)
    sys.exit(not all(check.met for check in report.checks))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.differential")
