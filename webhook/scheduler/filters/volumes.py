"""kube-scheduler's VolumeBinding, for claims that get their volume once their pod has a node."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.capacity.table import NodeTable
from webhook.fit.search import pools_for
from webhook.scheduler.cache.storage import Choice, ClaimSpec, only_label
from webhook.scheduler.filters.other_pods import OtherPods
from webhook.scheduler.gang.info import GangInfo, Rank
from webhook.workloads.shape import NO_LIMIT


def volume_binding(
    gang: GangInfo, ranks: Sequence[Rank], others: OtherPods
) -> Iterator[tuple[str, Counts]]:
    """For ranks of one role and shape."""
    volumes, table = gang.cache.volumes, others.table
    if not gang.claims(ranks[0]):
        return
    late = [list(filter(volumes.waits_for_pod, gang.claims(rank))) for rank in ranks]
    users = Counter(claim.name for claims in late for claim in claims)
    for spec in {claim.spec for claims in late for claim in claims}:
        supply = volumes.supply(spec)
        made = np.logical_and.reduce([table.present, *(_nodes(table, c) for c in supply.made_on)])
        made &= supply.is_provisioned
        free = _FreeVolumes(others, supply.available + _given_back(gang, spec, others))
        for pod, slots in others.released():
            for claim in volumes.claims_of(pod):
                if not claim.volume and claim.spec.storage_class == spec.storage_class:
                    free.take(slots)
        needs = [sum(c.spec == spec and users[c.name] == 1 for c in claims) for claims in late]
        if any(needs):
            # Pods that have their volumes may be on any node, beside those that need some.
            caps = free.by_node() // max(needs) + needs.count(0)
            if gang.waits_for_room and not (gang.placed or gang.old_pods or made.any()):
                caps *= free.by_domain(_domains(gang, ranks)) >= sum(needs)
        else:
            caps = (free.by_node() > 0) * NO_LIMIT
        cause = f"a lack of volumes of the class {spec.storage_class}"
        yield cause, np.where(made, NO_LIMIT, caps.clip(0, NO_LIMIT))


class _FreeVolumes:
    """Each group numbers the nodes, and says how many volumes the nodes of each number share."""

    def __init__(self, others: OtherPods, volumes: Mapping[Choice, int]) -> None:
        table = others.table
        self._nodes = table.capacity
        self._groups: list[tuple[Ids, Counts]] = []
        by_key: dict[str, Counts] = {}  # local volumes are many, and differ only in one value
        for reach, count in volumes.items():
            label = only_label(reach)
            if label is None or len(label.values) > 1:
                self._groups.append((_nodes(table, reach).astype(np.int32), np.array([0, count])))
                continue
            column, [value] = table.labels.columns.get(label.key), label.values
            if column and value in column.id_of:
                if label.key not in by_key:
                    by_key[label.key] = np.zeros(len(column.values), np.int64)
                    self._groups.append((column.ids, by_key[label.key]))
                by_key[label.key][column.id_of[value]] += count

    def take(self, slots: Ids) -> None:
        for slot in slots.tolist():
            for numbers, counts in self._groups:
                if counts[numbers[slot]]:
                    counts[numbers[slot]] -= 1
                    break

    def by_node(self) -> Counts:
        none = np.zeros(self._nodes, np.int64)
        return sum((counts[numbers] for numbers, counts in self._groups), none)

    def by_domain(self, domains: Ids) -> Counts:
        """For each node, those of its domain. One that several nodes reach counts once."""
        totals = np.zeros(domains.max() + 1, np.int64)
        for numbers, counts in self._groups:
            domain, number = np.divmod(np.unique(domains * len(counts) + numbers), len(counts))
            np.add.at(totals, domain, counts[number])
        return totals[domains]


def _given_back(gang: GangInfo, spec: ClaimSpec, others: OtherPods) -> Counter[Choice]:
    """An ephemeral volume goes with its pod."""
    volumes, pods = gang.cache.volumes, filter(None, map(gang.cache.pods.get, others.gone))
    claims = (claim for pod in pods for claim in volumes.claims_of(pod) if claim.pod == pod.uid)
    held = (volumes.volumes.get(("", claim.volume)) for claim in claims)
    return Counter(volume.reach for volume in held if volume and volume.suits(spec))


def _domains(gang: GangInfo, ranks: Sequence[Rank]) -> Ids:
    """A number for each node's domain, at the broadest level that the gang may take."""
    request = gang.request(ranks, gang.widens_at)
    layout, pools = pools_for(gang.cache.fleet, request)
    numbers = np.zeros(gang.cache.fleet.table.capacity, np.int64)
    for pool in pools:
        numbers[pool.slots] = layout.cells_of[pool.slots, pool.depth_of(request.broadest) or 0] + 1
    return numbers


def _nodes(table: NodeTable, choice: Choice) -> Mask:
    nodes: Mask = np.logical_or.reduce([table.labels.selecting(term) for term in choice or [()]])
    return nodes
