"""Seeded scenarios with and without closeranks. `python -m benchmarks.differential` picks seeds."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.tables import Check, Report, Table
from tests.differential.comparison import PATIENCE_SECONDS, compare
from tests.harness import ControlPlane
from tests.harness.closeranks import COMMAND, Closeranks

SCENARIOS = 300
AT_ONCE = 24


def run(
    seeds: Sequence[int] = range(SCENARIOS),
    program: Sequence[str] = COMMAND,
    patience: float = PATIENCE_SECONDS,
) -> Report:
    outcomes: Counter[str] = Counter()
    breaches = 0
    with ControlPlane() as cluster, Closeranks(cluster, program=program) as closeranks:
        for result in compare(cluster, seeds, AT_ONCE, patience):
            outcomes += result.outcomes
            breaches += bool(result.breach)
            click.echo(result.breach or f"Seed {result.seed}: {result.seconds:.0f} s", err=True)
        errors = closeranks.errors()
    for error in errors:
        click.echo(error, err=True)
    checks = [
        Check(measure, f"in {len(seeds)} scenarios", "none", str(count), not count)
        for measure, count in (("Breaches", breaches), ("Errors in the log", len(errors)))
    ]
    return Report(checks, [Table(("A workload, after a step", "Times"), outcomes.most_common())])


@click.command()
@click.argument("seeds", nargs=-1, type=int)
@click.option(
    "--sources",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Test the closeranks in this checkout instead.",
)
@click.option("--patience", default=PATIENCE_SECONDS, help="Seconds until a wait is a breach.")
def main(seeds: tuple[int, ...], sources: Path | None, patience: float) -> None:
    """Run these seeds, or else the first 300. Exits with 1 after a breach."""
    elsewhere = ("env", f"PYTHONPATH={sources}", sys.executable, "-P", "-m", "webhook")
    report = run(seeds or range(SCENARIOS), elsewhere if sources else COMMAND, patience)
    click.echo(report)
    sys.exit(not all(check.met for check in report.checks))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.differential")
