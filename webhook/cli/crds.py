"""`closeranks crds`: the CustomResourceDefinitions."""

import click

from webhook.cluster.crds import all_crds
from webhook.documents import dump


@click.command(short_help="Print the CustomResourceDefinitions.")
def command() -> None:
    """Print the CustomResourceDefinitions. The chart and the plain manifests already have them.

    \b
      closeranks crds | kubectl apply -f -
    """
    click.echo(dump(all_crds()), nl=False)
