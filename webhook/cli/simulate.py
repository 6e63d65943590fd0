"""`closeranks simulate`: a history of jobs, replayed through the real scheduler."""

import math
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click
import msgspec

from webhook.cli.costs import check_levels, read_checkpoint, read_slowdowns
from webhook.cli.dry_runs import load, warn
from webhook.cli.fleets import installation
from webhook.documents import Document, parse, source_name
from webhook.errors import InputError
from webhook.policy.policy_set import PolicySet
from webhook.scheduler.config import QueueOrder
from webhook.simulate import alone, comparison, page, schedule, terminal
from webhook.simulate.by_share import share_delays
from webhook.simulate.faults import NodeFault, read_faults
from webhook.simulate.history import History, read_history
from webhook.simulate.nodes import Site, load_sites, site_from
from webhook.simulate.progress import Costs
from webhook.simulate.runs import Replayed
from webhook.simulate.simulation import simulate
from webhook.simulate.submission import Admission
from webhook.simulate.summary import Summary, summarise
from webhook.views import screen
from webhook.workloads.objects import Json

_PATH = click.Path(path_type=Path)
_OUTPUT = click.Path(path_type=Path, dir_okay=False)
_WHAT_JOBS_ARE = "Each is a Job with a made-up name and no labels, in its team's namespace."


@click.command(short_help="Replay a history of jobs through the scheduler.")
@click.argument("trace", type=_PATH)
@click.option(
    "--nodes",
    type=_PATH,
    metavar="FILE",
    help="The output of `kubectl get nodes,namespaces -o json`, or of nodes alone, in place of a "
    "cluster.",
)
@installation
@click.option(
    "--policies",
    type=_PATH,
    metavar="DIR",
    help="A policy folder, added to the packaged defaults.  "
    "[default: on a cluster, the chart's policies.files]",
)
@click.option(
    "--against",
    type=_PATH,
    metavar="DIR",
    help="Run it under this policy folder too, and show both side by side.",
)
@click.option(
    "--faults",
    "faults_path",
    type=_PATH,
    metavar="FILE",
    help="A CSV file with node, start and end. Those nodes fail then, with the jobs on them.",
)
@click.option(
    "--limit-factor",
    type=click.FloatRange(0, 1000, min_open=True),
    metavar="X",
    help="Give each job that has no time limit one of X times its run time.",
)
@click.option(
    "--checkpoint",
    callback=read_checkpoint,
    metavar="DURATION",
    help="A job that is restarted loses at most this much of its run, such as 10m.  [default: all]",
)
@click.option(
    "--slowdown",
    "slowdowns",
    multiple=True,
    callback=read_slowdowns,
    metavar="LEVEL=N%",
    help="A gang that spans domains of this level runs N% longer. May be repeated.",
)
@click.option(
    "--queue-order",
    type=click.Choice(["fair", "age"]),
    default="fair",
    show_default=True,
    help="Within a priority: the namespace with the fewest accelerators first, or the oldest.",
)
@click.option(
    "--schedule",
    "schedule_path",
    type=_OUTPUT,
    metavar="FILE",
    help="Also write each job's start, end and nodes, as CSV.",
)
@click.option(
    "--runs",
    "runs_path",
    type=_OUTPUT,
    metavar="FILE",
    help="Like --schedule, with a row for every run and its outcome.",
)
@click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
@click.option(
    "--html", type=_OUTPUT, metavar="FILE", help="Also write a page that charts use and waits."
)
def command(
    trace: Path,
    nodes: Path | None,
    kubeconfig: Path | None,
    namespace: str,
    policies: Path | None,
    against: Path | None,
    faults_path: Path | None,
    limit_factor: float | None,
    checkpoint: float,
    slowdowns: dict[str, float],
    queue_order: QueueOrder,
    schedule_path: Path | None,
    runs_path: Path | None,
    output: str,
    html: Path | None,
) -> None:
    """Replay a history of jobs through admission and the scheduler, in virtual time.

    \b
      closeranks simulate jobs.csv --nodes fleet.json --html waits.html
      closeranks history -A --since 30d --format csv | closeranks simulate - --against edited/

    TRACE is a CSV file with job_id, submission_time, duration and num_gpu, and perhaps team, user,
    share, priority, limit and movable. Or it is the output of `sacct --parsable2`. - is standard
    input.
    """
    if limit_factor and math.isnan(limit_factor):
        raise click.BadParameter("nan is not a number.", param_hint="'--limit-factor'")
    if nodes and kubeconfig:
        raise click.UsageError("Give --nodes or --kubeconfig, not both.")
    if str(trace) == str(nodes) == "-":
        raise click.UsageError("Standard input can hold the jobs or the nodes, not both.")
    if str(faults_path) == "-" and "-" in (str(trace), str(nodes)):
        raise click.UsageError("Standard input can hold only one of the files.")
    _check_outputs(
        {"TRACE": trace, "--nodes": nodes, "--faults": faults_path},
        {"--schedule": schedule_path, "--runs": runs_path, "--html": html},
    )
    history = read_history(trace)
    history = history.with_limits(limit_factor) if limit_factor else history
    folders = [policies, against] if against else [policies]
    policy_sets = list(map(load, folders))
    if nodes:
        source, sites = source_name(nodes), load_sites(nodes, *policy_sets)
    else:
        source, documents, installed = _read_cluster(kubeconfig, None if policies else namespace)
        if installed:
            folders[0], policy_sets[0] = installed
        sites = [site_from(documents, each, source) for each in policy_sets]
    warnings: list[list[str]] = []
    for folder, site in zip(folders, sites, strict=True):
        check_levels(slowdowns, site)
        unmatched = Admission(site).unmatched_policies(history.jobs)
        doubts = [f"{name} matches no job. {_WHAT_JOBS_ARE}" for name in unmatched]
        doubts += _idle_windows(history, site)
        for doubt in doubts:
            warn(str(folder), doubt)
        warnings.append([f"{folder}: {doubt}" for doubt in doubts])
    in_service = set.intersection(*(set(site.nodes) for site in sites))
    faults = read_faults(faults_path, in_service) if faults_path else []
    costs = Costs(checkpoint, slowdowns)
    results = _simulate(history, costs, sites, queue_order, faults)
    summaries = [summary for _, summary in results]
    summary, runs = summaries[0], results[0][0].runs
    sides = comparison.sides(folders, summaries) if against else []
    if output == "json":
        both = msgspec.structs.replace(summary, against=summaries[1]) if against else summary
        click.echo(msgspec.json.format(msgspec.json.encode(both)))
    else:
        screen.show(terminal.render_comparison(*sides) if sides else terminal.render(summary))
    if schedule_path:
        _write(schedule_path, schedule.finished(runs))
    if runs_path:
        _write(runs_path, schedule.every_run(runs))
    if html:
        shown = [
            page.Result(comparison.policies_in(folder), each, outcome.runs, doubts)
            for folder, (outcome, each), doubts in zip(folders, results, warnings, strict=True)
        ]
        _write(html, page.render(f"{source_name(trace)} on {source}", shown))


def _read_cluster(
    kubeconfig: Path | None, namespace: str | None
) -> tuple[str, list[Document], tuple[Path, PolicySet] | None]:
    """Its address, its nodes and namespaces, and the policies that are installed in `namespace`."""
    # Imported here, so that a snapshot doesn't pay for the cluster client.
    from webhook.cluster.api import Api
    from webhook.cluster.installed import POLICIES, read_policies
    from webhook.cluster.snapshot import read_once

    async def read(api: Api) -> tuple[str, list[Json], PolicySet | None]:
        items = [
            item | {"apiVersion": "v1", "kind": kind}
            for kind in ("Node", "Namespace")
            async for item in api.items(f"/api/v1/{kind.lower()}s")
        ]
        return api.server, items, await read_policies(api, namespace) if namespace else None

    try:
        server, items, installed = read_once(kubeconfig, read)
    except InputError as error:
        raise InputError(f"{error}\nTo simulate without a cluster, give --nodes.") from None
    if namespace and not installed:
        warn(server, f"no policies can be read in {namespace}, so only the defaults apply")
    documents = parse(msgspec.json.encode({"kind": "List", "items": items}), server)
    return server, documents, (Path("configmap", POLICIES), installed) if installed else None


def _simulate(
    history: History, costs: Costs, sites: list[Site], order: QueueOrder, faults: list[NodeFault]
) -> list[tuple[Replayed, Summary]]:
    teams = [alone.teams(history.jobs, site) for site in sites]
    jobs = len(history.jobs) * len(sites) + sum(len(team.jobs) for own in teams for team in own)
    with click.progressbar(
        length=jobs,
        label="Simulating",
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
        show_pos=True,
        update_min_steps=jobs // 500 + 1,
    ) as bar:
        play = partial(simulate, queue_order=order, costs=costs)
        results = []
        for site, own in zip(sites, teams, strict=True):
            with alone.playing(own, play) as delays:
                outcome = play(history.jobs, site, on_job_done=lambda: bar.update(1), faults=faults)
                shares = []
                for team, each in zip(own, delays, strict=True):
                    shares.append(share_delays(team, outcome, each))
                    bar.update(len(team.jobs))
            results.append((outcome, summarise(history, costs, site, outcome, faults, shares)))
        return results


def _idle_windows(history: History, site: Site) -> Iterator[str]:
    first, last = (
        history.jobs[0].submitted,
        max(job.submitted + job.seconds for job in history.jobs),
    )
    starts = {each.window.name: each.starts.min() for each in site.fleet.windows.upcoming(first)}
    for window in site.context.policies.windows:
        if starts.get(window.name, math.inf) > last:
            began = datetime.fromtimestamp(max(first, 0), UTC)
            yield (
                f"MaintenanceWindow/{window.name} takes no node away during the history, which "
                f"begins at {began:%Y-%m-%dT%H:%M:%SZ}."
            )


def _check_outputs(inputs: dict[str, Path | None], outputs: dict[str, Path | None]) -> None:
    """Before the simulation, which may take minutes."""
    taken = {path.resolve(): name for name, path in inputs.items() if path}
    for name, path in outputs.items():
        if path and (other := taken.setdefault(path.resolve(), name)) != name:
            raise click.UsageError(f"{name} would overwrite the {other} file.")
        if path and not path.parent.is_dir():
            raise InputError("can't be written: no such folder", source=str(path))


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"can't be written: {error.strerror}", source=str(path)) from None
    click.echo(f"Wrote {click.format_filename(path)}.", err=True)
