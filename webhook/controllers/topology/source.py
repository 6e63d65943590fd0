"""One Topology's source: its last good snapshot, and what is wrong with it now."""

import asyncio
import time
from dataclasses import dataclass
from enum import StrEnum

from webhook.controllers.topology.feeds import Feed
from webhook.controllers.topology.labelling import Labelling
from webhook.controllers.topology.snapshot import Content, Snapshot, read_snapshot
from webhook.errors import InputError
from webhook.policy.topology import Topology
from webhook.topology.tree import InvalidHierarchy, NodeLabels


class Reason(StrEnum):
    READY = "Ready"
    INVALID_HIERARCHY = "InvalidHierarchy"
    INVALID_SNAPSHOT = "InvalidSnapshot"
    OWNERSHIP_CONFLICT = "OwnershipConflict"
    READ_FAILURE = "ReadFailure"
    STALE = "Stale"
    LABELLING_DISABLED = "LabellingDisabled"
    WRITE_FAILURE = "WriteFailure"


@dataclass(frozen=True, slots=True)
class SourceState:
    reason: Reason
    message: str
    revision: str = ""  # of the last good snapshot

    @property
    def ready(self) -> bool:
        return self.reason is Reason.READY


class Source:
    """Serves one version of a Topology. A snapshot that fitted another may not fit this one."""

    def __init__(self, topology: Topology, feed: Feed) -> None:
        self.topology = topology
        self.feed = feed
        self.snapshot: Snapshot | None = None
        self._content: Content | None = None
        self._fault: tuple[Reason, str] | None = None
        self._good_at = time.monotonic()

    async def refresh(self, nodes: NodeLabels) -> None:
        try:
            content = await self.feed.read(nodes)
        except InputError as error:
            self._content, self._fault = None, (Reason.READ_FAILURE, str(error))
            return
        if content is not None and content != self._content:
            try:
                # In a thread, since reviews share the event loop and a fleet's file is long.
                self.snapshot = await asyncio.to_thread(
                    read_snapshot, self.topology, content, self.feed.name
                )
                self._fault = None
            except InvalidHierarchy as error:
                self._fault = Reason.INVALID_HIERARCHY, str(error)
            except InputError as error:
                self._fault = Reason.INVALID_SNAPSHOT, str(error)
            self._content = content
        if not self._fault:
            self._good_at = time.monotonic()

    def claim(self) -> Labelling:
        wanted = self.snapshot.labels if self.snapshot and not self._is_stale() else None
        return Labelling(self.topology.hierarchy(), True, wanted, failing=self._fault is not None)

    def failure(self) -> SourceState | None:
        if not self._fault:
            return None
        reason, message = self._fault
        revision = self.snapshot.revision if self.snapshot else ""
        if self._is_stale():
            message = f"no good snapshot within maxStaleness, so new nodes get no labels: {message}"
            return SourceState(Reason.STALE, message, revision)
        return SourceState(reason, message, revision)

    def _is_stale(self) -> bool:
        limit = self.topology.spec.max_staleness
        return bool(self._fault) and limit is not None and time.monotonic() - self._good_at > limit
