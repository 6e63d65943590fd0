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
    longest = max((_of_role(workload, role, policy) for role in roles), default=math.inf)
    longest = min(longest, policy.spec.ends_work_after)
    return 0 if longest == math.inf else longest


def _of_role(workload: Workload, role: Role, policy: PlacementPolicy) -> float:
    stated = stated_limit(workload, role)
    if stated < math.inf or always_restarts(workload, role):
        return stated
    return policy.spec.gang.time_limit or math.inf


def stated_limit(workload: Workload, role: Role) -> float:
    """The least that its owner has written, or infinity."""
    holders = {("spec",), ("spec", "runPolicy"), role.path[:-1], (*role.path, "spec")}
    counts = [dig(workload.object, *holder, _DEADLINE) for holder in holders]
    counts.append(workload.labels.get(_KUEUE_LIMIT))
    limits = [float(text) for text in map(str, counts) if _is_count(text)]
    limits += [
        _annotated(notes.get(keys.TIME_LIMIT)) for notes in (workload.annotations, role.annotations)
    ]
    return min((min(each, LONGEST_LIMIT_SECONDS) for each in limits if each), default=math.inf)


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
