"""`closeranks queue`: the gangs that wait, in order."""

import time
from datetime import datetime
from pathlib import Path

import click
import msgspec

from webhook.cli import scope
from webhook.cluster.api import Api, ApiError
from webhook.cluster.gangs import read_gangs
from webhook.cluster.snapshot import read_once
from webhook.errors import InputError
from webhook.manifests.formats.text import printable
from webhook.scheduler.status import Gang
from webhook.views.standings import Standing, standings
from webhook.wording import by_when, duration, table

_HEADINGS = (
    "POSITION",
    "NAMESPACE",
    "WORKLOAD",
    "PODS",
    "PRIORITY",
    "WAITING",
    "STARTS BY",
    "REASON",
)


class _Entry(msgspec.Struct, rename="camel"):
    """Encoded as it stands, it is the JSON of one gang."""

    namespace: str
    kind: str
    name: str
    position: int | None
    pods: int
    priority: int
    waiting_seconds: int
    expected_start: datetime | None
    message: str


@click.command(short_help="List the gangs that wait, in order.")
@scope.one_or_all_namespaces
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def command(
    namespace: str | None, all_namespaces: bool, kubeconfig: Path | None, output: str
) -> None:
    """List the gangs that wait, in order, and say why each does.

    A position counts the gangs of every namespace. Only the first hundred have one.

    STARTS BY is the latest start, if all work runs to its time limit and no new work goes ahead.
    """
    scope_of = scope.scope_of(namespace, all_namespaces)

    async def read(api: Api) -> tuple[str | None, list[Gang]]:
        return scope_of(api), await _read(api, scope_of(api))

    where, gangs = read_once(kubeconfig, read)
    now = time.time()
    entries = [_entry(gang, now) for gang in standings(gangs) if gang.waiting_pods]
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode({"gangs": entries})))
    elif entries:
        click.echo("\n".join(table([list(_HEADINGS), *(_row(entry, now) for entry in entries)])))
    else:
        click.echo(f"No gang waits in {scope.described(where)}.")


async def _read(api: Api, namespace: str | None) -> list[Gang]:
    try:
        gangs = await read_gangs(api, namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        remedy = "The role `view` allows it" if namespace else "Name your own with --namespace"
        raise InputError(
            f"you may not list Gangs in {scope.described(namespace)}. {remedy}."
        ) from None
    if gangs is None:
        raise InputError(
            "the Gang CRD is not installed, so the queue can't be read. An administrator installs "
            "it with `closeranks crds | kubectl apply -f -`."
        )
    return gangs


def _entry(gang: Standing, now: float) -> _Entry:
    return _Entry(
        namespace=gang.workload.namespace,
        kind=gang.workload.kind,
        name=gang.workload.name,
        position=gang.position,
        pods=gang.waiting_pods,
        priority=gang.priority,
        waiting_seconds=gang.waited_seconds(now),
        expected_start=gang.expected_start,
        message=gang.message,
    )


def _row(entry: _Entry, now: float) -> list[str]:
    start = entry.expected_start
    cells = (
        entry.position or "-",
        entry.namespace,
        f"{entry.kind}/{entry.name}",
        entry.pods,
        entry.priority,
        duration(entry.waiting_seconds),
        by_when(start, now) if start else "-",
        entry.message,
    )
    return [printable(str(cell)) for cell in cells]
