"""What `lint` and `mutate` share: their options, their inputs and their messages."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from webhook.admission.context import Context
from webhook.documents import source_name
from webhook.manifests.dry_run import DryRun, take_in
from webhook.manifests.formats.text import note_line
from webhook.manifests.inputs import Manifest, find_inputs, read_manifest
from webhook.manifests.report import NOTHING_READ, Note, Report
from webhook.policy.files import policy_documents
from webhook.policy.loading import MODELS, load_policies
from webhook.policy.policy_set import PolicySet
from webhook.workloads.objects import Json

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])

_PROGRESS_FROM = 200  # fewer than this are done before a bar could be read

_OPTIONS = (
    click.argument("paths", nargs=-1, metavar="PATH..."),
    click.option(
        "--nodes",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The output of `kubectl get nodes,pods -A -o json`, or of nodes alone. "
        "Without it, keys come from the instance family and no domain is picked.",
    ),
    click.option(
        "--policies",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="A policy folder, added to the packaged defaults.",
    ),
    click.option(
        "-n",
        "--namespace",
        metavar="NAME",
        help="The namespace of objects that name none.  [default: default]",
    ),
)


def dry_run_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load(policies: Path | None) -> PolicySet:
    policy_set = load_policies(policies)
    if policies and not any(policy_documents(policies, MODELS)):
        warn(str(policies), "holds no policy, so only the defaults apply")
    return policy_set


def read_manifests(
    paths: Sequence[str], nodes: Path | None, *policies: Path | None
) -> list[Manifest]:
    if "-" in paths and str(nodes) == "-":
        raise click.UsageError("Standard input can hold the manifests or the nodes, not both.")
    # A policy folder holds its tests' inputs, some of which are meant to be denied.
    inputs = find_inputs(paths, exclude=filter(None, (nodes, *policies)))
    return [read_manifest(given) for given in with_progress(inputs, "Reading")]


def start(
    manifests: Sequence[Manifest],
    nodes: Path | None,
    policies: PolicySet,
    namespace: str | None,
    stored_namespaces: Iterable[Json] = (),
) -> DryRun:
    fleet = None
    if nodes:
        from webhook.capacity.snapshot import load_snapshot

        fleet = load_snapshot(nodes, policies)
        if not fleet.table.present.any():
            warn(source_name(nodes), "holds no node, so the cluster counts as scaled to zero")
    written = (document.value for manifest in manifests for document in manifest.objects)
    context = Context(policies, fleet)
    take_in(context, [*stored_namespaces, *written], namespace or "default")
    run = DryRun(context, namespace or "default", Report())
    for manifest in manifests:
        run.note(manifest)
    return run


def with_progress(items: Sequence[T], label: str) -> Iterator[T]:
    if len(items) < _PROGRESS_FROM or not sys.stderr.isatty():
        yield from items
        return
    steps = len(items) // 100
    with click.progressbar(items, label=label, file=sys.stderr, update_min_steps=steps) as bar:
        yield from bar


def warn(source: str, reason: str) -> None:
    click.echo(note_line(Note(source, None, reason), "warning"), err=True)


def tell_what_was_not_read(report: Report) -> None:
    for note in report.unreadable:
        click.echo(note_line(note, "error"), err=True)
    if not report.objects:
        click.echo(NOTHING_READ, err=True)
