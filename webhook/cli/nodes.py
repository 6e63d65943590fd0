"""`closeranks nodes`: the nodes that are unwell, on probation or in a window."""

import time
from pathlib import Path

import click
import msgspec

from webhook.cli import fleets
from webhook.manifests.formats.text import printable
from webhook.views import words
from webhook.views.notices import node_notices
from webhook.wording import table


@click.command(short_help="List nodes that are unwell, on probation or in a window.")
@fleets.fleet_options
def command(
    nodes: Path | None, kubeconfig: Path | None, namespace: str, policies: Path | None, output: str
) -> None:
    """List the nodes that are unwell, on probation or in a window, and what still runs on them.

    \b
      closeranks nodes
      closeranks nodes --nodes fleet.json --policies policies/

    It changes nothing. On a cluster it needs to list nodes, and pods in all namespaces. Times are
    in UTC.
    """
    reading = fleets.read(nodes, kubeconfig, namespace, policies)
    found = node_notices(reading.fleet, time.time())
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode({"nodes": found})))
    elif found:
        headings, *rows = words.notice_table(found)
        cells = [list(map(str.upper, headings)), *(list(map(printable, row)) for row in rows)]
        click.echo("\n".join(table(cells)))
    else:
        click.echo("No node is unwell, on probation or in a window.")
    if any(notice.state == "ignored" for node in found for notice in node.notices):
        click.echo(words.IGNORED, err=True)
    if not reading.has_policies:
        remedy = "To see your own windows and probation, give --policies."
        click.echo(f"Only the packaged policies were read. {remedy}", err=True)
