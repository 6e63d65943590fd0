"""`closeranks capacity`: the fleet as a tree, with its free room."""

from pathlib import Path

import click
import msgspec

from webhook.cli import fleets
from webhook.errors import InputError
from webhook.views import screen, terminal
from webhook.views.pages import saved
from webhook.views.pages.elements import stamp
from webhook.views.reading import view_of


@click.command(short_help="Show free room, and the largest gang that fits.")
@fleets.fleet_options
@click.option("--all", "unfolded", is_flag=True, help="List every domain, and the whole queue.")
@click.option(
    "--html",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Also write a map of domains, nodes and gangs.",
)
def command(
    nodes: Path | None,
    kubeconfig: Path | None,
    namespace: str,
    policies: Path | None,
    output: str,
    unfolded: bool,
    html: Path | None,
) -> None:
    """Show free room, the largest gang that fits at each level, kept room and the queue.

    \b
      closeranks capacity
      closeranks capacity --nodes fleet.json --html fleet.html

    It changes nothing. On a cluster it needs to list nodes, and pods and Gangs in all namespaces.
    """
    if nodes and html and nodes.resolve() == html.resolve():
        raise click.UsageError("--html would overwrite the --nodes file.")
    reading = fleets.read(nodes, kubeconfig, namespace, policies)
    view = view_of(reading.with_moves())
    fleet, gangs, report = reading.fleet, reading.gangs, view.capacity
    notes = []
    if nodes and report.pools and not fleet.pods.rows:
        notes.append("The snapshot has no running pod, so every node counts as free.")
    if not gangs and any(gang.waiting_pods for gang in report.gangs):
        remedy = (
            f"Use {fleets.SNAPSHOT}" if nodes else "That takes the Gang CRD, and `list` on Gangs"
        )
        notes.append(f"No Gang was read, so no queue or kept room is shown. {remedy}.")
    if html:
        age = f", saved {stamp(nodes.stat().st_mtime)}" if nodes and nodes.is_file() else ""
        _write(html, saved.render(view, reading.source + age, notes))
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    else:
        screen.show(terminal.render(report, unfolded=unfolded))
    for note in notes:
        click.echo(note, err=True)
    if html:
        click.echo(f"Wrote {click.format_filename(html)}.", err=True)


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"can't be written: {error.strerror}", source=str(path)) from None
