"""`closeranks simulate`: a history of jobs, replayed through the real scheduler."""

import math
import sys
from pathlib import Path

import click
import msgspec

from webhook.capacity_report import screen
from webhook.cli.dry_runs import load
from webhook.errors import InputError
from webhook.scheduler.queue import QueueOrder
from webhook.simulate import page, schedule, terminal
from webhook.simulate.history import read_history
from webhook.simulate.nodes import load_site
from webhook.simulate.simulation import simulate
from webhook.simulate.summary import summarise

_PATH = click.Path(path_type=Path)
_OUTPUT = click.Path(path_type=Path, dir_okay=False)


@click.command(short_help="Replay a history of jobs through the scheduler.")
@click.argument("trace", type=_PATH)
@click.option(
    "--nodes",
    type=_PATH,
    required=True,
    metavar="FILE",
    help="The output of `kubectl get nodes,namespaces -o json`, or of nodes alone.",
)
@click.option(
    "--policies", type=_PATH, metavar="DIR", help="A policy folder, added to the packaged defaults."
)
@click.option(
    "--limit-factor",
    type=click.FloatRange(0, 1000, min_open=True),
    metavar="X",
    help="Give each job that has no time limit one of X times its run time.",
)
@click.option(
    "--queue-order",
    type=click.Choice(["fair", "age"]),
    default="fair",
    show_default=True,
    help="As for `serve`.",
)
@click.option(
    "--schedule",
    "schedule_path",
    type=_OUTPUT,
    metavar="FILE",
    help="Also write each job's start, end and nodes, as CSV.",
)
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
@click.option(
    "--html", type=_OUTPUT, metavar="FILE", help="Also write a page that charts use and waits."
)
def command(
    trace: Path,
    nodes: Path,
    policies: Path | None,
    limit_factor: float | None,
    queue_order: QueueOrder,
    schedule_path: Path | None,
    output: str,
    html: Path | None,
) -> None:
    """Replay a history of jobs through admission and the scheduler, in virtual time.

    \b
      closeranks simulate jobs.csv --nodes fleet.json --html waits.html

    TRACE is a CSV file with job_id, submission_time, duration and num_gpu, and perhaps team,
    priority and limit. Or it is the output of `sacct --parsable2`. - is standard input.
    """
    if limit_factor and math.isnan(limit_factor):
        raise click.BadParameter("nan is not a number.", param_hint="'--limit-factor'")
    if str(trace) == str(nodes) == "-":
        raise click.UsageError("Standard input can hold the jobs or the nodes, not both.")
    _check_outputs(
        {"TRACE": trace, "--nodes": nodes}, {"--schedule": schedule_path, "--html": html}
    )
    history = read_history(trace)
    history = history.with_limits(limit_factor) if limit_factor else history
    site = load_site(nodes, load(policies))
    with click.progressbar(
        length=len(history.jobs),
        label="Simulating",
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
        show_pos=True,
        update_min_steps=len(history.jobs) // 500 + 1,
    ) as bar:
        outcome = simulate(history.jobs, site, queue_order, lambda: bar.update(1))
    summary = summarise(history, site, outcome)
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(summary)))
    else:
        screen.show(terminal.render(summary))
    if schedule_path:
        _write(schedule_path, schedule.render(outcome.runs))
    if html:
        _write(html, page.render(summary, outcome.runs))


def _check_outputs(inputs: dict[str, Path], outputs: dict[str, Path | None]) -> None:
    """Before the simulation, which may take minutes."""
    taken = {path.resolve(): name for name, path in inputs.items()}
    for name, path in outputs.items():
        if path and (other := taken.setdefault(path.resolve(), name)) != name:
            raise click.UsageError(f"{name} would overwrite the {other} file.")
        if path and not path.parent.is_dir():
            raise InputError("can't be written: no such folder", source=str(path))


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"can't be written: {error.strerror}", source=str(path)) from None
    click.echo(f"Wrote {click.format_filename(path)}.", err=True)
