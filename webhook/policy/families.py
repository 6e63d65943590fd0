"""The InstanceFamilies kind."""

from typing import Literal

from pydantic import Field

from webhook.policy.base import Model, Resource


class FamiliesSpec(Model):
    topology: str = "eks"
    """The Topology whose levels these families report."""
    bottom_levels: dict[str, str] = Field(default_factory=dict)
    """Each family's narrowest level."""
    ultra_servers: tuple[str, ...] = ()
    """Families whose multi-node NVLink needs a ComputeDomain."""
    without_topology: tuple[str, ...] = ()
    """Families, patterns for them, or instance types, whose nodes never get network labels."""


class InstanceFamilies(Resource):
    """What to expect of nodes that don't exist yet."""

    kind: Literal["InstanceFamilies"]
    spec: FamiliesSpec
