"""`closeranks bundle`: a policy folder as one file."""

from pathlib import Path

import click

from webhook.documents import dump
from webhook.errors import InputError
from webhook.policy.files import policy_documents
from webhook.policy.loading import KINDS, TEST_KIND, load_policies


@click.command(short_help="Check a policy folder, and print it as one file.")
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
def command(folder: Path) -> None:
    """Check a policy folder, and print it as one file.

    A ConfigMap has no subfolders, and this has all that DIR and its subfolders hold, less the
    tests. The server then loads the revision that `closeranks test DIR` prints.

    \b
      closeranks bundle team-policies > policies.yaml
    """
    revision = load_policies(folder).revision
    values = (document.value for document in policy_documents(folder, KINDS))
    if not (policies := [each for each in values if each["kind"] != TEST_KIND]):
        raise InputError("holds no policy", source=str(folder))
    click.echo(f"# Policy revision {revision}\n{dump(policies)}", nl=False)
