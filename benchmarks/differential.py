"""Seeded scenarios with and without closeranks. `python -m benchmarks.differential` picks seeds."""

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


def run(
    seeds: Sequence[int] = range(SCENARIOS),
    program: Sequence[str] = COMMAND,
    patience: float = PATIENCE_SECONDS,
) -> Report:
    results: list[Result] = []
    errors: list[Object] = []
    for version in dict.fromkeys(map(_version, seeds)):
        with ControlPlane(version=version) as cluster:
            runner = Runner(cluster, AT_ONCE, program, patience)
            for result in runner.compare(seed for seed in seeds if _version(seed) == version):
                click.echo(result.breach or f"Seed {result.seed}: no breach", err=True)
                results.append(result)
            errors += runner.errors
    for error in errors:
        click.echo(error, err=True)
    return _report(results, len(errors))


def _report(results: Sequence[Result], errors: int) -> Report:
    def total(counts: str) -> Counter[str]:
        return sum((getattr(each, counts) for each in results), Counter())

    oldest = sum(bool(_version(each.seed)) for each in results)
    scenarios = f"in {len(results)} scenarios, {oldest} of them on {OLDEST_KUBERNETES}"
    breaches = sum(bool(each.breach) for each in results)
    ours, stock = total("harm_with"), total("harm_without")
    checks = [
        Check(measure, scenarios, "none", str(count), not count)
        for measure, count in (("Breaches", breaches), ("Errors in the log", errors))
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
def main(seeds: tuple[int, ...], sources: Path | None, patience: float) -> None:
    """Run these seeds, or else the first 300. Exits with 1 after a miss."""
    elsewhere = ("env", f"PYTHONPATH={sources}", sys.executable, "-P", "-m", "webhook")
    report = run(seeds or range(SCENARIOS), elsewhere if sources else COMMAND, patience)
    click.echo(report)
    sys.exit(not all(check.met for check in report.checks))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.differential")
