"""The answer to one FitQuery. Each generator yields wherever the scheduler may take a step."""

import math
from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

from webhook.admission.findings import Finding
from webhook.controllers.probes import Probes
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.status import timestamp
from webhook.scheduler.what_if.query import Answer, FitQueryStatus, Reason, Spec

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]


def answer(
    asked: Spec, probes: Probes, scheduler: Scheduler, clock: Callable[[], float]
) -> Steps[FitQueryStatus]:
    """With no size asked for, it answers for sizes that double, and the largest that starts."""
    yield from scheduler.gangs.movable.catch_up()
    sizes: list[Answer] = []
    for gpus in [asked.gpus] if asked.gpus else _doubling(asked, probes):
        sizes.append((yield from _for_size(gpus, probes, scheduler, clock())))
        if sizes[-1].reason is Reason.NEVER_FITS:
            break
    largest = yield from _largest_now(asked, probes, scheduler, clock)
    if largest and not asked.gpus and all(each.gpus != largest for each in sizes):
        sizes.append((yield from _for_size(largest, probes, scheduler, clock())))
    return FitQueryStatus(
        sizes=tuple(sorted(sizes, key=lambda each: each.gpus)), largest_now=largest
    )


def _doubling(asked: Spec, probes: Probes) -> list[int]:
    least = asked.gpus_per_pod or 1
    return [least << n for n in range(max(probes.most_gpus // least, 1).bit_length())]


def _for_size(gpus: int, probes: Probes, scheduler: Scheduler, now: float) -> Steps[Answer]:
    yield
    (pods, each), probe = probes.split(gpus), probes.admit(gpus)
    if isinstance(probe, Finding):
        message = f"{probe.text} [{probe.rule}]"
        return Answer(
            gpus=gpus, pods=pods, gpus_per_pod=each, reason=Reason.DENIED, message=message
        )
    outlook = scheduler.outlook(probe, now)
    verdict = outlook.verdict()
    longest = yield from outlook.longest_limit(verdict)
    position, start = yield from outlook.expected_start(verdict)
    return Answer(
        gpus=gpus,
        pods=pods,
        gpus_per_pod=each,
        starts_now=verdict.starts_now,
        expected_start=timestamp(start) if start < math.inf else None,
        position=position,
        time_limit_seconds=math.ceil(probe.spec.time_limit) or None,
        longest_limit_seconds=longest,
        reason=verdict.reason,
        message=verdict.message,
    )


def _largest_now(
    asked: Spec, probes: Probes, scheduler: Scheduler, clock: Callable[[], float]
) -> Steps[int]:
    """A gang that is too large for any leaf may take a broader level, and start where a smaller one
    waits. So each range between two doublings is searched, from the top."""

    def starts(gpus: int) -> Steps[bool]:
        yield
        probe = probes.admit(gpus)
        return not isinstance(probe, Finding) and (
            scheduler.outlook(probe, clock()).verdict().starts_now
        )

    size = probes.pod_size
    for low in reversed(_doubling(asked, probes)):
        if (yield from starts(low)):
            step = size if low >= size else 1
            larger = range(low - low % step + step, min(2 * low, probes.most_gpus + 1), step)
            while larger:
                middle = len(larger) // 2
                if (yield from starts(larger[middle])):
                    low, larger = larger[middle], larger[middle + 1 :]
                else:
                    larger = larger[:middle]
            return low
    return 0
