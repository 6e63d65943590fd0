"""When nodes will be taken away, because their Capacity Block ends."""

import logging
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from webhook import keys
from webhook.capacity.arrays import Floats
from webhook.capacity.table import NodeTable
from webhook.topology.families import INSTANCE_TYPE_KEYS
from webhook.workloads.objects import Json, sequence
from webhook.workloads.selectors import Requirement

_RESERVATION = "karpenter.k8s.aws/capacity-reservation-id"
# EC2 begins to terminate 30 minutes before the end, or 60 on UltraServers. Karpenter drains first.
_LEAD_SECONDS, _ULTRA_SERVER_LEAD_SECONDS = 40 * 60, 70 * 60
_ULTRA_SERVERS = ("p6e-", "trn2u.", "trn3u.")

log = logging.getLogger(__name__)


def _read_end(text: object) -> float:
    """Raises ValueError. A time with no zone is in UTC."""
    moment = datetime.fromisoformat(str(text).strip().upper())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def read_node_class(obj: Json) -> dict[str, float]:
    """The end of each of an EC2NodeClass's reservations that has one."""
    reservations = sequence(obj, "status", "capacityReservations")
    return {each["id"]: _read_end(each["endTime"]) for each in reservations if each.get("endTime")}


@lru_cache(maxsize=1024)
def _annotated_end(text: str) -> float | None:
    try:
        return _read_end(text)
    except ValueError:
        log.warning("%s is no time such as 2027-01-31T11:30:00Z: %.64r", keys.CAPACITY_ENDS, text)
        return None


class CapacityBlocks:
    """Whoever changes `by_node_class` must also change the table's version."""

    def __init__(self) -> None:
        self.by_node_class: Mapping[tuple[str, str], Mapping[str, float]] = {}

    def drains_at(self, table: NodeTable) -> Floats | None:
        """By slot, or None if no node's end is known."""
        if not (table.capacity_ends or any(self.by_node_class.values())):
            return None
        ends: Floats = np.full(table.capacity, math.inf)
        for reservations in self.by_node_class.values():
            for name, end in reservations.items():
                ends[table.labels.meeting(Requirement(_RESERVATION, "In", (name,)))] = end
        for slot, text in table.capacity_ends.items():
            ends[slot] = _annotated_end(text) or ends[slot]
        leads = np.full(table.capacity, _LEAD_SECONDS)
        for column in filter(None, map(table.labels.columns.get, INSTANCE_TYPE_KEYS)):
            names = ((each or "").removeprefix("ml.") for each in column.values)
            is_ultra = np.array([name.startswith(_ULTRA_SERVERS) for name in names])
            leads[is_ultra[column.ids]] = _ULTRA_SERVER_LEAD_SECONDS
        ends -= leads
        return ends
