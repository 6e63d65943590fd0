"""How long a workload's pods may run, from all the places where that can be said."""

import math
from collections.abc import Iterable

from webhook import keys
from webhook.admission.annotations import parse_time_limit
from webhook.policy.placement import PlacementPolicy
from webhook.workloads.objects import dig
from webhook.workloads.workload import LONGEST_LIMIT_SECONDS, Role, Workload

_KUEUE_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
_DEADLINE = "activeDeadlineSeconds"


def time_limit(workload: Workload, roles: Iterable[Role], policy: PlacementPolicy) -> float:
    """Seconds until the last of these roles has ended, or 0 if one may never end."""
    longest = max([_of_role(workload, role, policy) for role in roles] or [math.inf])
    longest = min(longest, policy.spec.ends_work_after)
    return 0 if longest == math.inf else longest


def _of_role(workload: Workload, role: Role, policy: PlacementPolicy) -> float:
    stated = stated_limit(workload, role)
    if stated < math.inf or always_restarts(workload, role):
        return stated
    return policy.spec.gang.time_limit or math.inf


def stated_limit(workload: Workload, role: Role) -> float:
    """The least that its owner has written, or infinity."""
    obj, least = workload.object, math.inf
    for count in (
        dig(obj, "spec", _DEADLINE),
        dig(obj, "spec", "runPolicy", _DEADLINE),
        dig(obj, *role.path[:-1], _DEADLINE),
        dig(obj, *role.path, "spec", _DEADLINE),
        workload.labels.get(_KUEUE_LIMIT),
    ):
        if count is not None and _is_count(text := str(count)):
            least = min(least, float(text) or math.inf)
    for notes in (workload.annotations, role.annotations):
        if keys.TIME_LIMIT in notes:
            least = min(least, _annotated(notes[keys.TIME_LIMIT]) or math.inf)
    return least if least == math.inf else min(least, LONGEST_LIMIT_SECONDS)


def always_restarts(workload: Workload, role: Role) -> bool:
    if workload.kind.endless:
        return True
    # A Pod's default is Always, but the operators of jobs fill in another.
    return bool(role.spec.get("restartPolicy", None if role.path else "Always") == "Always")


def _is_count(text: str) -> bool:
    return len(text) < 20 and text.isascii() and text.isdigit()


def _annotated(text: object) -> float:
    """A bad value is reported where the annotations are read."""
    try:
        return 0 if text is None else parse_time_limit(str(text))
    except ValueError:
        return 0
