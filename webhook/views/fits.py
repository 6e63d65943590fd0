"""The answer of `closeranks fits`, for people."""

from collections.abc import Iterator

from webhook import keys
from webhook.scheduler.what_if.query import Answer, FitQueryStatus, Reason
from webhook.wording import by_when, counted, period, table

_WAITS_FOR_ROOM = (Reason.NO_ROOM, Reason.KEPT_ROOM)
_NEVER = {Reason.NEVER_FITS: "could not start even on an empty fleet", Reason.DENIED: "is denied"}


def one_size(status: FitQueryStatus, now: float) -> Iterator[str]:
    [answer] = status.sizes
    job = f"A Job of {counted(answer.gpus, 'GPU')} ({_pods(answer)})"
    longest = answer.longest_limit_seconds
    if answer.starts_now:
        yield f"{job} would start now."
    elif answer.expected_start:
        yield f"{job} would start {_start(answer, now)}, if running work uses all its time limit."
    elif answer.reason in _WAITS_FOR_ROOM:
        yield f"{job} would wait. Time limits don't tell for how long."
    else:
        yield f"{job} {_NEVER.get(answer.reason, 'would not start now')}."
    yield answer.message
    if answer.position:
        yield f"It would be number {answer.position} in the queue."
    if longest:
        verb = "starts now" if answer.starts_now else "would start now"
        yield f"It {verb} with a time limit of up to {period(longest)} ({keys.TIME_LIMIT})."
    if not answer.starts_now and status.largest_now:
        yield f"The largest that would start now has {counted(status.largest_now, 'GPU')}."


def all_sizes(status: FitQueryStatus, now: float) -> list[str]:
    rows = [
        [str(each.gpus), _pods(each), _start(each, now), _now_for(each), each.message]
        for each in status.sizes
    ]
    return table([["GPUS", "PODS", "STARTS", "COULD RUN NOW", "WHY"], *rows])


def _pods(answer: Answer) -> str:
    return f"{counted(answer.pods, 'pod')} of {answer.gpus_per_pod}"


def _start(answer: Answer, now: float) -> str:
    if answer.starts_now:
        return "now"
    if answer.expected_start:
        return f"by {by_when(answer.expected_start, now)}"
    return "never" if answer.reason in _NEVER else "unknown"


def _now_for(answer: Answer) -> str:
    if answer.longest_limit_seconds:
        return f"up to {period(answer.longest_limit_seconds)}"
    # A limit is worked out only for free room.
    return "any length" if answer.reason in (Reason.FREE, Reason.BACKFILL) else "-"
