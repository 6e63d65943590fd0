"""`closeranks explain`: why this level and this domain, or why it waits."""

import sys
import time
from dataclasses import replace
from pathlib import Path

import click
import msgspec

from webhook.admission.context import Context
from webhook.capacity.snapshot import load_snapshot
from webhook.cli import dry_runs
from webhook.cli.workload_names import named_workload
from webhook.errors import InputError
from webhook.explain import text
from webhook.explain.accounts import explain_evidence, explain_manifest
from webhook.explain.model import Explanation
from webhook.explain.ranks import rank_places
from webhook.manifests.dry_run import namespace_of, take_in
from webhook.manifests.formats.text import note_line
from webhook.manifests.inputs import Manifest
from webhook.manifests.malformed import malformed_notes
from webhook.policy.policy_set import PolicySet
from webhook.workloads.kinds import Kinds
from webhook.workloads.objects import Json

_PATH = click.Path(path_type=Path)


@click.command(short_help="Say why a workload has its domain, or why it waits.")
@click.argument("words", nargs=-1, metavar="[KIND/NAME]")
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    metavar="FILE",
    help="Explain the workloads in a file or folder, as if created now. - is standard input.",
)
@click.option(
    "--nodes",
    type=_PATH,
    metavar="FILE",
    help="With -f: the output of `kubectl get nodes,pods -A -o json`, to pick a domain from.",
)
@click.option("--cluster", is_flag=True, help="With -f: pick the domain from the live cluster.")
@click.option("--ranks", is_flag=True, help="Show each rank's node and domains.")
@click.option("--policies", type=_PATH, metavar="DIR", help="The server's policy folder.")
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    help="[default: the kubeconfig context's, or for a file, default]",
)
@click.option(
    "--kubeconfig", type=_PATH, metavar="FILE", help="[default: $KUBECONFIG, or ~/.kube/config]"
)
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def command(
    words: tuple[str, ...],
    files: tuple[str, ...],
    nodes: Path | None,
    cluster: bool,
    ranks: bool,
    policies: Path | None,
    namespace: str | None,
    kubeconfig: Path | None,
    output: str,
) -> None:
    """Say why a workload has its level and its domain, or why it waits.

    \b
      closeranks explain job/train -n team-a
      closeranks explain -f train.yaml --nodes fleet.json

    It changes nothing, and needs no running closeranks.
    """
    if bool(words) == bool(files):
        raise click.UsageError("Give either KIND/NAME, such as job/train, or -f FILE.")
    if nodes and (words or cluster or kubeconfig):
        raise click.UsageError("--nodes stands in for a cluster, and goes only with -f.")
    if ranks and files:
        raise click.UsageError("--ranks goes only with KIND/NAME, since a file has no pods yet.")
    policy_set = dry_runs.load(policies)
    all_read = True
    if words:
        accounts = [_stored(words, namespace, kubeconfig, policy_set, ranks=ranks)]
    else:
        manifests = dry_runs.read_manifests(files, nodes, policies)
        manifests = [_without_malformed(each, policy_set.kinds) for each in manifests]
        all_read = _tell_what_was_not_read(manifests)
        context, stored = Context(policy_set), []
        if nodes:
            context.fleet = load_snapshot(nodes, policy_set)
        elif cluster or kubeconfig:
            # A file needn't pay for the client.
            from webhook.cluster.snapshot import load_cluster, read_integrations, read_once

            context.fleet = load_cluster(kubeconfig, policy_set)
            stored = read_once(kubeconfig, read_integrations)
        accounts = _written(manifests, stored, namespace or "default", context)
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode({"workloads": accounts})))
    else:
        click.echo("\n\n".join(text.render(account, time.time()) for account in accounts))
    sys.exit(int(any(account.state == "denied" for account in accounts)) if all_read else 2)


def _stored(
    words: tuple[str, ...],
    namespace: str | None,
    kubeconfig: Path | None,
    policies: PolicySet,
    *,
    ranks: bool,
) -> Explanation:
    from webhook.cluster.evidence import read_evidence
    from webhook.cluster.snapshot import read_once

    kind, name = named_workload(words, policies.kinds, " Files take -f.")
    evidence = read_once(
        kubeconfig, lambda api: read_evidence(api, kind, name, namespace, policies)
    )
    account = explain_evidence(evidence, policies)
    if ranks:
        account.ranks = rank_places(evidence.workload, evidence.pods, evidence.fleet)
    return account


def _written(
    manifests: list[Manifest], stored: list[Json], namespace: str, context: Context
) -> list[Explanation]:
    objects = [document.value for manifest in manifests for document in manifest.objects]
    take_in(context, [*stored, *objects], namespace)
    accounts = [
        explain_manifest(workload, namespace_of(workload.object, namespace), context)
        for workload in filter(None, map(context.policies.kinds.read, objects))
    ]
    if not accounts:
        raise InputError("no workload was read, so there is nothing to explain")
    return accounts


def _without_malformed(manifest: Manifest, kinds: Kinds) -> Manifest:
    checked = [(each, malformed_notes(each, kinds)) for each in manifest.objects]
    errors = (*manifest.errors, *(note for _, notes in checked for note in notes))
    sound = tuple(document for document, notes in checked if not notes)
    return replace(manifest, documents=sound, errors=errors)


def _tell_what_was_not_read(manifests: list[Manifest]) -> bool:
    """Returns whether all could be read."""
    for manifest in manifests:
        for note in manifest.errors:
            click.echo(note_line(note, "error"), err=True)
        if manifest.skipped:
            click.echo(note_line(manifest.skipped, "skipped"), err=True)
    return not any(manifest.errors for manifest in manifests)
