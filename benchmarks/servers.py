"""The two servers that are compared, as real processes, and the reviews that both are sent."""

import base64
import json
import random
import re
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks import objects
from benchmarks.feed import Feed
from benchmarks.load import Target, cpu_seconds
from tests import builders
from tests.harness import Process, free_port, program, wait_for
from tests.harness.closeranks import COMMAND, Replica
from webhook.tls.files import generate_folder

WORKLOADS = 10_000
SHAPES = 1000

_STATIC_PATCH = """package system

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": true, "patchType": "JSONPatch", "patch": %s},
}
"""


def reviews(*, repeating: bool = True) -> list[bytes]:
    """With `repeating`, the Nth most common shape comes 1/N as often. Otherwise each is new."""
    choose = random.Random(0)
    shapes = [objects.Shape.draw(choose) for _ in range(WORKLOADS)]
    if repeating:
        weights = [1 / rank for rank in range(1, SHAPES + 1)]
        shapes = choose.choices(shapes[:SHAPES], weights, k=WORKLOADS)
    workloads = (objects.workload(number, shape, choose) for number, shape in enumerate(shapes))
    return [msgspec.json.encode(objects.review(workload)) for workload in workloads]


@dataclass(frozen=True)
class Served:
    feed: Feed
    replica: Replica
    mutate: Target
    seconds_to_ready: float
    cpu_to_ready: float

    def stale_answers(self) -> int:
        """So far. They pick no domain, and so cost less."""
        return self.replica.output.count('"findings":"not-counted')

    def check_fresh(self) -> None:
        if self.stale_answers():
            raise AssertionError("an index went stale, so the samples lack some picks")


@contextmanager
def folder_with_certificate() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        generate_folder(Path(scratch, "certs"), ["127.0.0.1"])
        yield Path(scratch)


@contextmanager
def closeranks(
    nodes: int, command: Sequence[str] = COMMAND, policies: Sequence[builders.Json] = ()
) -> Iterator[Served]:
    """`closeranks serve` with its defaults, leading, and following a cluster of this size."""
    with folder_with_certificate() as folder, Feed(nodes, folder) as feed:
        flags = [f"--cert-dir={folder / 'certs'}", f"--kubeconfig={feed.kubeconfig}"]
        if policies:
            (own := folder / "policies").mkdir()
            (own / "all.yaml").write_text("\n---\n".join(map(json.dumps, policies)))
            flags.append(f"--policies={own}")
        began = time.monotonic()
        with Replica(flags, folder, program=command) as replica:
            # Asking /readyz ten times a second would cost it a twentieth of its start.
            wait_for(lambda: '"synced"' in replica.output or not replica.running, "its lists", 900)
            replica.await_ready()
            to_ready = time.monotonic() - began, cpu_seconds(replica)
            wait_for(
                lambda: replica.metric("leader") and not replica.metric("index_stale"),
                "closeranks to lead, with a fresh index",
            )
            target = Target(
                replica,
                replica.port,
                "/mutate?timeout=10s",
                folder / "certs" / "ca.crt",
                expected=b'"topology-key":"topology.k8s.aws/',
            )
            yield Served(feed, replica, target, *to_ready)
            if faults := re.findall(r'.*"level":"error".*', replica.output):
                raise AssertionError(f"closeranks logged {faults[0]}")


@contextmanager
def opa() -> Iterator[Target]:
    """It answers every review with one patch, which it doesn't even have to encode."""
    term = {"labelSelector": {"matchLabels": {"app": "train"}}, "topologyKey": builders.LAYER_3}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    patch = [{"op": "add", "path": "/spec/template/spec/affinity", "value": affinity}]
    encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
    with folder_with_certificate() as folder:
        port, certs = free_port(), folder / "certs"
        (folder / "patch.rego").write_text(_STATIC_PATCH % json.dumps(encoded))
        command = [
            str(program("opa")),
            "run",
            "--server",
            "--skip-version-check",
            f"--addr=127.0.0.1:{port}",
            f"--tls-cert-file={certs / 'tls.crt'}",
            f"--tls-private-key-file={certs / 'tls.key'}",
            str(folder / "patch.rego"),
        ]
        with Process(command, folder / "opa.log") as process:
            wait_for(lambda: _listens(process, port), "OPA to listen")
            yield Target(process, port, "/?timeout=10s", certs / "ca.crt")


def _listens(process: Process, port: int) -> bool:
    process.check()
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
