"""`closeranks shares`: what each team owns, uses and waits for."""

from pathlib import Path

import click
import msgspec

from webhook.cli import names
from webhook.cli.scope import kubeconfig_option
from webhook.cluster.api import Api, ApiError
from webhook.cluster.share_usage import read_share_usage
from webhook.cluster.snapshot import read_once
from webhook.errors import InputError
from webhook.manifests.formats.text import printable
from webhook.scheduler.shares.usage import ShareUsage
from webhook.wording import some_of, table

_HEADINGS = ("SHARE", "OWNED", "USED", "BORROWED", "WAITING", "LIMIT", "WEIGHT", "HARDWARE")


@click.command(short_help="List what each team owns, uses and waits for.")
@click.option(
    "-n",
    "--namespace",
    type=names.NAMESPACE,
    metavar="NAME",
    help="Only the shares that work in this namespace can be in.",
)
@click.option("-A", "--all-namespaces", is_flag=True, help="Every share.  [default]")
@kubeconfig_option
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def command(
    namespace: str | None, all_namespaces: bool, kubeconfig: Path | None, output: str
) -> None:
    """List the accelerators that each share owns, uses, has borrowed and waits for.

    The figures are the scheduler's own, and may be a second or two old.
    """
    if namespace and all_namespaces:
        raise click.UsageError("Give either --namespace or --all-namespaces.")
    stored = read_once(kubeconfig, _read)
    shares = [each for each in stored if each.name and namespace in (None, *each.namespaces)]
    others = [each for each in stored if not (each.name or namespace)]
    if output == "json":
        rest = {"used": others[0].used, "waiting": others[0].waiting} if others else None
        click.echo(msgspec.json.format(msgspec.json.encode({"shares": shares, "inNoShare": rest})))
    elif shares:
        rows = [*shares, *(each for each in others if each.used or each.waiting)]
        click.echo("\n".join(table([list(_HEADINGS), *map(_row, rows)])))
    elif stored:
        click.echo(f"No Share matches the namespace {namespace!r}, or it is not enabled.")
    else:
        click.echo("No Share is defined.")


async def _read(api: Api) -> list[ShareUsage]:
    try:
        shares = await read_share_usage(api)
    except ApiError as error:
        if error.status != 403:
            raise
        raise InputError(
            "you may not list ShareUsages. The role `closeranks-shares` allows it, with a "
            "ClusterRoleBinding."
        ) from None
    if shares is None:
        raise InputError(
            "the ShareUsage CRD is not installed. An administrator installs it with "
            "`closeranks crds | kubectl apply -f -`."
        )
    return shares


def _row(share: ShareUsage) -> list[str]:
    cells = (
        share.name or "(no share)",
        share.owned,
        share.used,
        share.borrowed,
        share.waiting,
        "-" if share.limit is None else share.limit,
        f"{share.weight:g}",
        some_of([name for name in share.instance_types if name]) or "-",
    )
    return [printable(str(cell)) for cell in cells]
