"""An Eviction: running work that is stopped for one gang's sake.

That gang is its beneficiary, and holds it in its Gang object from before the first write. So a new
leader goes on where the last one stopped. Victims are known by uid alone, since the beneficiary's
owner can read that object.
"""

from typing import NamedTuple

from webhook.capacity.records import Footprint
from webhook.scheduler.status import EvictionReason, Method


class Place(NamedTuple):
    host: str
    footprint: Footprint


class Victim(NamedTuple):
    """A whole gang, or one pod of anything else."""

    method: Method
    workload: str  # its uid, or that of a pod that has none
    pods: tuple[str, ...]
    # Of a move. The first two are emptied once its new pods have their nodes.
    places: tuple[Place, ...] = ()
    controllers: tuple[str, ...] = ()  # of those pods, as in `controller_digest`
    fellows: int = 0  # the other pods of its controller, which stay

    def arrived(self) -> "Victim":
        return self._replace(places=(), controllers=())


class Eviction(NamedTuple):
    reason: EvictionReason
    message: str  # for the victims' Events
    victims: tuple[Victim, ...]
    until: float  # what has not been stopped by then is left alone
    keeps_suspended: bool = False  # victims are resumed only once the beneficiary has started
    # With those that its later pods will need gone. They are only tried, and are not stored.
    in_all: tuple[Victim, ...] = ()

    @property
    def pods(self) -> list[str]:
        return [uid for victim in self.victims for uid in victim.pods]

    @property
    def places(self) -> list[Place]:
        return [place for victim in self.victims for place in victim.places]

    @property
    def is_for_room(self) -> bool:
        return self.reason in (
            EvictionReason.PREEMPTION,
            EvictionReason.RECLAIM,
            EvictionReason.OVERRUN,
        )

    @property
    def is_of_own_pods(self) -> bool:
        return self.reason in (
            EvictionReason.FAILED_START,
            EvictionReason.REQUEUE,
            EvictionReason.REGROUP,
        )
