"""What one review will take on. Each limit is far above what workloads really have."""

import math
from collections.abc import Iterator

import msgspec

from webhook import keys
from webhook.admission.findings import Finding, error
from webhook.workloads.objects import Json, sequence
from webhook.workloads.workload import MOST_ROLES, Kind, Workload

MOST_ANNOTATIONS = 64  # of ours, on the workload and on each pod template
MOST_MAPS = 12_000  # in its spec, which are counted before anything is read
MOST_CONSTRAINTS = 1000  # in all its templates together
_FEWEST_BYTES_A_MAP = 3


def read_within_limits(
    kind: Kind, obj: Json, most_bytes: float = math.inf
) -> tuple[Workload, Finding | None]:
    """With a refusal, the workload may have been read only in part."""
    is_small = most_bytes <= MOST_MAPS * _FEWEST_BYTES_A_MAP
    if not is_small and msgspec.json.encode(obj.get("spec")).count(b'{"') > MOST_MAPS:
        workload = kind.read(kind, {**obj, "spec": {}})
        excess: str | None = f"{MOST_MAPS:,} maps in its spec"
    else:
        excess = next(_excesses(workload := kind.read(kind, obj)), None)
    return workload, error("too-large", f"It has more than {excess}.") if excess else None


def _excesses(workload: Workload) -> Iterator[str]:
    roles = workload.roles
    if len(roles) > MOST_ROLES:
        yield f"{MOST_ROLES} pod templates"
    for notes in (workload.annotations, *[role.annotations for role in roles]):
        if len(notes) > MOST_ANNOTATIONS < sum(key.startswith(keys.PREFIX) for key in notes):
            yield f"{MOST_ANNOTATIONS} annotations that start with {keys.PREFIX}"
    constraints = sum(
        [
            len(role.shape.requirements())
            + len(role.shape.tolerations)
            + len(role.shape.requests)
            + len(role.shape.ports)
            + len(role.terms.all)
            + len(sequence(role.spec, "resourceClaims"))
            for role in roles
        ]
    )
    if constraints > MOST_CONSTRAINTS:
        yield f"{MOST_CONSTRAINTS:,} node selectors, affinity terms, tolerations and resources"
