"""The options that say which cluster and which namespaces a command is about."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from webhook.cli import names
from webhook.cluster.api import Api

F = TypeVar("F", bound=Callable[..., object])


kubeconfig_option = click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="[default: $KUBECONFIG, or ~/.kube/config]",
)


def one_namespace(command: F) -> F:
    namespace = click.option(
        "-n",
        "--namespace",
        type=names.NAMESPACE,
        metavar="NAME",
        help="[default: the kubeconfig context's]",
    )
    return namespace(kubeconfig_option(command))


def one_or_all_namespaces(command: F) -> F:
    everywhere = click.option("-A", "--all-namespaces", is_flag=True, help="The whole cluster.")
    return everywhere(one_namespace(command))


def scope_of(namespace: str | None, all_namespaces: bool) -> Callable[[Api], str | None]:
    """None stands for all."""
    if namespace and all_namespaces:
        raise click.UsageError("Give either --namespace or --all-namespaces.")
    return lambda api: None if all_namespaces else namespace or api.namespace


def described(namespace: str | None) -> str:
    return f"the namespace {namespace!r}" if namespace else "the whole cluster"
