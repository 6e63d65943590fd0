"""The loop: read every source, plan the nodes' labels, write them, and say how it went."""

import asyncio
import logging
import random
from collections.abc import Callable, Collection, Mapping, Sequence

from webhook.cluster.api import Api, ApiError
from webhook.cluster.events import post_event
from webhook.controllers.topology import labelling
from webhook.controllers.topology.feeds import open_feed
from webhook.controllers.topology.labelling import LEVELS_HASH, OWNER, Labelling, Plan
from webhook.controllers.topology.source import Reason, Source, SourceState
from webhook.policy.topology import Topology
from webhook.topology.tree import NodeLabels

log = logging.getLogger(__name__)

_WRITES_AT_ONCE = 8
_FAILURES_A_ROUND = 16  # After as many, the API server is spared the rest until the next round.
_SHOWN = 3  # conflicts or warnings in one message


class TopologySources:
    """Runs on every replica, so that all know the states. Only the leader writes.

    `is_leader` must not be true before `nodes` and `keys_in_use` reflect the cluster. The label
    maps that `nodes` returns must not change afterwards.
    """

    def __init__(
        self,
        api: Api,
        *,
        namespace: str,
        topologies: Callable[[], Sequence[Topology]],
        nodes: Callable[[], NodeLabels],
        is_leader: Callable[[], bool],
        keys_in_use: Callable[[], Collection[str]],
        label_nodes: bool,
        interval_seconds: float = 2,
    ) -> None:
        self._api = api.lane()  # Relabelling a fleet must not delay the release of gangs.
        self._namespace = namespace
        self._topologies = topologies
        self._nodes = nodes
        self._is_leader = is_leader
        self._keys_in_use = keys_in_use
        self._label_nodes = label_nodes
        self._interval_seconds = interval_seconds
        self._sources: dict[str, Source] = {}
        self._plan = Plan()
        self._planned_for: tuple[list[Labelling], NodeLabels, frozenset[str]] | None = None
        self._states: dict[str, SourceState] = {}
        self._logged: dict[str, object] = {}
        self._posted: dict[str, object] = {}
        self._write_failures: dict[str, str] = {}

    def states(self) -> Mapping[str, SourceState]:
        """By name, each Topology that has a source or claims nodes, once it has been looked at."""
        return self._states

    def held_keys(self) -> frozenset[str]:
        """The level keys of each Topology that has nodes still labelled for other levels.

        A change of levels shows here at once, without waiting for a round.
        """
        held: set[str] = set()
        for topology in self._topologies() if self._label_nodes and self._plan.hashes else ():
            if topology.spec.source():
                hierarchy = topology.hierarchy()
                stamp = labelling.stamp(hierarchy)
                if self._plan.hashes.get(stamp[OWNER], set()) - {stamp[LEVELS_HASH]}:
                    held.update(level.key for level in hierarchy.levels)
        return frozenset(held)

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._reconcile()
                except Exception:
                    log.exception("can't reconcile the topology sources, and will try again")
                await asyncio.sleep(self._interval_seconds)
        finally:
            await asyncio.gather(*(source.feed.close() for source in self._sources.values()))
            self._sources.clear()

    async def _reconcile(self) -> None:
        topologies = [t for t in self._topologies() if t.spec.source() or t.spec.use == "claimed"]
        await self._follow(topologies)
        nodes = dict(self._nodes()) if topologies or self._label_nodes else {}
        for source in self._sources.values():
            await source.refresh(nodes)
        claims = [
            self._sources[t.name].claim() if t.spec.source() else Labelling(t.hierarchy())
            for t in topologies
        ]
        inputs = claims, nodes, frozenset(self._keys_in_use() if self._label_nodes else ())
        if inputs != self._planned_for:
            self._plan = await asyncio.to_thread(labelling.plan, *inputs)
            self._planned_for = inputs
        if self._label_nodes:
            await self._write(nodes)
        self._states = {t.name: state for t in topologies if (state := self._state(t.name, nodes))}
        await self._tell(topologies)

    async def _follow(self, topologies: Sequence[Topology]) -> None:
        for name, source in list(self._sources.items()):
            if source.topology not in topologies:
                await self._sources.pop(name).feed.close()
        for topology in topologies:
            if (found := topology.spec.source()) and topology.name not in self._sources:
                feed = open_feed(self._api, self._namespace, found[1])
                self._sources[topology.name] = Source(topology, feed)

    async def _write(self, nodes: NodeLabels) -> None:
        # Shuffled, so that nodes that always fail can't keep the others waiting.
        waiting = random.sample(list(self._plan.changes), len(self._plan.changes))
        failures: dict[str, str] = {}

        async def work() -> None:
            while waiting and len(failures) < _FAILURES_A_ROUND and self._is_leader():
                node = waiting.pop()
                patch = labelling.json_patch(nodes[node], self._plan.changes[node])
                try:
                    await self._api.patch(f"/api/v1/nodes/{node}", patch, "json")
                except ApiError as error:
                    if not _has_changed_since(error):
                        failures[node] = str(error)

        await asyncio.gather(*(work() for _ in range(_WRITES_AT_ONCE)))
        if failures and not self._write_failures:
            log.warning("can't label node %s, and will try again: %s", *min(failures.items()))
        # A node that this round didn't reach has failed for all that we know.
        unreached = set(waiting) if self._is_leader() else set()
        earlier = {node: why for node, why in self._write_failures.items() if node in unreached}
        self._write_failures = earlier | failures

    def _state(self, name: str, nodes: NodeLabels) -> SourceState | None:
        source = self._sources.get(name)
        if source and (failure := source.failure()):
            return failure
        snapshot = source.snapshot if source else None
        revision = snapshot.revision if snapshot else ""
        if conflicts := self._plan.conflicts.get(name):
            return SourceState(Reason.OWNERSHIP_CONFLICT, _some(sorted(conflicts)), revision)
        if not snapshot:
            return None if source else SourceState(Reason.READY, "read from the nodes' labels")

        members = self._plan.members.get(name, [])
        if failed := self._write_failures.keys() & members:
            message = f"can't label node {min(failed)!r}: {self._write_failures[min(failed)]}"
            return SourceState(Reason.WRITE_FAILURE, message, revision)
        agree = (snapshot.labels[node].items() <= nodes[node].items() for node in members)
        if not self._label_nodes and not all(agree):
            message = "its nodes lack their labels, and writing them needs `serve --label-nodes`"
            return SourceState(Reason.LABELLING_DISABLED, message, revision)
        summary = f"{len(members)} of its {len(snapshot.labels)} nodes are present and selected"
        return SourceState(Reason.READY, _some([summary, *snapshot.warnings]), revision)

    async def _tell(self, topologies: Sequence[Topology]) -> None:
        """Logs each change of reason, revision or cause, and as the leader posts an Event."""
        for told in self._logged, self._posted:
            for name in told.keys() - self._states.keys():
                del told[name]
        for topology in topologies:
            name, state = topology.name, self._states.get(topology.name)
            if not state:
                continue
            # The other messages name or count nodes, which come and go.
            is_steady = state.reason in (Reason.INVALID_HIERARCHY, Reason.INVALID_SNAPSHOT)
            news = state.reason, state.revision, state.message if is_steady else ""
            at = f" at revision {state.revision!r}" if state.revision else ""
            message = f"Topology {name!r}{at}: {state.message}"
            if self._logged.get(name) != news:
                self._logged[name] = news
                level = logging.INFO if state.ready else logging.WARNING
                log.log(level, "%s: %s", state.reason, message)
            if self._posted.get(name) != news and self._is_leader():
                # Not tried again: without the right to post, that would go on for ever.
                self._posted[name] = news
                source = self._sources.get(name)
                subject = (source and source.feed.reference()) or {
                    "apiVersion": topology.api_version,
                    "kind": topology.kind,
                    "namespace": self._namespace,
                    "name": name,
                }
                await post_event(
                    self._api,
                    subject,
                    reason=state.reason,
                    message=message,
                    warning=not state.ready,
                )


def _has_changed_since(error: ApiError) -> bool:
    """Whether the node has gone or a `test` failed, which is a 422 with no cause given."""
    is_failed_test = error.status == 422 and "rejected our request" in error.message
    return is_failed_test or error.status in (404, 409)


def _some(messages: Sequence[str]) -> str:
    more = len(messages) - _SHOWN
    return "; ".join([*messages[:_SHOWN], *([f"and {more} more"] if more > 0 else [])])
