"""What admission tells the scheduler, in an annotation on each gang pod."""

from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec.structs import replace

from webhook.policy.placement import ATOMIC_SCALE_UP, ProvisioningMethod, Strategy
from webhook.workloads.workload import LONGEST_LIMIT_SECONDS

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Seconds = Annotated[float, msgspec.Meta(ge=0)]
_LONGEST_TEXT = 4096  # twice what four label keys, a kind and a role can come to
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
    widen_after: _Seconds = 0
    level_is_default: bool = False  # neither its owner nor a policy of the user's asked for it
    start_when_full: bool = False
    strategy: Strategy = "best-fit"
    regroup: bool = False
    partition_size: _Count = 0
    partition_level: str = msgspec.field(default="", name="partitionKey")
    min_partitions: _Count = 0
    spread_level: str = msgspec.field(default="", name="spreadKey")
    size: _Count = 0  # for bare pods, which have no workload to say so
    independent: bool = False  # no gang at all. Only earlier releases stored such a spec.
    spare_nodes: _Count = 0  # prefer a domain that has so many to spare
    time_limit: _Seconds = 0  # seconds from its start, or 0 for none
    min_runtime: float = 0  # seconds from its start in which we don't preempt it
    movable: bool = False  # it may be restarted elsewhere, to clear a domain
    single: bool = False  # one pod that takes its turn only because of singlePods: queue
    despite_pack: bool = False  # or, where `single`, while a window or an eviction closes nodes
    behind_a_gang: bool = False  # or because a gang waits for its nodes, and only for so long
    only_pod: bool = False  # of a Job, which can be suspended to stop it
    most_per_node: _Count = 0  # for a single replica: prefer a node with fewer of its fellows
    provisioning: Provisioning | None = None
    disruptable: bool = False  # the policy lets autoscalers evict its pods

    @property
    def broadest_level(self) -> str:
        """The broadest level that the pods' affinity allows."""
        return self.level if self.widen_to is None else self.widen_to

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def read_gang_spec(text: str) -> GangSpec | None:
    return _read(text) if len(text) <= _LONGEST_TEXT else None


@lru_cache(maxsize=1024)
def _read(text: str) -> GangSpec | None:
    try:
        spec = msgspec.json.decode(text, type=GangSpec)
    except (ValueError, RecursionError):
        return None
    return replace(
        spec,
        widen_after=min(spec.widen_after, LONGEST_LIMIT_SECONDS),
        time_limit=min(spec.time_limit, LONGEST_LIMIT_SECONDS),
    )


@lru_cache(maxsize=1024)
def without_grants(spec: GangSpec) -> GangSpec:
    """A tenant can write the annotation. So what costs others something comes only from the
    policies, and a size only from a workload."""
    return replace(spec, min_runtime=0, provisioning=None, spare_nodes=0, regroup=False, size=0)
