"""The fleet that a history runs on, and how a count of GPUs becomes pods there."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from webhook.admission.context import Context
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import NodeRecord
from webhook.capacity.snapshot import LIMIT_BYTES, fleet_from, read_node
from webhook.capacity.summary import accelerator_resources
from webhook.capacity.windows import GKE_LABEL
from webhook.documents import Document, parse, read_bytes, source_name
from webhook.errors import InputError
from webhook.manifests.dry_run import namespaces_among
from webhook.policy.policy_set import PolicySet
from webhook.topology.levels import BOTTOM
from webhook.workloads.accelerators import worth
from webhook.workloads.objects import Json


class Hardware(NamedTuple):
    resource: str  # the accelerator that the fleet has most of
    nodes: int
    gpus: int
    usual_node: int  # its GPUs, for the size of node that holds the most in all
    largest_node: int
    nodes_out_of_service: int

    def pods_for(self, gpus: int) -> tuple[int, int]:
        """How many pods, and the GPUs of each."""
        if gpus <= self.largest_node:
            return 1, gpus
        return -(-gpus // self.usual_node), self.usual_node


class Site(NamedTuple):
    context: Context
    fleet: Fleet
    hardware: Hardware
    tolerations: list[Json]  # for every taint but those of the policies' tiers
    nodes: dict[str, NodeRecord]

    def domains(self, level: str = BOTTOM) -> dict[str, tuple[str, ...]]:
        """The path of each node's domain, for those that are in one."""
        return {
            self.fleet.table.names[slot]: pool.domain_at(position, depth).path
            for pool in self.fleet.layout(level).pools
            if (depth := pool.depth_of(level))
            for position, slot in enumerate(pool.slots.tolist())
        }


def load_sites(path: str | Path, *policies: PolicySet) -> list[Site]:
    """For each set of policies, the snapshot's nodes that are in service, with none of its pods."""
    source = source_name(path)
    documents = parse(read_bytes(path, LIMIT_BYTES), source)
    return [site_from(documents, each, source) for each in policies]


def site_from(documents: list[Document], policies: PolicySet, source: str) -> Site:
    fleet = fleet_from(documents, policies, source=source)
    table = fleet.table
    for uid in list(fleet.pods.rows):
        fleet.pods.remove(uid)
    out_of_service = np.flatnonzero(table.present & (~table.usable | fleet.health.unwell)).tolist()
    for slot in out_of_service:
        table.remove(table.names[slot])
    read = (read_node(each.value) for each in documents if each.value["kind"] == "Node")
    nodes = {
        each.metadata.name: _timeless(each) for each in read if each.metadata.name in table.slots
    }
    for node in nodes.values():
        table.put(node)
    totals = {name: int(has.sum()) for name, has in table.allocatable.items()}
    # A history counts in whole accelerators.
    whole = (name for name in accelerator_resources(fleet) if worth(name, fleet.worths) == 1)
    resource = max(sorted(whole), key=totals.__getitem__, default="")
    if not totals.get(resource):
        raise InputError("has no node in service with an accelerator", source=source)
    sizes = Counter(filter(None, table.allocatable[resource].tolist()))
    usual = max(sizes, key=lambda size: (size * sizes[size], size))
    hardware = Hardware(
        resource, sizes.total(), totals[resource], usual, max(sizes), len(out_of_service)
    )
    objects = (each.value for each in documents if each.value.get("apiVersion"))
    taints = set().union(*table.taint_sets) - {tier.taint for tier in policies.tiers}
    tolerations = [taint._asdict() for taint in sorted(taints)]
    context = Context(policies, fleet, namespaces_among(objects))
    return Site(context, fleet, hardware, tolerations, nodes)


def _timeless(node: NodeRecord) -> NodeRecord:
    """What a snapshot says of a node's past and future is not about the time of the history."""
    labels = {key: value for key, value in (node.metadata.labels or {}).items() if key != GKE_LABEL}
    node.metadata.labels, node.metadata.annotations = labels, None
    node.metadata.creation_timestamp = datetime(1971, 1, 1, tzinfo=UTC)
    node.status.conditions = None
    return node
