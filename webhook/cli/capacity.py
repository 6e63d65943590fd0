"""`closeranks capacity`: the fleet as a tree, with its free room."""

from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import LIMIT_BYTES, PodObserver, fleet_from
from webhook.capacity_report import page, screen, terminal
from webhook.capacity_report.counting import capacity_report
from webhook.capacity_report.gangs import GangPods
from webhook.capacity_report.queue import read_gang
from webhook.documents import Document, parse, read_bytes, source_name
from webhook.errors import InputError
from webhook.policy.loading import load_policies
from webhook.policy.policy_set import PolicySet
from webhook.scheduler.status import Gang

_PATH = click.Path(path_type=Path)
_SNAPSHOT = "`kubectl get nodes,pods,gangs -A -o json`"


@click.command(short_help="Show free room, and the largest gang that fits.")
@click.option(
    "--nodes",
    type=_PATH,
    metavar="FILE",
    help=f"The output of {_SNAPSHOT}, in place of a cluster. - is standard input.",
)
@click.option(
    "--kubeconfig",
    type=_PATH,
    metavar="FILE",
    help="The cluster to read.  [default: $KUBECONFIG, or ~/.kube/config]",
)
@click.option(
    "--policies",
    type=_PATH,
    metavar="DIR",
    help="A policy folder, for your own Topologies and Accelerators.",
)
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
@click.option("--all", "unfolded", is_flag=True, help="List every domain, and the whole queue.")
@click.option(
    "--html", type=_PATH, metavar="FILE", help="Also write a map of domains, nodes and gangs."
)
def command(
    nodes: Path | None,
    kubeconfig: Path | None,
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
    if nodes and kubeconfig:
        raise click.UsageError("Give --nodes or --kubeconfig, not both.")
    if nodes and html and nodes.resolve() == html.resolve():
        raise click.UsageError("--html would overwrite the --nodes file.")
    loaded = load_policies(policies)
    gang_pods = GangPods(loaded.kinds)
    if nodes:
        fleet, gangs = _read_snapshot(nodes, loaded, gang_pods.see)
    else:
        fleet, gangs = _read_cluster(kubeconfig, loaded, gang_pods.see)
    report = capacity_report(fleet, gang_pods, gangs)
    if html:
        _write(html, page.render(report))
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    else:
        screen.show(terminal.render(report, unfolded=unfolded))
    if nodes and report.pools and not fleet.pods.rows:
        click.echo("The snapshot has no running pod, so every node counts as free.", err=True)
    if not gangs and any(gang.waiting_pods for gang in report.gangs):
        remedy = f"Use {_SNAPSHOT}" if nodes else "That takes the Gang CRD, and `list` on Gangs"
        click.echo(f"No Gang was read, so no queue or kept room is shown. {remedy}.", err=True)
    if html:
        click.echo(f"Wrote {click.format_filename(html)}.", err=True)


def _read_snapshot(
    path: Path, policies: PolicySet, on_pod: PodObserver
) -> tuple[Fleet, list[Gang]]:
    data, source = read_bytes(path, LIMIT_BYTES), source_name(path)
    if not data or data.isspace():
        raise InputError(f"is empty; make it with {_SNAPSHOT}", source=source)
    gangs: list[Gang] = []

    def documents() -> Iterator[Document]:  # one pass, as a snapshot may be gigabytes large
        for document in parse(data, source):
            if gang := read_gang(document, source):
                gangs.append(gang)
            yield document

    return fleet_from(
        documents(), levels=policies.levels, worths=policies.worths, source=source, on_pod=on_pod
    ), gangs


def _read_cluster(
    kubeconfig: Path | None, policies: PolicySet, on_pod: PodObserver
) -> tuple[Fleet, list[Gang]]:
    # Imported here, so that a snapshot doesn't pay for the cluster client.
    from webhook.cluster.api import Api, ApiError
    from webhook.cluster.gangs import read_gangs
    from webhook.cluster.snapshot import read_fleet, read_once

    async def read(api: Api) -> tuple[Fleet, list[Gang]]:
        fleet = await read_fleet(api, levels=policies.levels, worths=policies.worths, on_pod=on_pod)
        try:
            return fleet, await read_gangs(api, None) or []
        except ApiError as error:
            if error.status != 403:
                raise
            return fleet, []

    return read_once(kubeconfig, read)


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"can't be written: {error.strerror}", source=str(path)) from None
