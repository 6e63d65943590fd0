"""`closeranks certs`."""

from pathlib import Path

import click


@click.group(name="certs")
def command() -> None:
    """Make TLS certificates for a server outside the cluster."""


@command.command()
@click.option(
    "--dir",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write. It is created if need be.",
)
@click.option(
    "--host",
    "hosts",
    required=True,
    multiple=True,
    metavar="NAME_OR_IP",
    help="A name or address by which the API server reaches the webhook. Repeat for more.",
)
@click.option(
    "--days",
    default=365,
    show_default=True,
    type=click.IntRange(1, 36500),
    help="How long the certificates are valid.",
)
@click.option("--force", is_flag=True, help="Replace files that are already there.")
def generate(folder: Path, hosts: tuple[str, ...], days: int, force: bool) -> None:
    """Write ca.crt, tls.crt and tls.key.

    Give the folder to `serve --cert-dir`, and ca.crt to `webhook-config --ca-file`. The CA's own
    key is not kept, so nothing else can ever be signed with it. Inside a cluster you don't need
    this command: the server issues and renews its own certificates.

    \b
    Example:
      closeranks certs generate --dir tls --host localhost --host 127.0.0.1
    """
    from webhook.tls.files import generate_folder

    generate_folder(folder, hosts, days=days, overwrite=force)
    click.echo(f"Wrote ca.crt, tls.crt and tls.key to {click.format_filename(folder)}.")
