"""What `history` and `usage` share: a period, and reading the runs."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import click

from webhook.cli.scope import F, described
from webhook.cluster.api import Api, ApiError
from webhook.cluster.run_logs import read_run_logs
from webhook.cluster.snapshot import read_once
from webhook.errors import InputError
from webhook.policy.durations import parse_duration
from webhook.runs.record import Run


class _Moment(click.ParamType[float]):
    name = "when"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            if "-" not in value[1:]:
                return time.time() - parse_duration(value)
            moment = datetime.fromisoformat(value.strip().upper())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            examples = "an age such as 30d, or a time such as 2027-01-31 or 2027-01-31T09:00:00Z"
            self.fail(f"{value!r} should be {examples}", param, ctx)


def period(command: F) -> F:
    since = click.option(
        "--since",
        type=_Moment(),
        help="An age such as 30d, or a date or a time, in UTC unless it has an offset.",
    )
    until = click.option(
        "--until", type=_Moment(), help="As for --since. A date means 00:00 on that day."
    )
    return since(until(command))


def bounds(since: float | None, until: float | None) -> tuple[float, float]:
    start, end = since or 0, float("inf") if until is None else until
    if since is not None and start > end:
        raise click.UsageError("--since is later than --until.")
    return start, end


def read_runs(
    kubeconfig: Path | None, scope: Callable[[Api], str | None]
) -> tuple[str | None, list[tuple[str, Run]]]:
    """The scope, and each run with its namespace. Raises InputError."""

    async def read(api: Api) -> tuple[str | None, list[tuple[str, Run]]]:
        namespace, runs = scope(api), dict[tuple[str, str], Run]()
        try:
            async for run_log in read_run_logs(api, namespace):
                try:
                    runs |= {(run_log.namespace, run.id): run for run in run_log.runs()}
                except ValueError as error:
                    name = f"{run_log.namespace}/{run_log.name}"
                    raise InputError(f"the RunLog {name} can't be read: {error}") from None
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            raise InputError(_why_not(error.status, namespace)) from None
        return namespace, [(name, run) for (name, _), run in runs.items()]

    return read_once(kubeconfig, read)


def _why_not(status: int, namespace: str | None) -> str:
    if status == 404:
        return (
            "the RunLog CRD is not installed, so no run is stored. An administrator installs it "
            "with `closeranks crds | kubectl apply -f -`."
        )
    remedy = "The role `view` allows it" if namespace else "Name your own with --namespace"
    return f"you may not list RunLogs in {described(namespace)}. {remedy}."
