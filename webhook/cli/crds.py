"""`closeranks crds`: the CustomResourceDefinitions."""

import click

from webhook.cluster.crds import gang_crd
from webhook.documents import dump


@click.command(short_help="Print the CustomResourceDefinitions.")
def command() -> None:
    """Print the CustomResourceDefinitions. The chart and the plain manifests already have them.

    \b
      closeranks crds | kubectl apply -f -
    """
    click.echo(dump([gang_crd()]), nl=False)
