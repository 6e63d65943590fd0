"""`python -m benchmarks [NAME...]` prints the tables of docs/performance.md and simulate.md."""

import os
import platform
import re
import sys
import sysconfig
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import click

from benchmarks.tables import Report

# Each is a module of this package with a `run() -> Report`.
TITLES = {
    "traces": "Public job traces",
    "shares": "Teams with shares",
    "two_teams": "Two teams, beside Kueue",
    "records": "Run records",
    "nodes": "Node faults and windows",
    "replay": "A busy fleet",
    "kueue": "Beside Kueue",
    "differential": "With and without closeranks",
    "single_pods": "Single pods",
    "start": "Start latency",
    "scale": "A burst on 2,000 nodes",
    "cpu_pods": "Pods with no accelerator",
    "admission": "Admission under load",
    "last_release": "Beside an earlier release",
    "devices": "Resource claims",
    "costly": "Costly reviews",
    "waiting": "A long queue",
    "strategies": "Strategies",
    "cel": "CEL",
    "lint": "Lint",
    "page": "The live page",
}


def _machine() -> str:
    processor = platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = found[1]
    has_pgo = "--enable-optimizations" in (sysconfig.get_config_var("CONFIG_ARGS") or "")
    python = f"Python {platform.python_version()} built {'with' if has_pgo else 'without'} PGO"
    return f"{os.cpu_count()} cores of {processor}, {python}"


@click.command(epilog=f"NAMES are any of: {', '.join(TITLES)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(TITLES)), metavar="[NAMES]...")
def main(names: tuple[str, ...]) -> None:
    """Run the benchmarks, or some of them, and print Markdown. Exits with 1 after a miss."""
    click.echo(f"Measured on {_machine()}.")
    missed = False
    for name in names or TITLES:
        began = time.monotonic()
        report: Report = import_module(f"benchmarks.{name}").run()
        click.echo(f"\n## {TITLES[name]}\n\n{report}")
        click.echo(f"{name} took {time.monotonic() - began:.0f} s", err=True)
        missed |= not all(check.met for check in report.checks)
    sys.exit(missed)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
