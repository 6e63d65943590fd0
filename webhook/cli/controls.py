"""`closeranks hold`, `resume`, `top` and `requeue`. Each writes a Control for the leader."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import click

from webhook.cli import dry_runs, scope
from webhook.cli.workload_names import named_workload
from webhook.cluster.api import Api, ApiError, if_installed
from webhook.cluster.controls import LONGEST_REASON, PLURAL, controls_path, from_object, to_object
from webhook.cluster.gangs import GROUP
from webhook.cluster.snapshot import read_once
from webhook.errors import InputError
from webhook.manifests.formats.text import printable
from webhook.scheduler.cache.controls import Action, Control, ControlStatus, Spec
from webhook.scheduler.status import WorkloadReference
from webhook.workloads.workload import Kind

_ANSWER_SECONDS = 20  # longer than a change of leader
_POLL_SECONDS = 0.1
_ADMINISTRATOR = "who may create Controls in every namespace"


def _command(action: Action, summary: str, details: str) -> click.Command:
    @click.command(short_help=summary, help=f"{summary}\n\n{details}")
    @click.argument("words", nargs=-1, metavar="KIND/NAME")
    @click.option("--reason", default="", metavar="TEXT", help="Shown to the workload's owner.")
    @scope.one_namespace
    @click.option(
        "--policies",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Needed only for a kind that your policies describe.",
    )
    def command(
        words: tuple[str, ...],
        reason: str,
        namespace: str | None,
        kubeconfig: Path | None,
        policies: Path | None,
    ) -> None:
        if len(reason) > LONGEST_REASON:
            raise click.UsageError(f"--reason may have at most {LONGEST_REASON} characters.")
        kind, name = named_workload(words, dry_runs.load(policies).kinds)

        async def ask(api: Api) -> str:
            where = namespace or api.namespace
            return await _ask(api, where, await _find(api, where, kind, name), action, reason)

        click.echo(printable(read_once(kubeconfig, ask)))

    return command


hold = _command(
    Action.HOLD,
    "Keep a workload from starting.",
    "It stays in `queue` and keeps its place, and others pass it. Pods that run go on: `requeue` "
    f"stops them. A hold by an administrator, {_ADMINISTRATOR}, can be lifted only by another.",
)
resume = _command(Action.RESUME, "Lift a workload's holds.", "It has kept its place in the queue.")
top = _command(
    Action.TOP,
    "Put a waiting workload first in the queue.",
    "Work that could preempt it, by its priority or its share, may stay ahead. This is for "
    f"administrators, {_ADMINISTRATOR}, and lasts until the workload has started.",
)
requeue = _command(
    Action.REQUEUE,
    "Stop a workload, and put it back in the queue.",
    "It keeps its place, so it may start again at once. To keep it from that, `hold` it first.",
)


async def _find(api: Api, namespace: str, kind: Kind, name: str) -> WorkloadReference:
    for served in kind.versions:
        with if_installed():
            obj = await api.get(f"{served.url(namespace)}/{quote(name, safe='')}")
            uid = obj["metadata"]["uid"]
            return WorkloadReference(
                api_version=obj["apiVersion"], kind=kind.kind, name=name, uid=uid
            )
    raise InputError(f"there is no {kind.kind} {name!r} in {scope.described(namespace)}")


async def _ask(
    api: Api, namespace: str, workload: WorkloadReference, action: Action, reason: str
) -> str:
    name = f"{workload.kind}/{workload.name}"
    try:
        user, is_administrator = await _who_am_i(api)
        if action is Action.TOP and not is_administrator:
            raise InputError(f"only an administrator, {_ADMINISTRATOR}, may put work first.")
        holds = await _holds(api, namespace, workload)
        if action is Action.RESUME:
            await _lift(api, name, holds, is_administrator)
        spec = Spec(
            workload=workload,
            action=action,
            user=user,
            administrator=is_administrator,
            reason=printable(reason)[:LONGEST_REASON],
        )
        created = await api.create(controls_path(namespace), to_object(spec))
        for earlier in holds if action is Action.HOLD else ():
            if (earlier.spec.user, earlier.spec.administrator) == (user, is_administrator):
                await _delete(api, namespace, earlier.name)
        return await _outcome(api, namespace, created["metadata"]["name"], name, action)
    except ApiError as error:
        if error.status == 404:
            raise InputError(
                "the Control CRD is not installed. An administrator installs it with "
                "`closeranks crds | kubectl apply -f -`."
            ) from None
        if error.status == 403:
            raise InputError(f"you may not do that to {name}: {error.message}") from None
        raise


async def _who_am_i(api: Api) -> tuple[str, bool]:
    """The API server checks both again when the Control is written."""
    me = await api.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    everywhere = {"resourceAttributes": {"group": GROUP, "resource": PLURAL, "verb": "create"}}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    review = await api.create(path, {"spec": everywhere})
    return me["status"]["userInfo"]["username"], review["status"]["allowed"]


async def _holds(api: Api, namespace: str, workload: WorkloadReference) -> list[Control]:
    stored = [from_object(obj) async for obj in api.items(controls_path(namespace))]
    own = (each for each in stored if each and each.spec.workload.uid == workload.uid)
    return [each for each in own if each.spec.action is Action.HOLD]


async def _lift(api: Api, name: str, holds: list[Control], is_administrator: bool) -> None:
    if not holds:
        raise InputError(f"{name} is not on hold.")
    for each in holds:
        if each.spec.administrator and not is_administrator:
            held = printable(f"{name} was put on hold by {each.author}{each.why}")
            raise InputError(f"{held}. Only an administrator can resume it.")
    for each in holds:
        await _delete(api, each.namespace, each.name)


async def _outcome(api: Api, namespace: str, control: str, name: str, action: Action) -> str:
    status = await _await_status(api, controls_path(namespace, control))
    if status is None:
        return (
            f"{name}: closeranks has not answered yet. The request is stored as Control/{control}."
        )
    if not (status.accepted and action in (Action.HOLD, Action.TOP)):
        with suppress(ApiError):  # or else the leader deletes it
            await _delete(api, namespace, control)
    if not status.accepted:
        raise InputError(printable(f"{action.lower()} is refused for {name}: {status.message}."))
    return f"{name}: {status.message}"


async def _await_status(api: Api, path: str) -> ControlStatus | None:
    until = time.monotonic() + _ANSWER_SECONDS
    while time.monotonic() < until:
        await asyncio.sleep(_POLL_SECONDS)
        with if_installed():
            if (control := from_object(await api.get(path))) and control.status:
                return control.status
    return None


async def _delete(api: Api, namespace: str, name: str) -> None:
    with if_installed():
        await api.delete(controls_path(namespace, name))
