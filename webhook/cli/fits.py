"""`closeranks fits`: what would start now, for how long, and when a larger Job would."""

import asyncio
import math
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import click
import msgspec

from webhook.admission.annotations import parse_time_limit
from webhook.cli import scope
from webhook.cluster.api import Api, ApiError, Object
from webhook.cluster.fit_queries import is_served, queries_path, to_object
from webhook.cluster.snapshot import read_once
from webhook.errors import InputError
from webhook.manifests.formats.text import printable
from webhook.scheduler.what_if.query import MOST_ITEMS, FitQueryStatus, Spec
from webhook.views import fits
from webhook.wording import period
from webhook.workloads.workload import LONGEST_LIMIT_SECONDS

_ANSWER_SECONDS = 45  # a change of leader, and then the longest answer
_QUIET_SECONDS = 5
_POLL_SECONDS = 0.1
_NO_CRD = (
    "the FitQuery CRD is not installed. An administrator upgrades the chart, or runs "
    "`closeranks crds | kubectl apply -f -`."
)
_COUNT = click.IntRange(1, 1_000_000)
_SMALL = {"cpu": "1m", "memory": "1Mi"}
# The least that Pod Security, and a quota on cpu or memory, let in.
_CONTAINER = {
    "name": "main",
    "image": "pause",
    "resources": {"limits": _SMALL},
    "securityContext": {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}


def _seconds(ctx: click.Context, param: click.Parameter, text: str | None) -> int:
    try:
        return 0 if text is None else math.ceil(min(parse_time_limit(text), LONGEST_LIMIT_SECONDS))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _labels(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{bad[0]!r} is not KEY=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command(short_help="Say what would start now, and when a larger Job would.")
@click.option(
    "--gpus", type=_COUNT, metavar="N", help="The Job's GPUs in all.  [default: a range of sizes]"
)
@click.option("--gpus-per-pod", type=_COUNT, metavar="N", help="[default: the fewest equal pods]")
@click.option(
    "--time-limit", callback=_seconds, metavar="D", help="Such as 2h.  [default: the policy's]"
)
@click.option(
    "--level", default="", help="The network level that its pods share.  [default: the policy's]"
)
@click.option("--instance-type", default="", metavar="TYPE", help="[default: any]")
@click.option("--priority-class", default="", metavar="NAME", help="[default: the cluster's]")
@click.option("--tolerate", multiple=True, metavar="KEY", help="A taint that it tolerates.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    callback=_labels,
    metavar="KEY=VALUE",
    help="A label of the Job, for policies and shares to match.",
)
@scope.one_namespace
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def command(
    gpus: int | None,
    gpus_per_pod: int | None,
    time_limit: int,
    level: str,
    instance_type: str,
    priority_class: str,
    tolerate: tuple[str, ...],
    labels: dict[str, str],
    namespace: str | None,
    kubeconfig: Path | None,
    output: str,
) -> None:
    """Say whether a Job would start now in your namespace, for how long, and else when.

    \b
      closeranks fits
      closeranks fits --gpus 64 --time-limit 4h

    It takes only the `edit` role in that namespace, and reserves nothing. The exit code is 0
    whatever the answer.
    """
    if gpus and gpus_per_pod and gpus % gpus_per_pod:
        raise click.UsageError("--gpus must be a multiple of --gpus-per-pod.")

    async def ask(api: Api) -> FitQueryStatus:
        where = namespace or api.namespace
        me = await api.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        user, pod = me["status"]["userInfo"], await _as_admitted(api, where, priority_class)
        spec = Spec(
            gpus=gpus or 0,
            gpus_per_pod=gpus_per_pod or 0,
            time_limit_seconds=time_limit,
            level=level,
            instance_type=instance_type,
            tolerations=tolerate,
            labels=labels,
            priority=pod.get("priority", 0),
            priority_class_name=pod.get("priorityClassName", ""),
            preemption_policy=pod.get("preemptionPolicy", Spec().preemption_policy),
            user=user["username"],
            groups=tuple(user.get("groups", ())[:MOST_ITEMS]),
        )
        return await _ask(api, where, spec)

    status = read_once(kubeconfig, ask)
    if status.error:
        raise InputError(printable(status.error))
    if output == "json":
        fields = msgspec.to_builtins(status.sizes[0]) if gpus else {"sizes": status.sizes}
        click.echo(
            msgspec.json.format(msgspec.json.encode(fields | {"largestNow": status.largest_now}))
        )
    else:
        lines = (fits.one_size if gpus else fits.all_sizes)(status, time.time())
        click.echo("\n".join(map(printable, lines)))


async def _as_admitted(api: Api, namespace: str, priority_class: str) -> Object:
    """A pod's spec after a dry run, which is how a tenant can learn a PriorityClass's value."""
    spec = {"priorityClassName": priority_class, "containers": [_CONTAINER]}
    pod = {"metadata": {"generateName": "closeranks-fits-"}, "spec": spec}
    try:
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods"
        admitted: Object = (await api.create(path, pod, dryRun="All"))["spec"]
    except ApiError as error:
        if priority_class:
            cause = printable(error.message)
            raise InputError(f"a pod of that priority class would be refused: {cause}") from None
        return {}  # a site may refuse this pod for its image, and still have no default class
    return admitted


async def _ask(api: Api, namespace: str, spec: Spec) -> FitQueryStatus:
    try:
        created = await api.create(queries_path(namespace), to_object(spec))
    except ApiError as error:
        raise (
            _refusal(error, namespace) if await is_served(api) else InputError(_NO_CRD)
        ) from None
    path = queries_path(namespace, created["metadata"]["name"])
    try:
        if status := await _await_status(api, path, _QUIET_SECONDS):
            return status
        click.echo("Waiting for closeranks to answer...", err=True)
        if status := await _await_status(api, path, _ANSWER_SECONDS - _QUIET_SECONDS):
            return status
    finally:
        with suppress(ApiError):  # or else the leader deletes it
            await api.delete(path)
    raise InputError(
        f"closeranks has not answered in {period(_ANSWER_SECONDS)}. It may have no leader, or be "
        "older than this command: ask an administrator."
    )


async def _await_status(api: Api, path: str, seconds: float) -> FitQueryStatus | None:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        await asyncio.sleep(_POLL_SECONDS)
        if (status := (await api.get(path)).get("status")) is not None:
            return msgspec.convert(status, FitQueryStatus)
    return None


def _refusal(error: ApiError, namespace: str) -> Exception:
    if error.status == 403:
        return InputError(
            f"you may not ask in {scope.described(namespace)}, which takes the `edit` role: "
            f"{error.message}"
        )
    return InputError(f"there is no namespace {namespace!r}") if error.status == 404 else error
