"""Runs many scenarios at once on one control plane. Those with the same outage share it."""

import json
import signal
import subprocess
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import get_args

from tests.differential import manifests
from tests.differential.comparison import Comparison, Result
from tests.differential.scenarios import Outage, scenario
from tests.differential.side import Side
from tests.harness import ControlPlane, Object
from tests.harness.closeranks import COMMAND, Closeranks
from tests.harness.storage import provisioners
from tests.harness.watching import Watch
from tests.harness.webhooks import mutating_webhooks

# A longer wait is for good: closeranks takes a minute to be sure that no node is coming.
PATIENCE_SECONDS = 100.0
# Longer than closeranks waits for a scheduler to look at a pod.
OUTAGE_SECONDS = 50.0


@dataclass
class Runner:
    cluster: ControlPlane
    at_once: int
    program: Sequence[str] = COMMAND
    patience: float = PATIENCE_SECONDS
    outage_seconds: float = OUTAGE_SECONDS
    _sides: dict[str, Side] = field(default_factory=dict)

    def compare(self, seeds: Iterable[int]) -> Iterator[Result]:
        comparisons = [Comparison(self.cluster, scenario(seed), self.patience) for seed in seeds]
        self._sides = {side.name: side for each in comparisons for side in each.sides}
        reported = 0
        with (
            Closeranks(self.cluster, program=self.program) as closeranks,
            self._surroundings(),
            ThreadPoolExecutor(self.at_once) as pool,
        ):
            for outage in (None, *get_args(Outage)):  # uninstalling is the last
                batch = [each for each in comparisons if each.scenario.outage == outage]
                if outage and batch:
                    list(pool.map(Comparison.begin, batch))
                    with self._outage(outage, closeranks):
                        list(pool.map(Comparison.act, batch))
                rest = Comparison.end if outage else _from_first_to_last
                for done in as_completed([pool.submit(rest, each) for each in batch]):
                    errors = closeranks.errors()
                    yield replace(done.result(), errors=errors[reported:])
                    reported = len(errors)

    @contextmanager
    def _outage(self, outage: Outage, closeranks: Closeranks) -> Iterator[None]:
        if outage == "kube-scheduler is away":
            with self.cluster.scheduler_stopped():
                yield
                time.sleep(self.outage_seconds)
            return
        if outage == "closeranks is uninstalled":
            # As the chart's hook does, while the replicas still run.
            release = ["release", "--all", "--uninstall", "--webhook-configuration=closeranks"]
            command = [*self.program, *release, f"--kubeconfig={self.cluster.kubeconfig}"]
            subprocess.run(command, check=True, capture_output=True, timeout=300)
        replica = closeranks.replicas[-1]
        replica.signal(signal.SIGTERM)
        replica.wait()
        yield
        if outage == "closeranks is away":
            # Its length is of no matter to a program that doesn't run.
            time.sleep(self.outage_seconds / 5)
            closeranks.add_replica(replica.port).await_ready(300)
            closeranks.leader()

    @contextmanager
    def _surroundings(self) -> Iterator[None]:
        def telling(saw: Callable[[Side, str, Object], None]) -> Callable[[str, Object], None]:
            def tell(change: str, obj: Object) -> None:
                whose = obj["metadata"].get("namespace") or obj["metadata"]["name"]
                if side := self._sides.get(whose.partition("-")[0]):
                    saw(side, change, obj)

            return tell

        cluster = self.cluster
        cluster.create(manifests.URGENT)
        with ExitStack() as stack:
            stack.enter_context(provisioners(cluster))
            for path, saw in (
                ("/api/v1/pods", Side.saw_pod),
                ("/apis/batch/v1/jobs", Side.saw_job),
                ("/api/v1/persistentvolumes", Side.saw_volume),
            ):
                stack.enter_context(Watch(cluster, path, telling(saw)))
            # Configurations are called in the order of their names.
            for name, when in (("a-tolerations", "before"), ("z-tolerations", "after")):
                stack.enter_context(mutating_webhooks(cluster, name, [_webhook(when)], _tolerate))
            yield


def _from_first_to_last(comparison: Comparison) -> Result:
    comparison.begin()
    comparison.act()
    return comparison.end()


def _webhook(when: str) -> Object:
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    return {
        "name": "tolerations.example.com",
        "rules": [pods | {"operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": {"tolerates": when}},
        "timeoutSeconds": 30,
    }


def _tolerate(_: Object) -> Object:
    patch = [{"op": "add", "path": "/spec/tolerations/-", "value": manifests.TOLERATION}]
    return {"patchType": "JSONPatch", "patch": b64encode(json.dumps(patch).encode()).decode()}
