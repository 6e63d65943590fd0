"""The real index over plain dicts, and its domains named as the twin names them."""

from tests import builders
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain
from webhook.capacity.snapshot import add_object
from webhook.fit.request import PodSet, TopologyRequest, partitioned
from webhook.policy.loading import load_policies
from webhook.workloads.shape import shape_of

LEVELS = load_policies(None).levels


def fleet_of(*collections):
    fleet = Fleet(LEVELS)
    for objects in collections:
        for obj in objects:
            add_object(fleet, obj)
    return fleet


def busy(*nodes, gpus=8):
    """A pod on each of these nodes."""
    return [builders.pod(f"busy-{i}-{node}", on=node, gpus=gpus) for i, node in enumerate(nodes)]


def shape(**traits):
    return shape_of(builders.template(**traits))


def gang(*parts, level="bottom", broadest=None, partition=0, **fields):
    """Each part is a Part, or a number of whole-node pods."""
    parts = tuple(part if isinstance(part, PodSet) else PodSet(shape(), part) for part in parts)
    if partition:
        fields.setdefault("partition_level", "bottom")
    groups = partitioned(parts, partition) if partition else (parts,)
    return TopologyRequest(groups, level, level if broadest is None else broadest, level, **fields)


def domains(layout):
    for pool in layout.pools:
        for depth, cells in enumerate(pool.cells):
            yield from (Domain(pool, depth, n) for n in range(cells.stop - cells.start))


def identity(domain):
    pool = domain.pool
    return pool.instance_type, tuple(level.key for level in pool.levels), domain.path


def members(domain):
    return [domain.pool.table.names[slot] for slot in domain.slots]
