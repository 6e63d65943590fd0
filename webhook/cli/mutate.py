"""`closeranks mutate`: every document as admission would leave it."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from webhook.admission.findings import Severity
from webhook.cli import dry_runs
from webhook.manifests import krm, rewriting
from webhook.manifests.dry_run import DryRun
from webhook.manifests.formats.text import finding_lines, note_line
from webhook.manifests.inputs import Manifest, is_object
from webhook.manifests.report import Note, Report

_NOT_YAML_YET = "can't be rewritten until its placeholders are filled in, as with `envsubst`"


@click.command()
@dry_runs.dry_run_options
@click.option("--diff", "as_diff", is_flag=True, help="Print only the changes, as a unified diff.")
def command(
    paths: tuple[str, ...],
    nodes: Path | None,
    policies: Path | None,
    namespace: str | None,
    as_diff: bool,
) -> None:
    """Print every document as admission would leave it, as YAML.

    PATH is a YAML or JSON file, a folder to search, or - for standard input, which is also the
    default. Comments and formatting are kept, and no file is changed. A ResourceList is answered
    with a ResourceList, so this is a kustomize function as well as a Helm post-renderer.

    \b
      closeranks mutate job.yaml --diff
      closeranks mutate job.yaml --nodes nodes.json | kubectl apply -f -

    Denials and warnings go to standard error. Exits with 1 if admission would deny. Exits with 2,
    and prints no document, if some input could not be read.
    """
    if not paths and sys.stdin.isatty():
        raise click.UsageError("Give a PATH, or pipe manifests in.")
    manifests = dry_runs.read_manifests(paths or ("-",), nodes, policies)
    envelope = krm.resource_list(manifests[0]) if len(manifests) == 1 else None
    contents = manifests
    if envelope:
        settings = krm.settings(envelope)
        nodes = nodes or _path(settings.get("nodes"))
        policies = policies or _path(settings.get("policies"))
        namespace = namespace or settings.get("namespace")
        contents = [replace(manifests[0], documents=krm.items(envelope))]

    run = dry_runs.start(contents, nodes, dry_runs.load(policies), namespace)
    report = run.report
    report.unreadable += [Note(m.source, None, _NOT_YAML_YET) for m in manifests if m.approximate]
    values = [_admit(manifest, run) for manifest in dry_runs.with_progress(contents, "Rewriting")]
    if envelope:
        values = [[krm.answer(envelope, values[0], report)]]

    _tell(report)
    # Part of the input, piped on to `kubectl apply --prune` or Helm, would delete the rest.
    if not report.unreadable:
        click.echo(_output(manifests, values, as_diff=as_diff).encode(), nl=False)
    sys.exit(report.exit_code())


def _path(text: str | None) -> Path | None:
    return Path(text) if text else None


def _admit(manifest: Manifest, run: DryRun) -> list[Any]:
    return [run.admit(d) if is_object(d.value) else d.value for d in manifest.documents]


def _output(manifests: list[Manifest], values: list[list[Any]], *, as_diff: bool) -> str:
    if as_diff:
        return "".join(map(rewriting.diff, manifests, values))
    files = map(rewriting.rewritten, manifests, values)
    return rewriting.join(text for texts in files for text in texts)


def _tell(report: Report) -> None:
    for result, finding, line in report.findings():
        # The output shows every change, but not why a term is only preferred.
        if finding.severity is not Severity.INFO or finding.rule == "independent":
            click.echo(finding_lines(result, finding, line), err=True)
    for note in report.skipped:
        click.echo(note_line(note, "skipped"), err=True)
    dry_runs.tell_what_was_not_read(report)
