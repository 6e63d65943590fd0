"""The PlacementPolicy kind."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from webhook.policy.base import Duration, LabelValue, Model, Resource
from webhook.policy.expressions import Cel
from webhook.policy.match import Match, Mode
from webhook.topology.levels import BOTTOM

Strategy = Literal["best-fit", "most-free"]
BackendName = Literal["auto", "gate", "kueue", "volcano", "coscheduling", "kai", "yunikorn", "none"]
ProvisioningMethod = Literal["none", "placeholders", "provisioning-request"]
ATOMIC_SCALE_UP = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"

_RESERVATION = re.compile(r"capacity-block|((karpenter|auto-mode|node-group):)?cr-[0-9a-z]{1,60}")


def checked_reservation(value: str) -> str:
    if not _RESERVATION.fullmatch(value):
        raise ValueError(
            f"{value!r} is not a reservation: use capacity-block, or an id such as cr-0123abcd, "
            "which may follow karpenter:, auto-mode: or node-group:"
        )
    return value


class Colocate(Model):
    level: str = BOTTOM
    """`bottom`, or a level's name or label key. A workload's own annotation wins."""
    strength: Literal["required", "preferred"] = "required"
    """With `preferred`, a gang takes the narrowest domain that has room, up to the whole fleet."""
    widen_to: str | None = None
    """The broadest level that a gang may take once it has waited for `widenAfter`."""
    widen_after: Duration = 0.0
    """How long a gang holds out for `level`, such as 10m."""

    @model_validator(mode="after")
    def _widens_somewhere(self) -> Self:
        if self.widen_after and self.widen_to is None:
            raise ValueError("widenAfter needs widenTo")
        return self


class DomainChoice(Model):
    pin: Literal["preferred", "required", "none"] = "preferred"
    """How the domain picked at admission goes into the template."""
    strategy: Strategy = "best-fit"
    """`best-fit` takes the fullest domain that fits, which keeps room for large gangs."""
    spare_nodes: int = Field(default=0, ge=0, le=10_000)
    """Prefer a domain that has this many nodes to spare, for when one of the gang's fails."""
    when_full: Literal["wait", "start", "deny"] = "wait"
    """What happens to a gang that no domain has room for now."""
    reservation: Annotated[str, AfterValidator(checked_reservation)] | None = None
    """A capacity reservation's id, or `capacity-block`."""


class GangSettings(Model):
    backend: BackendName = "auto"
    """Who starts the gang whole. `auto` follows what the workload names, or else uses the gate."""
    on_failure: Literal["keep", "regroup"] = "keep"
    """Whether pods are evicted and placed again when a replacement has no room beside them."""
    queue: LabelValue | None = None
    """The backend's queue, for workloads that name none."""
    topology: str | None = None
    """The name of KAI's Topology object."""
    scheduler_name: str | None = None
    """Where the backend's scheduler runs under another name than its usual one."""
    time_limit: Duration = 0
    """For work that states no limit of its own, such as 24h. Not for pods that always restart."""
    min_runtime: Duration = 0
    """For so long after its start, closeranks doesn't preempt a gang."""
    max_runtime: Duration = 0
    """Work that has held accelerators for so long is ended, after a warning. Services too."""
    movable: bool = False
    """Whether work that doesn't say so itself may be restarted elsewhere, to clear a domain."""


class ProvisioningSettings(Model):
    method: ProvisioningMethod = "none"
    """How nodes are asked for while a gang waits at the gate. With `none`, they never are."""
    when_busy_after: Duration = 300.0
    """How long a gang waits for a domain that could hold it, before nodes are asked for."""
    max_nodes: int = Field(default=64, ge=1, le=10_000)
    """The most nodes that may be requested at once, for all gangs together."""
    timeout: Annotated[Duration, Field(ge=1)] = 1200.0
    """A request whose nodes have not all come by then is withdrawn."""
    class_name: str = Field(default=ATOMIC_SCALE_UP, min_length=1)
    """The `provisioningClassName` of a ProvisioningRequest."""
    do_not_disrupt: bool | None = None
    """Whether gangs' pods ask autoscalers not to evict them. By default, those that will end do."""

    def protects(self, *, ends: bool) -> bool:
        return ends if self.do_not_disrupt is None else self.do_not_disrupt


class Rule(Model):
    name: Annotated[LabelValue, Field(min_length=1)]
    """Findings and exceptions call the rule POLICY/NAME."""
    require: Cel
    """CEL that must be true. An expression that can't be evaluated counts as a violation."""
    message: str = Field(min_length=1)
    """Says how to comply."""
    mode: Mode | None = None
    """For this rule alone, in place of its policy's: `audit` tries it, and changes nothing else."""


class PlacementSpec(Model):
    priority: int = 0
    """Of the policies that match, the highest places. The rules of all apply."""
    mode: Mode = "enforce"
    """`warn` turns denials into warnings. `audit` changes nothing, and only records."""
    match: Match = Field(default_factory=Match)
    """Which workloads it is about. The default is all."""
    colocate: Colocate = Field(default_factory=Colocate)
    """How close together a gang's pods must be."""
    domain: DomainChoice = Field(default_factory=DomainChoice)
    """Which domain a gang gets."""
    gang: GangSettings = Field(default_factory=GangSettings)
    """How a gang is started, and kept whole."""
    provisioning: ProvisioningSettings = Field(default_factory=ProvisioningSettings)
    """How a gang gets nodes from an autoscaler, and keeps them."""
    single_pods: Literal["pack", "queue", "ignore"] = "pack"
    """Accelerator pods in no gang prefer nodes that are in use, take turns, or are left alone."""
    rules: tuple[Rule, ...] = ()
    """What the matching workloads must satisfy."""

    @property
    def ends_work_after(self) -> float:
        """Seconds, or infinity."""
        return (self.mode == "enforce" and self.gang.max_runtime) or math.inf

    @property
    def asks_for_gangs(self) -> bool:
        """A `colocate` or a `gang` does, even an empty one, unless all that the `gang` sets is
        for single pods too."""
        given = self.gang.model_fields_set
        is_for_any_work = bool(given) and given <= {
            "time_limit",
            "min_runtime",
            "max_runtime",
            "movable",
        }
        sections = self.model_fields_set
        return "colocate" in sections or ("gang" in sections and not is_for_any_work)

    @model_validator(mode="after")
    def _rules_have_their_own_names(self) -> Self:
        names = [rule.name for rule in self.rules]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two rules are named {repeated!r}")
        return self


class PlacementPolicy(Resource):
    """How the matching workloads are placed, and what they must satisfy."""

    kind: Literal["PlacementPolicy"]
    spec: PlacementSpec = Field(default_factory=PlacementSpec)
