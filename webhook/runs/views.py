"""Runs as people and programs read them."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from webhook.runs.record import Run

Grouping = Literal["namespace", "share", "user"]


def described(namespace: str, run: Run) -> dict[str, Any]:
    """Of one that has ended."""
    end = run.changed_at
    return {
        "id": run.id,
        "namespace": namespace,
        "kind": run.kind,
        "name": run.name,
        "pod": run.pod,
        "user": run.user,
        "share": run.share,
        "accelerators": run.accelerators,
        "pods": run.pods,
        "instanceType": run.instance_type,
        "priority": run.priority,
        "timeLimit": run.time_limit,
        "submitted": rfc3339(run.submitted),
        "start": rfc3339(run.start),
        "end": rfc3339(end),
        "wait": run.start - run.submitted,
        "duration": end - run.start,
        "acceleratorHours": round(run.accelerator_seconds(run.start, end) / 3600, 6),
        "outcome": run.outcome,
        "reason": run.reason,
        "stops": run.stops,
        "domains": dict(run.domains),
    }


def accelerator_hours(
    runs: Iterable[tuple[str, Run]], by: Grouping, since: float, until: float
) -> list[tuple[str, float]]:
    """The largest first. Each run comes with its namespace."""
    seconds = Counter[str]()
    for namespace, run in runs:
        if run.start <= until and (run.end is None or run.end >= since) and run.accelerators:
            name = {"namespace": namespace, "share": run.share, "user": run.user}[by]
            seconds[name] += round(run.accelerator_seconds(since, until))
    ranked = sorted(seconds.items(), key=lambda each: (-each[1], each[0]))
    return [(name, round(total / 3600, 6)) for name, total in ranked]


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
