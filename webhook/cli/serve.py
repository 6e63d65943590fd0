"""`closeranks serve`."""

import math
from pathlib import Path
from typing import Any

import click
import uvloop
from pydantic import TypeAdapter, ValidationError

from webhook.cli import names
from webhook.cli.service import Service, Settings
from webhook.policy.base import Duration
from webhook.scheduler.config import RESERVE_AFTER_SECONDS
from webhook.server.logs import configure_logging

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_FILE = click.Path(path_type=Path)


def _address(_context: click.Context, _option: click.Parameter, value: str) -> tuple[str, int]:
    host, colon, port = value.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 2**16):
        raise click.BadParameter(f"{value!r} is not HOST:PORT, such as 127.0.0.1:8443 or :8443")
    return host, int(port)


def _duration(_context: click.Context, _option: click.Parameter, value: str) -> float:
    try:
        return float(TypeAdapter(Duration).validate_python(value))
    except ValidationError:
        raise click.BadParameter(f"{value!r} is not a duration, such as 90s or 10m") from None


def _seconds(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if math.isnan(value):  # which is inside every range
        raise click.BadParameter("nan is not a number of seconds")
    return value


def _own_namespace() -> str:
    return _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.is_file() else "default"


@click.command("serve")
@click.option(
    "--listen",
    default=":8443",
    show_default=True,
    metavar="HOST:PORT",
    callback=_address,
    help="Where to serve HTTPS. With no host, on every address.",
)
@click.option(
    "--cert-dir",
    type=_FILE,
    metavar="DIR",
    help="Holds tls.crt and tls.key, which are read again when they change.",
)
@click.option(
    "--kubeconfig",
    type=_FILE,
    metavar="FILE",
    help="[default: the pod's service account, $KUBECONFIG or ~/.kube/config]",
)
@click.option(
    "--namespace",
    type=names.NAMESPACE,
    default=_own_namespace,
    metavar="NAME",
    help="Where it keeps its Lease, Secret and ConfigMaps.  [default: the pod's, or default]",
)
@click.option(
    "--policies",
    type=_FILE,
    metavar="DIR",
    help="A policy folder, added to the packaged defaults and read again when it changes.",
)
@click.option(
    "--nodes",
    type=_FILE,
    metavar="FILE",
    help="Serve from this snapshot in place of a cluster. No pod is then gated.",
)
@click.option(
    "--cert-secret",
    type=names.SECRET,
    metavar="NAME",
    help="In place of --cert-dir: issue and renew certificates, and share them in this Secret.",
)
@click.option(
    "--service",
    type=names.SERVICE,
    default="closeranks",
    show_default=True,
    metavar="NAME",
    help="With --cert-secret: the Service that the certificate is for.",
)
@click.option(
    "--webhook-configuration",
    type=names.CONFIGURATION,
    default="closeranks",
    show_default=True,
    metavar="NAME",
    help="The webhook configurations. They say which namespaces are enabled, and with "
    "--cert-secret their caBundle is kept right.",
)
@click.option(
    "--client-ca-file",
    type=_FILE,
    metavar="FILE",
    help="Answer reviews only from clients with a certificate from this CA.",
)
@click.option(
    "--probe-webhooks",
    is_flag=True,
    help="Test each minute that the API server reaches the chart's webhooks.",
)
@click.option(
    "--label-nodes",
    is_flag=True,
    help="Write level labels onto nodes, for topologies that come from other sources.",
)
@click.option(
    "--resource-claims/--no-resource-claims",
    default=True,
    show_default=True,
    help="Count the devices that pods get through dynamic resource allocation.",
)
@click.option(
    "--capacity-blocks/--no-capacity-blocks",
    default=True,
    show_default=True,
    help="Read when Capacity Blocks end from Karpenter's EC2NodeClasses.",
)
@click.option(
    "--placeholder-image",
    default="closeranks",
    show_default=True,
    metavar="IMAGE",
    help="The image of the pods that ask an autoscaler for nodes. It needs `sleep`.",
)
@click.option(
    "--placeholder-priority-class",
    default="",
    metavar="NAME",
    help="The PriorityClass of those pods. Its preemptionPolicy must be Never.",
)
@click.option(
    "--reserve-after",
    default=f"{RESERVE_AFTER_SECONDS / 60:g}m",
    show_default=True,
    metavar="DURATION",
    callback=_duration,
    help="The wait after which the first gang in line has a domain kept for it.",
)
@click.option(
    "--queue-order",
    type=click.Choice(["fair", "age"]),
    default="fair",
    show_default=True,
    help="Within a priority: the namespace with the fewest accelerators first, or the oldest.",
)
@click.option(
    "--drain-seconds",
    type=click.FloatRange(0, 600),
    default=1,
    show_default=True,
    metavar="N",
    callback=_seconds,
    help="How long to go on answering after SIGTERM.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
)
def command(log_level: str, **options: Any) -> None:
    """Run the webhook and the scheduler."""
    settings = Settings(**options)
    if bool(settings.cert_dir) == bool(settings.cert_secret):
        raise click.UsageError("Give either --cert-dir (see `certs generate`) or --cert-secret.")
    if settings.nodes and (settings.kubeconfig or settings.cert_secret or settings.label_nodes):
        raise click.UsageError(
            "--nodes stands in for a cluster, so it excludes --kubeconfig, --cert-secret "
            "and --label-nodes."
        )
    configure_logging(log_level)
    uvloop.run(Service(settings).run())
