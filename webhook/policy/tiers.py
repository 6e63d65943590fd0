"""The HardwareTier kind."""

from typing import Literal

from pydantic import Field

from webhook.policy.base import LabelKey, LabelValue, Model, Resource
from webhook.policy.match import Match, Mode
from webhook.workloads.selectors import Taint


class TaintSpec(Model):
    key: LabelKey
    """The taint's key."""
    value: LabelValue = ""
    """The taint's value, if it has one."""
    effect: Literal["NoSchedule", "NoExecute"] = "NoSchedule"
    """The taint's effect."""


class TierSpec(Model):
    mode: Mode = "enforce"
    """`warn` turns denials into warnings. `audit` changes nothing, and only records."""
    taint: TaintSpec
    """What the tier's nodes are tainted with. closeranks doesn't taint them."""
    node_labels: dict[LabelKey, LabelValue] = Field(min_length=1)
    """The labels that every node of the tier has."""
    match: Match
    """Who may use the tier. These workloads are sent there, and all others are kept out."""


class HardwareTier(Resource):
    """Nodes that are set aside for some workloads."""

    kind: Literal["HardwareTier"]
    spec: TierSpec

    @property
    def taint(self) -> Taint:
        return Taint(self.spec.taint.key, self.spec.taint.value, self.spec.taint.effect)

    @property
    def spelled_taint(self) -> str:
        """As `kubectl taint` takes it."""
        key, value, effect = self.taint
        return f"{key}{'=' if value else ''}{value}:{effect}"
