"""`closeranks doctor`."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import groupby
from pathlib import Path

import click

from webhook.cli import names
from webhook.cluster.api import Api, ApiError
from webhook.cluster.snapshot import read_once
from webhook.doctor.model import Finding, Install, not_checked
from webhook.doctor.policies import check_nodes, check_policies
from webhook.doctor.rights import check_rights
from webhook.doctor.server import check_crds, check_leader, check_replicas
from webhook.doctor.versions import check_versions
from webhook.doctor.webhooks import check_webhooks
from webhook.errors import InputError
from webhook.wording import table

_Check = Callable[[Install], AsyncIterator[Finding]]
_CHECKS: dict[str, _Check] = {
    "replicas": check_replicas,
    "webhooks": check_webhooks,
    "leader": check_leader,
    "rights": check_rights,
    "crds": check_crds,
    "policies": check_policies,
    "nodes": check_nodes,
    "versions": check_versions,
}


@click.command("doctor", short_help="Check an install, and say what to do about each fault.")
@click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The cluster to check.  [default: $KUBECONFIG, or ~/.kube/config]",
)
@names.installed_in
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
@click.option(
    "--fail-on", type=click.Choice(["error", "warning"]), default="error", show_default=True
)
def command(kubeconfig: Path | None, namespace: str, output: str, fail_on: str) -> None:
    """Check an install from outside, with reads and dry runs. Nothing is stored.

    It checks the replicas, that the API server reaches the webhooks, the leader, the rights, the
    CRDs, the policies, the nodes' labels, and the versions of Kubernetes and Karpenter.

    Exit codes: 0 no check failed, 1 a check failed, 2 a check could not be made.
    """
    found = read_once(kubeconfig, lambda api: _check_all(api, namespace))
    if output == "json":
        findings = [{"check": check, **each._asdict()} for check, each in found]
        click.echo(json.dumps({"findings": findings}, indent=2))
    else:
        click.echo("\n".join(table(list(_rows(found)))))
    statuses = {each.status for _, each in found}
    raise SystemExit(1 if statuses & {"error", fail_on} else 2 if "unknown" in statuses else 0)


def _rows(found: list[tuple[str, Finding]]) -> Iterator[list[str]]:
    """Findings in a row that have the same remedy share it."""
    for remedy, alike in groupby(found, lambda pair: pair[1].remedy):
        yield from ([each.status, check, each.message] for check, each in alike)
        if remedy:
            yield ["", "", remedy]


async def _check_all(api: Api, namespace: str) -> list[tuple[str, Finding]]:
    await api.get("/version")  # so that a cluster that can't be reached is said once
    install = Install(api, namespace)
    results = await asyncio.gather(*(_findings(check, install) for check in _CHECKS.values()))
    return [(name, each) for name, found in zip(_CHECKS, results, strict=True) for each in found]


async def _findings(check: _Check, install: Install) -> list[Finding]:
    found = []
    try:
        async for finding in check(install):
            found.append(finding)
    except (ApiError, InputError) as error:
        found.append(not_checked(error))
    return found
