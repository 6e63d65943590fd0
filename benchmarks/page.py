"""The live page on a large cluster, in Firefox. All times are CPU time."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.feed import Feed
from benchmarks.load import cpu_seconds, megabytes
from benchmarks.servers import folder_with_certificate
from benchmarks.tables import Report, Table, duration, number
from benchmarks.world import PODS_A_NODE
from tests.harness import Process, program, wait_for
from tests.harness.browser import Browser, firefox
from tests.harness.closeranks import COMMAND

NODES = 5000
_WORKLOAD = "workloads/team-0/job/train"
_PAINTED = "requestAnimationFrame(() => setTimeout(arguments[0]))"
_UPDATED = """
const work = () => document.querySelector(".work").textContent, before = work();
addEventListener("updated", () => work() !== before && arguments[0]());
"""


def _tree_seconds(pid: int) -> float:
    """Of a process and all that it has started."""
    seconds = 0.0
    with suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            seconds += sum(_tree_seconds(int(each)) for each in children.read_text().split())
    return seconds


def _cost(ui: Process, browser: Browser, step: Callable[[], object]) -> list[str]:
    def used() -> tuple[float, float]:
        return cpu_seconds(ui), _tree_seconds(browser.capabilities["moz:processID"])

    before = used()
    step()
    browser.execute_async_script(_PAINTED)
    return [duration(after - earlier) for after, earlier in zip(used(), before, strict=True)]


def run() -> Report:
    with (
        firefox(program) as browser,
        folder_with_certificate() as folder,
        Feed(NODES, folder) as feed,
    ):
        flags = f"--kubeconfig={feed.kubeconfig}", "--listen=127.0.0.1:0", "--no-browser"
        with Process([*COMMAND, "ui", *flags], folder / "ui.log") as ui:
            address = wait_for(lambda: re.search(r"http://\S+/", ui.output), "the page", 900)[0]
            rows = [["Start", duration(cpu_seconds(ui)), "-"]]
            browser.set_script_timeout(300)
            steps: dict[str, Callable[[], object]] = {
                "Open the map": partial(browser.open, address),
                "Wait for its next change": partial(browser.execute_async_script, _UPDATED),
                "Find a node, in four keys": partial(browser.press, "/", "4a7c"),
                "Open the timeline": partial(browser.open, f"{address}queue"),
                "Open a workload's page": partial(browser.open, f"{address}{_WORKLOAD}"),
            }
            rows += [[name, *_cost(ui, browser, step)] for name, step in steps.items()]
            browser.await_text("h1", "Job/train")
            rows.append(["Most memory", f"{number(megabytes(ui, peak=True))} MB", "-"])
    size = f"{NODES:,} nodes and {NODES * PODS_A_NODE:,} pods"
    return Report(details=[Table((size, "`closeranks ui`", "Firefox"), rows)])
