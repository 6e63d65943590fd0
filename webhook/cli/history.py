"""`closeranks history`: the runs that have ended."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import msgspec

from webhook.cli import scope
from webhook.cli.stored_runs import bounds, period, read_runs
from webhook.manifests.formats.text import printable
from webhook.runs.views import described
from webhook.simulate.schedule import as_text
from webhook.wording import duration, table

# By heading, the field of the JSON. The first nine are those that `simulate` reads.
_COLUMNS = {
    "job_id": "id",
    "submission_time": "submitted",
    "duration": "duration",
    "num_gpu": "accelerators",
    "namespace": "namespace",
    "priority": "priority",
    "limit": "timeLimit",
    "user": "user",
    "share": "share",
    "kind": "kind",
    "name": "name",
    "pod": "pod",
    "pods": "pods",
    "instance_type": "instanceType",
    "start": "start",
    "end": "end",
    "accelerator_hours": "acceleratorHours",
    "outcome": "outcome",
    "reason": "reason",
    "stops": "stops",
    "domains": "domains",
}
_HEADINGS = "ENDED NAMESPACE WORKLOAD USER SHARE GPUS WAITED RAN STOPS OUTCOME DOMAINS"


@click.command(short_help="List the runs that have ended.")
@scope.one_or_all_namespaces
@period
@click.option(
    "--format",
    "output",
    type=click.Choice(["text", "csv", "json"]),
    default="text",
    show_default=True,
)
def command(
    namespace: str | None,
    all_namespaces: bool,
    kubeconfig: Path | None,
    since: float | None,
    until: float | None,
    output: str,
) -> None:
    """List the runs of gangs and single accelerator pods that ended in a period, oldest first.

    The CSV is a history for `simulate`:

    \b
      closeranks history -A --since 30d --format csv | closeranks simulate - --nodes fleet.json
    """
    start, end = bounds(since, until)
    where, stored = read_runs(kubeconfig, scope.scope_of(namespace, all_namespaces))
    ended = [(name, run) for name, run in stored if run.outcome and start <= run.changed_at < end]
    ended.sort(key=lambda each: (each[1].changed_at, each[1].start))
    runs = (described(*each) for each in ended)
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode({"runs": list(runs)})))
    elif output == "csv":
        click.echo(_csv(runs), nl=False)
    elif ended:
        click.echo("\n".join(table([_HEADINGS.split(), *map(_row, runs)])))
    else:
        in_period = "" if since is None and until is None else " in that period"
        click.echo(f"No run has ended in {scope.described(where)}{in_period}.")


def _csv(runs: Iterable[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for run in runs:
        domains = (f"{level}={name}" for level, names in run["domains"].items() for name in names)
        run["domains"] = " ".join(domains)
        cells = (run[field] for field in _COLUMNS.values())
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def _row(run: dict[str, Any]) -> list[str]:
    level, names = next(reversed(run["domains"].items()), ("", ()))
    cells = (
        run["end"],
        run["namespace"],
        f"{run['kind']}/{run['name']}",
        run["user"] or "-",
        run["share"] or "-",
        run["accelerators"],
        duration(run["wait"]),
        duration(run["duration"]),
        run["stops"],
        run["outcome"] + (f" ({run['reason']})" if run["reason"] else ""),
        f"{len(names)} of {level}" if len(names) > 1 else "".join(names) or "-",
    )
    return [printable(str(cell)) for cell in cells]
