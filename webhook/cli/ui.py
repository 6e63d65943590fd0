"""`closeranks ui`: a live page."""

import asyncio
import signal
import threading
import webbrowser
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from webhook.cli import names
from webhook.cli.scope import kubeconfig_option
from webhook.policy.loading import load_policies

if TYPE_CHECKING:
    from webhook.ui.source import Source

F = TypeVar("F", bound=Callable[..., Any])

# The same for everyone, so that a workload's address can be sent to a colleague.
_ADDRESS = "127.0.0.1:8642"


def _address(ctx: click.Context, param: click.Parameter, value: str) -> tuple[str, int]:
    from webhook.ui.guard import is_loopback

    host, colon, port = value.rpartition(":")
    if not (colon and port.isascii() and port.isdecimal() and int(port) < 2**16):
        raise click.BadParameter(f"{value!r} should be HOST:PORT, such as {_ADDRESS}.")
    if not is_loopback(host := host.strip("[]") or "127.0.0.1"):
        raise click.BadParameter(
            f"{host!r} is not a loopback address, and the page shows all that your credentials "
            "allow. From another machine, use `ssh -L`."
        )
    return host, int(port)


def page_options(command: F) -> F:
    listen = click.option(
        "--listen",
        default=_ADDRESS,
        show_default=True,
        callback=_address,
        metavar="HOST:PORT",
        help="Where the page is served, on loopback. Port 0 takes any that is free.",
    )
    no_browser = click.option("--no-browser", is_flag=True, help="Only print the page's address.")
    return listen(no_browser(command))


@click.command(short_help="Serve a live page of the fleet, the queue and the shares.")
@page_options
@click.option(
    "-n", "--namespace", type=names.NAMESPACE, metavar="NAME", help="Show only this namespace."
)
@click.option(
    "-A",
    "--all-namespaces",
    is_flag=True,
    help="The whole cluster if you may read it, or else your context's namespace.  [default]",
)
@kubeconfig_option
@click.option(
    "--policies",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A policy folder.  [default: the chart's policies.files]",
)
@click.option(
    "--installed-in",
    type=names.NAMESPACE,
    default="closeranks-system",
    show_default=True,
    metavar="NAME",
    help="The namespace of closeranks itself.",
)
def command(
    listen: tuple[str, int],
    no_browser: bool,
    namespace: str | None,
    all_namespaces: bool,
    kubeconfig: Path | None,
    policies: Path | None,
    installed_in: str,
) -> None:
    """Serve a live page of the fleet, the queue, the shares and each workload, until Ctrl-C.

    It runs on this machine with your kubeconfig, shows what your rights allow, and changes nothing.
    """
    from webhook.ui.cluster import following

    if namespace and all_namespaces:
        raise click.UsageError("Give either --namespace or --all-namespaces.")
    given = load_policies(policies) if policies else None
    click.echo("Reading the cluster...", err=True)
    show(following(kubeconfig, namespace, installed_in, given), listen, no_browser)


def show(
    opening: "AbstractAsyncContextManager[Source]", listen: tuple[str, int], no_browser: bool
) -> None:
    from webhook.ui.server import serving

    async def run() -> None:
        async with opening as source, serving(source, *listen) as address:
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            click.echo(address)
            click.echo("Press Ctrl-C to stop.", err=True)
            if not no_browser:  # a browser in the terminal would block
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await stop.wait()

    asyncio.run(run())
