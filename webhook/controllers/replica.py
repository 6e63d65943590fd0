"""Everything that one replica does with the cluster."""

import asyncio
import logging
import math
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from webhook.admission.context import Context
from webhook.capacity.fleet import Fleet
from webhook.cluster.api import Api, ApiError
from webhook.cluster.lease import Election
from webhook.controllers.gangs import GangObjects
from webhook.controllers.informers import Features, Informers
from webhook.controllers.node_failures import NodeFailures
from webhook.controllers.pod_groups import PodGroups
from webhook.controllers.provisioning.objects import PlaceholderSettings
from webhook.controllers.scheduling import Scheduling
from webhook.controllers.share_usage import ShareUsageWriter
from webhook.controllers.time_limits import TimeLimits
from webhook.controllers.topology import TopologySources
from webhook.controllers.volcano_minimums import VolcanoMinimums
from webhook.controllers.workloads import Known
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.config import Options
from webhook.scheduler.operations import Started

LEASE = "closeranks"
_LEADERLESS_SECONDS = 30  # well over a takeover
_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_ASK_AGAIN_SECONDS = 30

log = logging.getLogger(__name__)


class Replica:
    def __init__(
        self,
        api: Api,
        context: Context,
        fleet: Fleet,
        *,
        namespace: str,
        webhook_configuration: str,
        label_nodes: bool,
        features: Features,
        placeholders: PlaceholderSettings,
        options: Options,
        on_start: Callable[[float], None],
    ) -> None:
        self._api = api
        self._context = context
        self._on_start = on_start
        self._synced = False
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.election = Election(api, namespace, LEASE, identity)
        fenced = api.fenced(self.election.fence.send)  # for the writes that give or take room
        cache = Cache(fleet)
        cache.own_namespace = namespace
        context.has_pods = lambda gang: GangKey(*gang) in cache.gangs
        node_labels = lru_cache(maxsize=1)(lambda _version: fleet.node_labels())
        self.sources = TopologySources(
            api,
            namespace=namespace,
            topologies=lambda: context.policies.topologies,
            nodes=lambda: node_labels(fleet.table.version),
            is_leader=lambda: self.election.is_leader,
            keys_in_use=cache.keys_in_use,
            label_nodes=label_nodes,
        )
        self._pod_groups = PodGroups(api, lambda: self.election.is_leader)
        self._volcano_minimums = VolcanoMinimums(api, lambda: self.election.is_leader)
        self._time_limits = TimeLimits(api, context, fleet, lambda: self.election.is_leader)
        self._failures = NodeFailures(
            api, namespace, fleet.probation, lambda: self.election.is_leader
        )
        self.gangs = GangObjects(fenced, lambda: self.election.is_leader)
        kept_hosts = lru_cache(maxsize=1)(lambda _second: self._kept_hosts())
        context.kept_hosts = lambda: kept_hosts(int(time.monotonic()))
        context.new_hosts = self.gangs.new_hosts
        context.preemptor_priorities = self.gangs.unnominated.values()
        context.has_rival = cache.has_rival
        self.informers = Informers(
            api,
            context,
            cache,
            self._workload_changed,
            self.gangs.reflector,
            features,
            webhook_configuration,
        )
        options = replace(options, held_keys=self.sources.held_keys)
        self.scheduling = Scheduling(
            fenced, self.informers, self.gangs, self.election, options, placeholders, self._started
        )
        self._share_usage = ShareUsageWriter(api, context, self.scheduling.shares)

    @property
    def index_age_seconds(self) -> float | None:
        return age if math.isfinite(age := self.informers.age_seconds) else None

    @property
    def has_leader(self) -> bool:
        """If no replica can take the Lease, a gated pod would wait for ever."""
        if self.informers.behind and self.election.is_vacant:
            return False
        return self.election.leaderless_seconds < _LEADERLESS_SECONDS

    def not_ready(self) -> str | None:
        return None if self._synced else self.informers.not_synced() or "starting"

    async def run(self, on_synced: Callable[[], None]) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.informers.run(), name="informers")
            tasks.create_task(self._failures.run(), name="failures")
            tasks.create_task(self._learn_username(), name="username")
            while self.informers.not_synced():  # noqa: ASYNC110 (many lists, and no one event)
                await asyncio.sleep(0.02)
            self.informers.check_freshness()
            self._synced = True
            on_synced()
            tasks.create_task(self.election.run(self.informers), name="election")
            groups = self._pod_groups, self._volcano_minimums
            for part in (
                self.scheduling,
                self.sources,
                self._time_limits,
                *groups,
                self._share_usage,
                self.gangs,
            ):
                tasks.create_task(part.run(), name=type(part).__name__)

    async def hand_over(self) -> None:
        await self.scheduling.hand_over()

    async def _learn_username(self) -> None:
        """By which admission tells our writes from a tenant's. Every user may ask for it."""
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        while not self._context.username:
            try:
                answer = await self._api.create(_WHO_AM_I, review)
                self._context.username = answer["status"]["userInfo"]["username"]
            except ApiError as error:
                log.warning("could not learn closeranks' own username", extra={"error": str(error)})
                await asyncio.sleep(_ASK_AGAIN_SECONDS)

    def _workload_changed(self, old: Known | None, new: Known | None) -> None:
        self._pod_groups.change(old.pod_group if old else None, new.pod_group if new else None)
        self._volcano_minimums.change(
            *(each.volcano_minimum if each else None for each in (old, new))
        )

    def _kept_hosts(self) -> set[str]:
        """From the Gang objects, since only the leader has the ledger."""
        rooms = (room for gang in self.gangs.stored() for room in gang.status.reservations)
        new = {host.name for hosts in self.gangs.new_hosts.values() for host in hosts}
        return {host for room in rooms for host in room.hosts} | new

    def _started(self, started: Started) -> None:
        self._on_start(started.waited_seconds)
        if self._context.picks:
            self._context.picks.forget(started.gang[:2])
