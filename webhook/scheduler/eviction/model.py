"""An Eviction: running work that is stopped for one gang's sake.

That gang is its beneficiary, and holds it in its Gang object from before the first write. So a new
leader goes on where the last one stopped. Victims are known by uid alone, since the beneficiary's
owner can read that object.
"""

from typing import NamedTuple

from webhook.scheduler.status import EvictionReason, Method


class Victim(NamedTuple):
    """A whole gang, or one pod of anything else."""

    method: Method
    workload: str  # its uid, or that of a pod that has none
    pods: tuple[str, ...]


class Eviction(NamedTuple):
    reason: EvictionReason
    message: str  # for the victims' Events
    victims: tuple[Victim, ...]
    until: float  # what has not been stopped by then is left alone
    keeps_suspended: bool = False  # victims are resumed only once the beneficiary has started

    @property
    def pods(self) -> list[str]:
        return [uid for victim in self.victims for uid in victim.pods]

    @property
    def is_of_own_pods(self) -> bool:
        return self.reason in (EvictionReason.FAILED_START, EvictionReason.REGROUP)
