"""`closeranks webhook-config`."""

import re
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import click
import yaml

from webhook.cli import names
from webhook.errors import InputError
from webhook.server.configuration import configurations
from webhook.workloads.objects import clone

_CERTIFICATE = rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----"


@click.command(
    "webhook-config", short_help="Print webhook configurations for a server of your own."
)
@click.option("--url", required=True, metavar="URL", help="Where the API server reaches `serve`.")
@click.option(
    "--ca-file",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The CA of the server's certificate, in PEM: ca.crt from `closeranks certs generate`.",
)
@click.option("--strict", is_flag=True, help="Refuse writes while the server can't be reached.")
@click.option(
    "--all-namespaces",
    is_flag=True,
    help="Act everywhere, not only in namespaces labelled closeranks.dev/enabled=true.",
)
@click.option(
    "--namespace",
    type=names.NAMESPACE,
    default="closeranks-system",
    show_default=True,
    metavar="NAME",
    help="The server's own namespace. It and kube-system are always left out.",
)
@click.option(
    "--extra-resource",
    "extra_resources",
    multiple=True,
    metavar="PLURAL.GROUP",
    help="Also send a custom kind that your policies describe. May be repeated.",
)
@click.option(
    "--extra-accelerators",
    is_flag=True,
    help="Send pods that ask for any extended resource, for the names in an Accelerators policy.",
)
def command(
    url: str,
    ca_file: Path,
    strict: bool,
    all_namespaces: bool,
    namespace: str,
    extra_resources: tuple[str, ...],
    extra_accelerators: bool,
) -> None:
    """Print the webhook configurations for a server outside the cluster.

    \b
      closeranks webhook-config --url https://127.0.0.1:8443 --ca-file ca.crt | kubectl apply -f -
    """
    _check_url(url)
    for resource in extra_resources:
        if not re.fullmatch(rf"{names.DNS_LABEL}(\.{names.DNS_LABEL}){{2,}}", resource):
            raise InputError(
                f"--extra-resource {resource!r} should be a CRD's name, such as runs.example.com"
            )
    documents = configurations(
        url=url,
        ca_bundle=_read_certificates(ca_file),
        namespace=namespace,
        strict=strict,
        all_namespaces=all_namespaces,
        extra_resources=extra_resources,
        extra_accelerators=extra_accelerators,
    )
    # Cloned, or parts that webhooks share would be printed as YAML anchors.
    click.echo(yaml.safe_dump_all(clone(documents), sort_keys=False), nl=False)


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme == "https" and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[^!-~]|[?#@]", url):
        raise InputError(f"--url {url!r} should be https://HOST[:PORT], with no user or query")
    if parts.path.rstrip("/").endswith(("/mutate", "/mutate-pod", "/validate")):
        raise InputError(f"--url {url!r} should not name a route: each webhook adds its own")


def _read_certificates(path: Path) -> bytes:
    """Only the certificates: a key kept in the same file must not reach the cluster."""
    try:
        blocks = re.findall(_CERTIFICATE, path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", source=str(path)) from error
    bundle = b"".join(block + b"\n" for block in blocks)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=bundle.decode())
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise InputError("holds no valid PEM certificate", source=str(path)) from error
    return bundle
