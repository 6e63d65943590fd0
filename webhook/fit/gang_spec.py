"""What admission tells the scheduler, in an annotation on each gang pod."""

from functools import lru_cache
from typing import Annotated

import msgspec

from webhook.policy.placement import ATOMIC_SCALE_UP, ProvisioningMethod, Strategy

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
ANYWHERE = ""  # as a level: the whole fleet


class Provisioning(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """As in the policy, in seconds."""

    method: ProvisioningMethod
    when_busy_after: float
    max_nodes: int
    timeout: float
    class_name: str = ATOMIC_SCALE_UP


class GangSpec(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A stored format: fields may be added, with a default, but never changed.

    A level is a label key, or a name such as `bottom`. Those that are stored are keys.
    """

    kind: str  # such as jobs.batch
    role: str
    level: str = msgspec.field(name="key")  # that the gang must share
    widen_to: str | None = None  # a key, or ANYWHERE
    widen_after: float = 0
    start_when_full: bool = False
    strategy: Strategy = "best-fit"
    regroup: bool = False
    partition_size: _Count = 0
    partition_level: str = msgspec.field(default="", name="partitionKey")
    min_partitions: _Count = 0
    spread_level: str = msgspec.field(default="", name="spreadKey")
    size: _Count = 0  # for bare pods, which have no workload to say so
    independent: bool = False  # its pods prefer one domain, but never wait for one
    spare_nodes: _Count = 0  # prefer a domain that has so many to spare
    time_limit: float = 0  # seconds from its start, or 0 for none
    min_runtime: float = 0  # seconds from its start in which we don't preempt it
    single: bool = False  # one pod that takes its turn only because of singlePods: queue
    provisioning: Provisioning | None = None
    disruptable: bool = False  # the policy lets autoscalers evict its pods

    @property
    def limit(self) -> str:
        """The broadest level that the pods' affinity allows."""
        return self.level if self.widen_to is None else self.widen_to

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


@lru_cache(maxsize=1024)
def read_gang_spec(text: str) -> GangSpec | None:
    try:
        return msgspec.json.decode(text, type=GangSpec)
    except (ValueError, RecursionError):
        return None
