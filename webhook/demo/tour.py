"""The story. Every diff, warning and figure in it is the server's or the index's own."""

import time
from collections.abc import Iterable
from importlib.resources import files

import msgspec
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.picks import RecentPicks
from webhook.capacity.snapshot import fleet_from
from webhook.demo.changes import changes
from webhook.demo.exchange import Answer, Caller, serving
from webhook.demo.fleet import snapshot
from webhook.documents import parse
from webhook.policy.loading import load_policies
from webhook.views import terminal
from webhook.views.counting import capacity_report
from webhook.views.gangs import GangPods
from webhook.views.screen import show
from webhook.workloads.objects import Json, annotations

FLEET = "fleet.json"


def inputs() -> dict[str, bytes]:
    """The fleet and the sample workloads, by file name."""
    folder = files("webhook.demo").joinpath("samples")
    samples = {file.name: file.read_bytes() for file in folder.iterdir()}
    return {FLEET: msgspec.json.format(msgspec.json.encode(snapshot())), **samples}


async def run() -> None:
    read = {name: parse(content, name) for name, content in inputs().items()}
    policies = load_policies(None)
    gang_pods = GangPods(policies.kinds)
    fleet = fleet_from(read[FLEET], policies, source=FLEET, on_pod=gang_pods.see)
    async with serving(Context(policies, fleet, picks=RecentPicks())) as caller:
        show(
            Text.assemble(
                ("closeranks", "bold"), " keeps the ranks of a job close together in the network."
            ),
            Text(f"The real webhook is serving {caller.url}, over a made-up fleet.", "dim"),
        )
        _chapter(
            "1. The fleet", terminal.render(capacity_report(fleet, gang_pods, (), time.time()))
        )
        await _fits(caller, read["finetune.yaml"][0].value)
        await _waits(caller, read["pretrain.yaml"][0].value)
        await _is_denied(caller, read["inference.yaml"][0].value)


async def _fits(caller: Caller, job: Json) -> None:
    answer = await caller.create(job)
    domain = annotations(answer.object).get(keys.DOMAIN)
    _chapter(
        f"2. A plain Job needs {job['spec']['parallelism']} nodes",
        _verdict(answer, f"It gets {domain}, the tightest leaf with room. Larger ones stay whole."),
        _diff(changes(job, answer.object)),
    )


async def _waits(caller: Caller, job: Json) -> None:
    answer = await caller.create(job)
    pod = {"apiVersion": "v1", "kind": "Pod", **answer.object["spec"]["template"]}
    gates = (await caller.create(pod)).object["spec"]["schedulingGates"]
    _chapter(
        f"3. The next needs {job['spec']['parallelism']}, and no leaf has room",
        _verdict(answer, "Each of its pods is held, using no GPU, until the whole gang fits."),
        _diff(changes({"spec": {}}, {"spec": {"schedulingGates": gates}})),
    )


async def _is_denied(caller: Caller, deployment: Json) -> None:
    answer = await caller.create(deployment)
    _chapter("4. A Deployment has a spread constraint on the network", _verdict(answer, ""))


def _chapter(title: str, *parts: RenderableType) -> None:
    show("", Text(title, "bold cyan"), "", Padding(Group(*parts), (0, 0, 0, 3)))


def _verdict(answer: Answer, meaning: str) -> Table:
    lines = Table.grid(Column(min_width=8), Column(overflow="fold"), padding=(0, 2))
    if answer.denial:
        lines.add_row(Text("Denied", "bold red"), Text(answer.denial))
    else:
        lines.add_row(Text("Admitted", "bold green"), Text(meaning))
    for warning in answer.warnings:
        lines.add_row(Text("Warning", "bold yellow"), Text(warning))
    return lines


def _diff(lines: Iterable[Text]) -> Group:
    return Group("", *lines)
