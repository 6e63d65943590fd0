"""Our CEL beside cel-python's interpreter, and how long the budget lets a runaway last."""

import random
from contextlib import suppress
from functools import partial
from typing import Any

from benchmarks.tables import Report, Table, at_least, beside, duration
from benchmarks.timing import seconds_of
from webhook.cel import CelError, Expression, compile_expression

# Only what cel-python can run too: it has no optionals and no quantities.
TYPICAL = (
    "workload.pods >= 8 && workload.accelerators > 0",
    "has(object.metadata.labels) && 'team' in object.metadata.labels",
    "object.spec.template.spec.containers.all(c, c.image.startsWith('registry.example/'))",
    "object.spec.template.spec.containers.exists(c, c.env.exists(e, e.name == 'NCCL_DEBUG'))",
    "object.metadata.name.matches('^[a-z][a-z0-9-]*$') && object.spec.parallelism <= 64",
)


def _doubling(start: str, step: str) -> str:
    return f"[{start}]" + f".map(x, {step})" * 60


def _repeated(step: str) -> str:
    return f"numbers.all(i, numbers.all(j, [{step}].size() == 1))"


RUNAWAYS = {
    "nested loops": "numbers.all(a, numbers.all(b, numbers.all(c, true)))",
    "absorbed errors": "numbers.all(a, numbers.all(b, labels.absent || true))",
    "string doubling": _doubling("'\U0001f600'", "x + x"),
    "list doubling": _doubling("[1]", "x + x"),
    "shared lists returned": _doubling("1", "[x, x]"),
    "shared lists compared": _doubling("1", "[x, x]") + ".all(x, x == x)",
    "shared lists formatted": f"'%s'.format({_doubling('1', '[x, x]')})",
    "shared lists flattened": _doubling("1", "[x, x]") + ".flatten(60)",
    "map equality": _repeated("labels == labels"),
    "membership": _repeated("-1 in numbers"),
    "sets": _repeated("sets.equivalent(numbers, numbers)"),
    "sorting": _repeated("labels.sortBy(k, k)"),
    "distinct": "numbers.distinct()",
    "range": "lists.range(9223372036854775807)",
    "replace": "text.replace('', text)",
    "split": _repeated("text.split('')"),
    "join": "numbers.map(n, text).join(text)",
    "substring search": _repeated("text.lastIndexOf('ab' + text.substring(0, 50) + 'c')"),
    "regex with many states": _repeated("text.substring(0, 20000).matches('a[ab]{40}c')"),
    "regex that rescans": "text.substring(0, 20000).findAll('[ab]*c|a')",
    "regex compiling": _repeated(r"'a'.matches(r'(?i)\pL{9}' + string(j))"),
    "regex refusals": "numbers.all(n, 'a'.matches(r'\\pL{999}' + string(n)))",
    "quantities": _repeated("quantity(string(j) + 'Mi')"),
    "time zones": "numbers.all(n, timestamp(0).getHours('Nowhere/X' + string(n)) > 0)",
}


def large_bindings() -> dict[str, Any]:
    return {
        "numbers": list(range(10_000)),
        "text": "".join(random.Random(0).choices("ab", k=100_000)),
        "labels": {f"key-{n}": f"value-{n}" for n in range(1_000)},
    }


def _typical_bindings() -> dict[str, Any]:
    def container(name: str, last_setting: str) -> dict[str, Any]:
        settings = [*(f"TRAINING_SETTING_{n}" for n in range(15)), last_setting]
        resources = {"nvidia.com/gpu": "8", "cpu": "96", "memory": "1000Gi"}
        return {
            "name": name,
            "image": f"registry.example/{name}:2.4.1",
            "command": ["torchrun", "--nnodes=16", "--nproc-per-node=8", "train.py"],
            "env": [{"name": each, "value": f"/mnt/shared/{each.lower()}"} for each in settings],
            "resources": {"requests": resources, "limits": resources},
            "volumeMounts": [{"name": f"data-{n}", "mountPath": f"/mnt/{n}"} for n in range(8)],
        }

    containers = [container("trainer", "NCCL_DEBUG"), container("exporter", "PORT")]
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "train-7", "namespace": "vision", "labels": {"team": "vision"}},
        "spec": {"parallelism": 16, "template": {"spec": {"containers": containers}}},
    }
    return {"object": job, "workload": {"pods": 16, "accelerators": 128}}


def _run_away(expression: Expression, bindings: dict[str, Any]) -> None:
    with suppress(CelError):
        expression.evaluate(bindings)


def runaway_seconds() -> dict[str, float]:
    bindings = large_bindings()
    variables = dict.fromkeys(bindings)
    return {
        name: seconds_of(partial(_run_away, compile_expression(source, variables), bindings))
        for name, source in RUNAWAYS.items()
    }


def run() -> Report:
    from celpy import Environment
    from celpy.adapter import json_to_cel

    bindings = _typical_bindings()
    expressions = [compile_expression(source, dict.fromkeys(bindings)) for source in TYPICAL]
    environment = Environment()
    programs = [environment.program(environment.compile(source)) for source in TYPICAL]

    converted = {name: json_to_cel(value) for name, value in bindings.items()}

    def ours() -> list[bool]:
        return [expression.holds(bindings) for expression in expressions]

    def theirs() -> list[bool]:
        return [bool(program.evaluate(converted)) for program in programs]

    if not all(ours() + theirs()):
        raise AssertionError("every expression should hold in both engines")
    rounds = [(seconds_of(ours, 1000), seconds_of(theirs, 10)) for _ in range(7)]
    our_seconds, their_seconds = map(min, zip(*rounds, strict=True))
    measure = "Five typical expressions: faster than cel-python's interpreter by"
    slowest = duration(max(runaway_seconds().values()))
    loops = environment.program(environment.compile("numbers.all(a, numbers.all(b, true))"))
    unstopped = seconds_of(partial(loops.evaluate, {"numbers": json_to_cel(list(range(200)))}))
    rows = [
        (f"closeranks stops the slowest of {len(RUNAWAYS)}", slowest),
        ("cel-python finishes two nested loops over 200 items", duration(unstopped)),
    ]
    return Report(
        [at_least(measure, beside(our_seconds, their_seconds), their_seconds / our_seconds, 50)],
        [Table(("Runaway expressions", "After"), rows)],
    )
