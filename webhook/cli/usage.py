"""`closeranks usage`: accelerator hours."""

import time
from pathlib import Path
from typing import get_args

import click
import msgspec

from webhook.cli import scope
from webhook.cli.stored_runs import bounds, period, read_runs
from webhook.manifests.formats.text import printable
from webhook.runs.views import Grouping, accelerator_hours
from webhook.wording import table


@click.command(short_help="Sum accelerator hours by namespace, share or user.")
@click.option("--by", type=click.Choice(get_args(Grouping)), default="namespace", show_default=True)
@scope.one_or_all_namespaces
@period
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def command(
    by: Grouping,
    namespace: str | None,
    all_namespaces: bool,
    kubeconfig: Path | None,
    since: float | None,
    until: float | None,
    output: str,
) -> None:
    """Sum the hours for which pods held accelerators in a period, running work included.

    A pod counts from its binding to its end. Waiting is never charged.
    """
    start, end = bounds(since, until)
    where, runs = read_runs(kubeconfig, scope.scope_of(namespace, all_namespaces))
    rows = accelerator_hours(runs, by, start, min(end, time.time()))
    if output == "json":
        entries = [{"name": name, "acceleratorHours": hours} for name, hours in rows]
        click.echo(msgspec.json.format(msgspec.json.encode({"rows": entries})))
    elif rows:
        rows.append(("Total", sum(hours for _, hours in rows)))
        cells = [[printable(name) or "(none)", f"{hours:17,.2f}"] for name, hours in rows]
        click.echo("\n".join(table([[by.upper(), "ACCELERATOR HOURS"], *cells])))
    else:
        in_period = "" if since is None and until is None else " in that period"
        click.echo(f"No accelerator was used in {scope.described(where)}{in_period}.")
