"""`closeranks release`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from webhook import keys
from webhook.cli import names
from webhook.cluster.api import Api, ApiError, connect
from webhook.controllers import loosening
from webhook.controllers.evicting import attach, resume
from webhook.controllers.provisioning.controller import delete, stored_objects
from webhook.controllers.releasing import bare_patch, ungate
from webhook.errors import InputError
from webhook.scheduler.cache.owners import is_requeued
from webhook.scheduler.operations import Attach
from webhook.wording import counted
from webhook.workloads.kinds import BUILT_IN
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import annotations, labels, sequence
from webhook.workloads.reference import Reference
from webhook.workloads.workload import Kind, Workload

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_AT_ONCE = 16
_MOST_ROUNDS = 5
_SETTLE_SECONDS = 4  # a review that began before the configuration went may still gate a pod
# The others are put back in the queue by eviction, or not at all.
_SUSPENDABLE = [
    served
    for kind in BUILT_IN
    if kind.read(kind, {}).suspend_path and not kind.replaces_evicted_pods
    for served in kind.versions
]


@click.command("release", short_help="Ungate every pod: the emergency exit.")
@click.option("--all", "everything", is_flag=True, help="Every gated pod. Required, as a guard.")
@click.option(
    "-n",
    "--namespace",
    type=names.NAMESPACE,
    metavar="NAME",
    help="Only this namespace.",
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
@click.option(
    "--uninstall",
    is_flag=True,
    help="Also make our podAffinity preferred in StatefulSets and Deployments, where nobody asked "
    "for it. No running pod is replaced. Needs --webhook-configuration.",
)
@click.option("--dry-run", is_flag=True, help="Only name the pods and workloads.")
def command(
    everything: bool,
    namespace: str | None,
    kubeconfig: Path | None,
    webhook_configuration: str | None,
    uninstall: bool,
    dry_run: bool,
) -> None:
    """Remove closeranks' scheduling gate from every pod: the emergency exit.

    kube-scheduler then places each pod on its own, so a gang may start in part, and in several
    domains. The pods keep any other gate. A workload that closeranks has suspended, to put it back
    in the queue, is resumed. Moves are called off, and requests for nodes are withdrawn. It needs
    no running closeranks.
    """
    if not everything:
        raise click.UsageError("Say --all. To release one namespace's pods, add --namespace.")
    if uninstall and not webhook_configuration:
        raise click.UsageError(
            "--uninstall needs --webhook-configuration, since the webhook would undo its edits."
        )
    try:
        asyncio.run(_release(kubeconfig, namespace, webhook_configuration, uninstall, dry_run))
    except ApiError as error:
        raise InputError(f"the API server refused: {error}") from None


class _Held(NamedTuple):
    name: str
    release: Callable[[], Awaitable[object]]


_Finder = Callable[[], Awaitable[list[_Held]]]


async def _release(
    kubeconfig: Path | None,
    namespace: str | None,
    configuration: str | None,
    uninstall: bool,
    dry_run: bool,
) -> None:
    async with connect(kubeconfig) as api:
        gated = partial(_gated, api, namespace)
        suspended = partial(_suspended, api, namespace, list(_SUSPENDABLE))
        detached = partial(_detached, api, namespace)
        tied = partial(_tied, api, namespace, loosening.KINDS if uninstall else ())
        if dry_run:
            pods, workloads, replicas = await gated(), await suspended(), await detached()
            if _name_all(replicas):
                click.echo(f"Would call off the move of {counted(len(replicas), 'replica')}.")
            if _name_all(workloads):
                click.echo(f"Would resume {counted(len(workloads), 'workload')}.")
            if count := _name_all(await tied()):
                click.echo(f"Would make our podAffinity preferred in {counted(count, 'workload')}.")
            click.echo(f"Would release {counted(_name_all(pods), 'pod')}.")
            return
        if configuration:
            await _stop_gating(api, configuration)
        if withdrawn := await _withdraw_node_requests(api, namespace):
            click.echo(f"Withdrew {counted(withdrawn, 'request')} for nodes.")
        # Pods first: they are what an emergency is about, whatever else can't be listed.
        released, still_gated = await _in_rounds(gated)
        try:
            attached, still_detached = await _in_rounds(detached)
            if attached:
                click.echo(f"Called off the move of {counted(attached, 'replica')}.")
            resumed, still_suspended = await _in_rounds(suspended)
            if resumed:
                click.echo(f"Resumed {counted(resumed, 'workload')}.")
            loosened, still_tied = await _in_rounds(tied)
            if loosened:
                click.echo(f"Made our podAffinity preferred in {counted(loosened, 'workload')}.")
        finally:
            click.echo(f"Released {counted(released, 'pod')}.")
        problems = [
            f"{counted(len(failures), noun)} still {state}, such as {failures[0]}"
            for noun, state, failures in (
                ("pod", "gated", still_gated),
                ("replica", "detached from its ReplicaSet", still_detached),
                ("workload", "suspended", still_suspended),
                ("workload", "to be finished by another run", still_tied),
            )
            if failures
        ]
        if problems:
            raise InputError("; ".join(problems))


async def _stop_gating(api: Api, configuration: str) -> None:
    try:
        await api.delete(f"{_CONFIGURATIONS}/{configuration}")
    except ApiError as error:
        if error.status != 404:
            raise
        return
    click.echo(f"Deleted the MutatingWebhookConfiguration {configuration}.")
    await asyncio.sleep(_SETTLE_SECONDS)


async def _withdraw_node_requests(api: Api, namespace: str | None) -> int:
    """Their placeholders hold the room that the released pods need."""
    names = set()
    try:
        for obj in await stored_objects(api, None, keys.NODE_REQUEST):
            whose = annotations(obj).get(keys.REQUESTED_FOR, "")
            if whose and namespace in (None, whose.partition("/")[0]):
                await delete(api, obj)
                names.add(labels(obj)[keys.NODE_REQUEST])
    except ApiError as error:
        click.echo(f"Warning: a request for nodes can't be withdrawn: {error}", err=True)
    return len(names)


async def _gated(api: Api, namespace: str | None) -> list[_Held]:
    pods = [
        pod["metadata"]
        async for pod in api.items(POD.url(namespace), fieldSelector="spec.nodeName=")
        if {"name": keys.GANG} in sequence(pod, "spec", "schedulingGates")
    ]
    return [
        _Held(
            f"{pod['namespace']}/{pod['name']}",
            partial(ungate, api, pod["namespace"], pod["name"], bare_patch(pod["uid"])),
        )
        for pod in pods
    ]


async def _detached(api: Api, namespace: str | None) -> list[_Held]:
    """Nothing else would ever end a replica that a move has taken from its ReplicaSet."""
    found = []
    async for pod in api.items(POD.url(namespace), labelSelector=keys.DETACHED):
        own = pod["metadata"]
        reference = Reference("v1", POD.kind, own["name"], own["uid"])
        operation = Attach(own["namespace"], reference, own["labels"][keys.DETACHED])
        found.append(_Held(f"{own['namespace']}/{own['name']}", partial(attach, api, operation)))
    return found


async def _suspended(api: Api, namespace: str | None, kinds: list[Kind]) -> list[_Held]:
    """Drops from `kinds` those that aren't installed, or that may not be listed."""
    found, forbidden = [], []
    for kind in list(kinds):
        try:
            found += [
                _resuming(api, workload)
                async for obj in api.items(kind.url(namespace))
                if keys.REQUEUED in annotations(obj)
                and is_requeued(workload := kind.read(kind, obj | {"kind": kind.kind}))
            ]
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            kinds.remove(kind)
            forbidden += [kind.resource] * (error.status == 403)
    if forbidden:
        click.echo(
            f"Warning: you may not list {', '.join(forbidden)}. "
            "Any that closeranks has suspended stays so.",
            err=True,
        )
    return found


def _resuming(api: Api, workload: Workload) -> _Held:
    kind, metadata = workload.kind, workload.object["metadata"]
    namespace, own = metadata["namespace"], Reference("", kind.kind, workload.name, metadata["uid"])
    return _Held(
        f"{kind.kind} {namespace}/{workload.name}",
        partial(resume, api, kind, namespace, own, workload.suspend_path),
    )


async def _tied(api: Api, namespace: str | None, kinds: Sequence[Kind]) -> list[_Held]:
    return [
        _Held(
            f"{kind.kind} {obj['metadata']['namespace']}/{obj['metadata']['name']}",
            partial(loosening.loosen, api, kind, obj),
        )
        for kind in kinds
        async for obj in api.items(kind.url(namespace))
        if loosening.is_tied(obj)
    ]


def _name_all(held: list[_Held]) -> int:
    for each in held:
        click.echo(each.name)
    return len(held)


async def _in_rounds(find: _Finder) -> tuple[int, list[str]]:
    """Until none is found. Returns how many were released, and the last round's failures."""
    done = 0
    failures: list[str] = []
    for _ in range(_MOST_ROUNDS):
        if not (held := await find()):
            return done, []
        failures = await _release_all(held)
        done += len(held) - len(failures)
        await asyncio.sleep(1 if failures else 0)
    return done, failures


async def _release_all(held: list[_Held]) -> list[str]:
    """Returns the failures."""
    left, failures = iter(held), []

    async def work() -> None:
        for each in left:
            try:
                await each.release()
                click.echo(each.name)
            except ApiError as error:
                failures.append(f"{each.name}: {error}")

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return failures
