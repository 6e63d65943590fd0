"""What `capacity` and `nodes` share: a fleet with its gangs, from a cluster or from a snapshot."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click

from webhook.capacity import probation
from webhook.capacity.snapshot import LIMIT_BYTES, add_object, fleet_from
from webhook.cli import names
from webhook.documents import Document, parse, read_bytes, source_name
from webhook.errors import InputError
from webhook.policy.loading import load_policies
from webhook.policy.policy_set import PolicySet
from webhook.views.gangs import GangPods
from webhook.views.reading import Reading
from webhook.views.standings import read_gang

Command = TypeVar("Command", bound=Callable[..., Any])

SNAPSHOT = "`kubectl get nodes,pods,gangs -A -o json`"

_PATH = click.Path(path_type=Path)
_INSTALLATION = (
    click.option(
        "--kubeconfig",
        type=_PATH,
        metavar="FILE",
        help="The cluster to read.  [default: $KUBECONFIG, or ~/.kube/config]",
    ),
    names.installed_in,
)
_OPTIONS = (
    click.option(
        "--nodes",
        type=_PATH,
        metavar="FILE",
        help=f"The output of {SNAPSHOT}, in place of a cluster. - is standard input.",
    ),
    *_INSTALLATION,
    click.option(
        "--policies",
        type=_PATH,
        metavar="DIR",
        help="A policy folder.  [default: on a cluster, the chart's policies.files]",
    ),
    click.option(
        "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
    ),
)


def installation(command: Command) -> Command:
    for option in reversed(_INSTALLATION):
        command = option(command)
    return command


def fleet_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def read(
    nodes: Path | None, kubeconfig: Path | None, namespace: str, folder: Path | None
) -> Reading:
    if nodes and kubeconfig:
        raise click.UsageError("Give --nodes or --kubeconfig, not both.")
    given = load_policies(folder) if folder else None
    return _read_snapshot(nodes, given) if nodes else _read_cluster(kubeconfig, namespace, given)


def _read_snapshot(path: Path, given: PolicySet | None) -> Reading:
    data, source = read_bytes(path, LIMIT_BYTES), source_name(path)
    if not data or data.isspace():
        raise InputError(f"is empty; make it with {SNAPSHOT}", source=source)
    policies, gangs = given or load_policies(), []

    def documents() -> Iterator[Document]:  # one pass, as a snapshot may be gigabytes large
        for document in parse(data, source):
            if gang := read_gang(document, source):
                gangs.append(gang)
            yield document

    gang_pods = GangPods(policies.kinds)
    fleet = fleet_from(documents(), policies, source=source, on_pod=gang_pods.see)
    return Reading(fleet, gang_pods, gangs, source, time.time(), bool(given))


def _read_cluster(kubeconfig: Path | None, namespace: str, given: PolicySet | None) -> Reading:
    # Imported here, so that a snapshot doesn't pay for the cluster client.
    from webhook.cluster.api import Api, ApiError
    from webhook.cluster.gangs import read_gangs
    from webhook.cluster.installed import read_config_map, read_policies
    from webhook.cluster.snapshot import read_fleet, read_once

    async def read_all(api: Api) -> Reading:
        own = given or await read_policies(api, namespace)
        policies = own or load_policies()
        gang_pods, gangs = GangPods(policies.kinds), []
        fleet = await read_fleet(api, policies, on_pod=gang_pods.see)
        if policies.probation_seconds and (
            failures := await read_config_map(api, namespace, probation.CONFIG_MAP)
        ):
            try:
                add_object(fleet, failures)
            except ValueError as error:
                raise InputError(f"ConfigMap {probation.CONFIG_MAP!r}: {error}") from None
        try:
            gangs = await read_gangs(api, None) or []
        except ApiError as error:
            if error.status != 403:
                raise
        return Reading(fleet, gang_pods, gangs, api.server, time.time(), bool(own))

    return read_once(kubeconfig, read_all)
