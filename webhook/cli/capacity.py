"""`closeranks capacity`: the fleet as a tree, with its free room."""

from pathlib import Path

import click
import msgspec

from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import PodObserver, load_snapshot
from webhook.capacity_report import page, screen, terminal
from webhook.capacity_report.counting import capacity_report
from webhook.capacity_report.gangs import GangPods
from webhook.errors import InputError
from webhook.policy.loading import load_policies
from webhook.topology.levels import Levels

_PATH = click.Path(path_type=Path)


@click.command(short_help="Show free room, and the largest gang that fits.")
@click.option(
    "--nodes",
    type=_PATH,
    metavar="FILE",
    help="The output of `kubectl get nodes,pods -A -o json`, in place of a cluster. "
    "- is standard input.",
)
@click.option(
    "--kubeconfig",
    type=_PATH,
    metavar="FILE",
    help="The cluster to read.  [default: $KUBECONFIG, or ~/.kube/config]",
)
@click.option(
    "--policies", type=_PATH, metavar="DIR", help="A policy folder, for Topologies of your own."
)
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
@click.option("--all", "unfolded", is_flag=True, help="List every domain, however large the tree.")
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
    """Show free room, and the largest gang that fits at each level.

    \b
      closeranks capacity
      closeranks capacity --nodes fleet.json --html fleet.html

    It changes nothing. On a cluster it needs to list nodes, and pods in all namespaces.
    """
    if nodes and kubeconfig:
        raise click.UsageError("Give --nodes or --kubeconfig, not both.")
    if nodes and html and nodes.resolve() == html.resolve():
        raise click.UsageError("--html would overwrite the --nodes file.")
    loaded = load_policies(policies)
    gang_pods = GangPods(loaded.kinds)
    if nodes:
        fleet = load_snapshot(nodes, levels=loaded.levels, on_pod=gang_pods.see)
    else:
        fleet = _read_cluster(kubeconfig, loaded.levels, gang_pods.see)
    report = capacity_report(fleet, gang_pods)
    if html:
        _write(html, page.render(report))
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    else:
        screen.show(terminal.render(report, unfolded=unfolded))
    if nodes and report.pools and not fleet.pods.rows:
        click.echo("The snapshot has no running pod, so every node counts as free.", err=True)
    if html:
        click.echo(f"Wrote {click.format_filename(html)}.", err=True)


def _read_cluster(kubeconfig: Path | None, levels: Levels, on_pod: PodObserver) -> Fleet:
    # Imported here, so that a snapshot doesn't pay for the cluster client.
    from webhook.cluster.snapshot import load_cluster

    return load_cluster(kubeconfig, levels=levels, on_pod=on_pod)


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"can't be written: {error.strerror}", source=str(path)) from None
