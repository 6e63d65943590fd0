"""What admission tells the scheduler of a workload that may be moved, and what it is told back."""

from hashlib import sha256
from typing import NamedTuple

from webhook.workloads.reference import Reference

WorkloadName = tuple[str, str, str]  # its namespace, kind and name


class Movable(NamedTuple):
    """It is read from the workload and the policies as they are now, and never from a pod."""

    reference: Reference
    templates: bytes  # JSON: the spec of each role's pods, as they would be made again
    is_gang: bool
    pods: int
    min_runtime: float
    grace_seconds: float
    ignores_evictions: bool  # it replaces an evicted pod, and counts no failure


class NewHost(NamedTuple):
    """Where room is reserved for a moved pod."""

    name: str
    priority: int  # of that pod


def controller_digest(namespace: str, uid: str) -> str:
    """Tells a moved pod's replacement. A Gang must not name another tenant's namespace, and by the
    uid alone a pod of any namespace could claim the place."""
    return sha256(f"{namespace}/{uid}".encode()).hexdigest()[:32]
