"""Takes nodes out of service and brings them back, as the node controller would show it."""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from webhook.capacity.records import NodeRecord
from webhook.simulate.cluster import Cluster
from webhook.simulate.faults import NodeFault
from webhook.simulate.nodes import Site


class Outages:
    """`offset` turns the history's clock into the simulation's."""

    def __init__(
        self, faults: Iterable[NodeFault], offset: float, site: Site, cluster: Cluster
    ) -> None:
        self._site, self._cluster = site, cluster
        changes = (
            (moment + offset, is_end, each.node, each.is_cordon)
            for each in faults
            for is_end, moment in enumerate((each.start, each.end))
        )
        self._changes = sorted(changes, reverse=True)
        self._open = Counter[tuple[str, bool]]()  # faults may overlap
        self._changed_at: dict[str, datetime] = {}  # when each node's readiness last did

    @property
    def next_at(self) -> float:
        return self._changes[-1][0] if self._changes else math.inf

    def catch_up(self) -> None:
        while self.next_at <= self._cluster.now:
            at, is_end, node, is_cordon = self._changes.pop()
            self._open[node, is_cordon] += -1 if is_end else 1
            if not is_cordon:
                self._changed_at[node] = datetime.fromtimestamp(max(at, 0), UTC)
            self._cluster.cache.put_node(self._as_it_is(node))
            if not (is_end or is_cordon):
                self._cluster.fail_jobs_on(node)

    def _as_it_is(self, node: str) -> NodeRecord:
        record, since = msgspec.to_builtins(self._site.nodes[node]), self._changed_at.get(node)
        ready = {"type": "Ready", "status": str(not self._open[node, False])}
        record["spec"]["unschedulable"] = bool(self._open[node, True])
        record["status"]["conditions"] = [ready | {"lastTransitionTime": since}]
        return msgspec.convert(record, NodeRecord)
