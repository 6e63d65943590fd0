"""`closeranks lint`: what admission would deny, warn about and change."""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import click

from webhook.admission.findings import Severity
from webhook.cli import dry_runs
from webhook.documents import source_name
from webhook.errors import InputError
from webhook.manifests.dry_run import DryRun
from webhook.manifests.report import Report
from webhook.manifests.windows import idle_windows
from webhook.policy.catalogue import RULES
from webhook.policy.policy_set import PolicySet


def _list_rules(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        for rule in RULES.values():
            click.echo(click.style(rule.id, bold=True))
            for sentence in filter(None, (rule.summary, rule.remedy)):
                click.echo(f"    {sentence}")
        context.exit()


@click.command()
@dry_runs.dry_run_options
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["text", "json", "sarif", "github", "junit"]),
    default="text",
    show_default=True,
    help="How to write the report.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    default="error",
    show_default=True,
    help="The mildest finding that exits with 1. An error is a denial.",
)
@click.option(
    "--against",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Another policy folder, such as the base of a pull request. Report only the workloads "
    "that --policies treats otherwise.",
)
@click.option("--require-objects", is_flag=True, help="Exit with 2 if no object was read.")
@click.option(
    "--cluster",
    is_flag=True,
    help="Audit the workloads that are already running, in every namespace or the one given by -n.",
)
@click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="How --cluster reaches the cluster.  [default: as kubectl does]",
)
@click.option(
    "--list-rules",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_rules,
    help="Print every built-in rule with its remedy, and exit.",
)
def command(
    paths: tuple[str, ...],
    nodes: Path | None,
    policies: Path | None,
    namespace: str | None,
    format_name: str,
    fail_on: str,
    against: Path | None,
    require_objects: bool,
    cluster: bool,
    kubeconfig: Path | None,
) -> None:
    """Report what admission would deny, warn about and change.

    PATH is a YAML or JSON file, a folder to search, or - for standard input. The decision is the
    webhook's own, and nothing is written to any file or cluster.

    \b
      closeranks lint manifests/ --policies policies/
      helm template ./chart | closeranks lint - --format sarif
      closeranks lint --cluster
      closeranks lint --cluster --policies new/ --against old/

    Exits with 0 if clean, 1 if admission would deny, and 2 if some input could not be read.
    """
    if cluster == bool(paths):
        raise click.UsageError("Give either a PATH (- for standard input) or --cluster.")
    if kubeconfig and not cluster:
        raise click.UsageError("--kubeconfig has no use without --cluster.")
    policy_set = dry_runs.load(policies)
    earlier = dry_runs.load(against) if against else None
    if cluster:
        run = _audit(kubeconfig, nodes, policy_set, earlier, namespace)
    else:
        manifests = dry_runs.read_manifests(paths, nodes, policies, against)
        run = _beside(dry_runs.start(manifests, nodes, policy_set, namespace), earlier)
        documents = [document for manifest in manifests for document in manifest.objects]
        for document in dry_runs.with_progress(documents, "Checking"):
            run.admit(document)
    if nodes and not against:
        run.check_nodes(source_name(nodes))
    report = run.report
    if not against:
        report.policies += idle_windows(run.context)
    dry_runs.tell_what_was_not_read(report)
    click.echo(_render(report, format_name, Severity(fail_on)))
    sys.exit(2 if require_objects and not report.objects else report.exit_code(Severity(fail_on)))


def _audit(
    kubeconfig: Path | None,
    nodes: Path | None,
    policies: PolicySet,
    earlier: PolicySet | None,
    namespace: str | None,
) -> DryRun:
    from webhook.cli.running import read_running
    from webhook.cluster.snapshot import load_cluster

    running = read_running(kubeconfig, namespace, policies.kinds)
    run = dry_runs.start([], nodes, policies, namespace, running.namespaces)
    run.report.unreadable.extend(running.refused)
    if not nodes:
        try:
            run.context.fleet = load_cluster(kubeconfig, policies)
        except InputError as error:  # one who audits a single namespace may not list nodes
            dry_runs.warn("nodes", f"pins, waits and scattered pods are not checked, as {error}")
    run = _beside(run, earlier)
    for workload in dry_runs.with_progress(running.workloads, "Checking"):
        run.audit(workload)
    return run


def _beside(run: DryRun, earlier: PolicySet | None) -> DryRun:
    if earlier is None:
        return run
    fleet = run.context.fleet and run.context.fleet.seen_with(earlier)
    return replace(run, against=replace(run.context, policies=earlier, fleet=fleet))


def _render(report: Report, format_name: str, fail_on: Severity) -> str:
    render = import_module(f"webhook.manifests.formats.{format_name}").render
    text: str = render(report, fail_on) if format_name == "junit" else render(report)
    return text
