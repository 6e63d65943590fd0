"""`closeranks release`."""

import asyncio
from pathlib import Path

import click

from webhook import keys
from webhook.cli import names
from webhook.cluster.api import Api, ApiError, Object, connect
from webhook.controllers.releasing import bare_patch, ungate
from webhook.errors import InputError
from webhook.wording import counted
from webhook.workloads.objects import sequence

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_AT_ONCE = 16
_MOST_ROUNDS = 5
_SETTLE_SECONDS = 4  # a review that began before the configuration went may still gate a pod


@click.command("release", short_help="Remove our gate from every pod: the emergency exit.")
@click.option("--all", "everything", is_flag=True, help="Every gated pod. Required, as a guard.")
@click.option(
    "-n",
    "--namespace",
    type=names.NAMESPACE,
    metavar="NAME",
    help="Only the pods of this namespace.",
)
@click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="[default: the pod's service account, $KUBECONFIG or ~/.kube/config]",
)
@click.option(
    "--webhook-configuration",
    type=names.CONFIGURATION,
    metavar="NAME",
    help="First delete this MutatingWebhookConfiguration, so that no new pod is gated.",
)
@click.option("--dry-run", is_flag=True, help="Only name the pods.")
def command(
    everything: bool,
    namespace: str | None,
    kubeconfig: Path | None,
    webhook_configuration: str | None,
    dry_run: bool,
) -> None:
    """Remove our scheduling gate from every pod: the emergency exit.

    The pods keep their affinity and any other gate, and may start as part of a gang only.
    It needs no running closeranks.
    """
    if not everything:
        raise click.UsageError("Say --all. To release one namespace's pods, add --namespace.")
    scope = f"/namespaces/{namespace}" if namespace else ""
    try:
        asyncio.run(_release(kubeconfig, f"/api/v1{scope}/pods", webhook_configuration, dry_run))
    except ApiError as error:
        raise InputError(f"the API server refused: {error}") from None


async def _release(
    kubeconfig: Path | None, pods: str, configuration: str | None, dry_run: bool
) -> None:
    async with connect(kubeconfig) as api:
        if dry_run:
            gated = await _gated(api, pods)
            for pod in gated:
                click.echo(f"{pod['namespace']}/{pod['name']}")
            click.echo(f"Would release {counted(len(gated), 'pod')}.")
            return
        if configuration:
            await _stop_gating(api, configuration)
        released = 0
        failures: list[str] = []
        for _ in range(_MOST_ROUNDS):
            if not (gated := await _gated(api, pods)):
                failures = []
                break
            failures = await _ungate_all(api, gated)
            released += len(gated) - len(failures)
            await asyncio.sleep(1 if failures else 0)
        click.echo(f"Released {counted(released, 'pod')}.")
        if failures:
            raise InputError(f"{counted(len(failures), 'pod')} still gated, such as {failures[0]}")


async def _stop_gating(api: Api, configuration: str) -> None:
    try:
        await api.delete(f"{_CONFIGURATIONS}/{configuration}")
    except ApiError as error:
        if error.status != 404:
            raise
        return
    click.echo(f"Deleted the MutatingWebhookConfiguration {configuration}.")
    await asyncio.sleep(_SETTLE_SECONDS)


async def _gated(api: Api, pods: str) -> list[Object]:
    return [
        {field: pod["metadata"][field] for field in ("namespace", "name", "uid")}
        async for pod in api.items(pods, fieldSelector="spec.nodeName=")
        if {"name": keys.GANG} in sequence(pod, "spec", "schedulingGates")
    ]


async def _ungate_all(api: Api, pods: list[Object]) -> list[str]:
    """Returns the failures."""
    left, failures = iter(pods), []

    async def work() -> None:
        for pod in left:
            name = f"{pod['namespace']}/{pod['name']}"
            try:
                await ungate(api, pod["namespace"], pod["name"], bare_patch(pod["uid"]))
                click.echo(name)
            except ApiError as error:
                failures.append(f"{name}: {error}")

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return failures
