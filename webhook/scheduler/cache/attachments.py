"""How many more volumes each CSI driver can attach to each node.

A node is counted only once a gang asks, and again only after its pods or its limits have changed.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from webhook.capacity.arrays import Counts
from webhook.capacity.table import NodeTable
from webhook.scheduler.cache.storage import Attachment

_Claim = tuple[str, str]  # its namespace and name
_UNLIMITED = 2**31


class Attachments:
    def __init__(self, of_claim: Callable[[_Claim], Attachment | None]) -> None:
        """`of_claim` gives None until the watches have shown both a claim and its volume."""
        self.limits: dict[str, dict[str, int]] = {}  # by driver and node
        self._of_claim = of_claim
        self._pods: dict[str, dict[str, Sequence[_Claim]]] = {}  # by node and uid
        self._node_of: dict[str, str] = {}  # by uid
        self._attached: dict[str, set[Attachment]] = {}  # by node
        self._nodes_with: dict[Attachment, set[str]] = {}
        self._outdated: set[str] = set()  # nodes whose pods have changed
        self._incomplete: set[str] = set()  # nodes with a claim whose volume was not known
        self._left: dict[str, Counts] = {}  # by driver, for one version of the table
        self._version = -1
        self._below: dict[tuple[str, int], tuple[str, ...]] = {}

    def put_limits(self, node: str, limits: Mapping[str, int]) -> None:
        for driver in {*self.limits, *limits}:
            by_node = self.limits.setdefault(driver, {})
            by_node.pop(node, None)
            if driver in limits:
                by_node[node] = limits[driver]
            elif not by_node:
                del self.limits[driver]
        self._left.clear()
        self._below.clear()

    def put_pod(self, uid: str, node: str, claims: Sequence[_Claim]) -> None:
        """Without claims, it is forgotten."""
        if (before := self._node_of.pop(uid, None)) is not None:
            del self._pods[before][uid]
            self._outdated.add(before)
            if not self._pods[before]:
                del self._pods[before]
                if before not in self._attached:  # so a cluster that never asks keeps nothing
                    self._incomplete.discard(before)
                    self._outdated.remove(before)
        if claims:
            self._node_of[uid] = node
            self._pods.setdefault(node, {})[uid] = claims
            self._outdated.add(node)

    def storage_changed(self) -> None:
        self._outdated |= self._incomplete

    def nodes_limited_below(self, driver: str, volumes: int) -> tuple[str, ...]:
        if (key := (driver, volumes)) not in self._below:
            limits = self.limits[driver].items()
            self._below[key] = tuple(sorted(node for node, most in limits if most < volumes))
        return self._below[key]

    def left(self, driver: str, table: NodeTable) -> Counts:
        """By slot, in an array that the caller may change."""
        if self._version != table.version:
            self._version, self._left = table.version, {}
        outdated, self._outdated = self._outdated, set()
        for node in outdated:
            self._recount(node)
        for each in self._left:
            self._fill(each, outdated & self.limits[each].keys(), table)
        if driver not in self._left:
            self._left[driver] = np.full(table.capacity, _UNLIMITED)
            self._fill(driver, self.limits[driver], table)
        return self._left[driver].copy()

    def nodes_with(self, attachment: Attachment) -> Collection[str]:
        """As of the last call of `left`."""
        return self._nodes_with.get(attachment, ())

    def detached(self, node: str, gone: Collection[str]) -> set[Attachment]:
        """Those that only these pods use there."""
        if not any(uid in gone for uid in self._pods.get(node, ())):
            return set()
        return self._attached[node] - self._used(node, gone)

    def _used(self, node: str, gone: Collection[str] = ()) -> set[Attachment | None]:
        staying = (claims for uid, claims in self._pods.get(node, {}).items() if uid not in gone)
        return {self._of_claim(claim) for claims in staying for claim in claims}

    def _recount(self, node: str) -> None:
        used, before = self._used(node), self._attached.pop(node, set())
        (self._incomplete.add if None in used else self._incomplete.discard)(node)
        if attached := set(filter(None, used)):
            self._attached[node] = attached
        for each in attached - before:
            self._nodes_with.setdefault(each, set()).add(node)
        for each in before - attached:
            self._nodes_with[each].remove(node)
            if not self._nodes_with[each]:
                del self._nodes_with[each]

    def _fill(self, driver: str, nodes: Iterable[str], table: NodeTable) -> None:
        left, limits = self._left[driver], self.limits[driver]
        for node in filter(table.slots.__contains__, nodes):
            used = [each for each in self._attached.get(node, ()) if each.driver == driver]
            left[table.slots[node]] = limits[node] - len(used)
