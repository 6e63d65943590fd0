"""Options that name a Kubernetes object. A name goes into a URL, where a bad one means another."""

import re

import click

DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_SUBDOMAIN = r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"


class _Name(click.types.StringParamType):
    def __init__(self, name: str, pattern: str) -> None:
        self.name = name
        self._pattern = pattern

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch(self._pattern, value):
            self.fail(f"{value!r} is not a valid {self.name} name", param, ctx)
        return value


NAMESPACE = _Name("namespace", DNS_LABEL)
SERVICE = _Name("Service", DNS_LABEL)
SECRET = _Name("Secret", _DNS_SUBDOMAIN)
CONFIGURATION = _Name("configuration", _DNS_SUBDOMAIN)

installed_in = click.option(
    "-n",
    "--namespace",
    type=NAMESPACE,
    default="closeranks-system",
    show_default=True,
    metavar="NAME",
    help="Where closeranks is installed.",
)
