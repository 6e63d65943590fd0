"""The costliest reviews that we could think of, up to each limit and past it, on 5,000 nodes."""

import gc
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.informers import Informers
from benchmarks.tables import Report, Table, at_most, duration
from benchmarks.timing import seconds_of
from benchmarks.world import PODS_A_NODE, World
from tests import builders
from tests.builders import Json
from webhook.admission.decide import decide
from webhook.admission.limits import MOST_ANNOTATIONS, MOST_CONSTRAINTS, MOST_MAPS
from webhook.policy.loading import load_policies
from webhook.server.admit import admit
from webhook.server.metrics import Metrics
from webhook.workloads.affinity import REQUIRED
from webhook.workloads.workload import MOST_ROLES

NODES = 5000
_TOLERANT: Json = {"tolerations": [{"operator": "Exists"}]}
_COSTLY = "lists.range(100).all(a, lists.range(200).all(b, a + b >= 0))"


def _job_set(roles: int, *, alike: bool = True, in_order: bool = False) -> Json:
    jobs = []
    for number in range(roles):
        spec = builders.job(pods=2, gpus=8 if alike else 1 + number % 8, **_TOLERANT)["spec"]
        cpu = {"cpu": f"{1000 + number * (not alike)}m"}
        spec["template"]["spec"]["containers"][0]["resources"]["requests"] = cpu
        jobs.append({"name": f"role-{number}", "template": {"spec": spec}})
    order = {"startupPolicy": {"startupPolicyOrder": "InOrder"}} if in_order else {}
    head = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "big"}}
    return head | {"spec": {"replicatedJobs": jobs, **order}}


def _misspelt(count: int) -> Json:
    return builders.job(settings={f"levle-{n}": "x" for n in range(count)}, **_TOLERANT)


def _selecting(count: int) -> Json:
    wanted = (
        {"key": builders.LAYER_3, "operator": "NotIn", "values": [f"x{n}"]} for n in range(count)
    )
    terms = [{"matchExpressions": [each]} for each in wanted]
    return builders.job(
        affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}, **_TOLERANT
    )


def _cases() -> Iterator[tuple[str, Json, int]]:
    """A title, a workload, and how many costly rules the policy has."""
    for count in (MOST_ANNOTATIONS, 50_000):
        yield f"{count:,} misspelt annotations", _misspelt(count), 0
    for count in (MOST_ROLES, 1500):
        yield f"A JobSet of {count:,} ordered roles", _job_set(count, in_order=True), 0
    for count in (24, MOST_ROLES // 2, MOST_ROLES):
        yield f"A JobSet of {count} unlike roles", _job_set(count, alike=False), 0
    for count in (MOST_CONSTRAINTS - 10, MOST_MAPS // 2 - 10, 25_000):
        yield f"{count:,} node affinity terms", _selecting(count), 0
    partitions = {"partition-size": 2, "level": "zone"}
    for count in (128, 1024):
        yield (
            f"{count:,} partitions",
            builders.job(pods=2 * count, gpus=1, settings=partitions, **_TOLERANT),
            0,
        )
    yield "40 costly CEL rules", builders.job(**_TOLERANT), 40


def _review(workload: Json) -> bytes:
    request = {"uid": "1", "operation": "CREATE", "namespace": "team", "object": workload}
    head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return msgspec.json.encode(head | {"request": request})


def run() -> Report:
    world, metrics, rows = World(NODES), Metrics(), []
    gangs = map(world.pod, range(0, NODES * PODS_A_NODE, PODS_A_NODE))
    context = Informers(world.nodes(), gangs).context
    review = partial(admit, "mutate", partial(decide, context=context), metrics=metrics)
    review(body=_review(builders.job(**_TOLERANT)))
    for title, workload, count in _cases():
        rules = [{"name": f"rule-{n}", "require": _COSTLY, "message": "No."} for n in range(count)]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "site.json").write_text(json.dumps(builders.policy(rules=rules)))
            context.policies = load_policies(Path(folder))
        body, outcomes = _review(workload), list[str]()
        gc.collect()
        gc.freeze()  # as `serve` does with its index
        seconds = seconds_of(lambda: outcomes.append(str(review(body=body)[0])))  # noqa: B023
        rows.append((title, outcomes[0], seconds))
    worst = max(rows, key=lambda row: row[2])
    return Report(
        [at_most("CPU for the costliest review", worst[0], worst[2] * 1000, 100, " ms")],
        [Table(("Review", "Outcome", "CPU"), [(*row[:2], duration(row[2])) for row in rows])],
    )
