"""The settings that a policy takes from those below it, unless it gives them itself.

They say how a fleet is shared. A policy that only chooses a level for some workloads must not
free those from the fleet's time limit.
"""

from collections.abc import Sequence
from typing import TypeVar

from webhook.policy.base import Model
from webhook.policy.placement import PlacementPolicy

M = TypeVar("M", bound=Model)

_OF_GANG = ("time_limit", "min_runtime", "max_runtime", "movable")


def placing_policy(matching: Sequence[PlacementPolicy]) -> PlacementPolicy | None:
    """Of the policies that match a workload, by falling priority."""
    if len(matching) < 2:
        return matching[0] if matching else None
    first, below = matching[0], [each.spec for each in matching[1:] if each.spec.mode != "audit"]
    gang = _inheriting(first.spec.gang, [each.gang for each in below], *_OF_GANG)
    spec = _inheriting(first.spec, below, "single_pods")
    if spec is first.spec and gang is first.spec.gang:
        return first
    return first.model_copy(update={"spec": spec.model_copy(update={"gang": gang})})


def _inheriting(own: M, below: Sequence[M], *fields: str) -> M:
    taken = {
        field: getattr(other, field)
        for other in reversed(below)
        for field in fields
        if field in other.model_fields_set and field not in own.model_fields_set
    }
    return own.model_copy(update=taken) if taken else own
