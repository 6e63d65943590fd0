"""The parts of `serve`, wired together, from start-up to SIGTERM."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from webhook.admission.context import Context
from webhook.admission.decide import decide, review
from webhook.admission.owners import has_a_false_label
from webhook.admission.picks import RecentPicks
from webhook.admission.request import Decision, Request
from webhook.admission.single_pods import mutate_pod
from webhook.admission.submitters import with_submitter
from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import load_snapshot
from webhook.capacity.summary import (
    by_level,
    nodes_by_state,
    pods_in_windows,
    scattered_controllers,
)
from webhook.cluster.api import Api, connect
from webhook.controllers.certificates import SelfIssuedCertificates
from webhook.controllers.informers import Features
from webhook.controllers.policies import PolicyFolder
from webhook.controllers.provisioning.objects import PlaceholderSettings
from webhook.controllers.reachability import Reachability
from webhook.controllers.replica import Replica
from webhook.policy.policy_set import PolicySet
from webhook.scheduler.config import Options, QueueOrder
from webhook.server.admit import Handlers
from webhook.server.garbage import freeze_survivors
from webhook.server.logs import log_loop_error
from webhook.server.metrics import Metrics, ProcessState
from webhook.server.server import Server
from webhook.tls.serving import ServerCertificate

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Settings:
    listen: tuple[str, int]
    cert_dir: Path | None
    kubeconfig: Path | None
    namespace: str
    policies: Path | None
    nodes: Path | None
    cert_secret: str | None
    service: str
    webhook_configuration: str
    client_ca_file: Path | None
    probe_webhooks: bool
    label_nodes: bool
    resource_claims: bool
    capacity_blocks: bool
    placeholder_image: str
    placeholder_priority_class: str
    reserve_after: float
    queue_order: QueueOrder
    drain_seconds: float


class Service:
    """Whatever a person can get wrong raises InputError before anything is served."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = PolicyFolder(settings.policies)
        policies = self._folder.policies
        self._fleet = (
            load_snapshot(settings.nodes, policies) if settings.nodes else Fleet.under(policies)
        )
        self._context = Context(self._folder.policies, self._fleet, picks=RecentPicks())
        self._certificate = ServerCertificate(settings.client_ca_file)
        if settings.cert_dir:
            self._certificate.load_folder(settings.cert_dir)
        self._metrics = Metrics(self._status)
        self._replica: Replica | None = None
        self._reachability: Reachability | None = None
        self._issuer: SelfIssuedCertificates | None = None

    async def run(self) -> None:
        settings, context = self._settings, self._context
        gc.disable()  # until the first lists are in: nearly all that they make is kept
        asyncio.get_running_loop().set_exception_handler(log_loop_error)
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        server = Server(
            Handlers(self._mutate, self._mutate_pod, lambda r: review(r, context)),
            self._metrics,
            not_ready=self._not_ready,
            require_client_certificate=bool(settings.client_ca_file),
        )
        async with AsyncExitStack() as stack:
            if not settings.nodes:
                self._join(await stack.enter_async_context(connect(settings.kubeconfig)))
            port = await server.start(*settings.listen, self._certificate.context)
            log.info("listening", extra={"host": settings.listen[0], "port": port})
            log.info("policies in force", extra={"revision": context.policies.revision})
            # A task that dies takes the process with it, which a restart then mends.
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(chore) for chore in self._chores()]
                await stop.wait()
                handing_over = [self._replica.hand_over()] if self._replica else []
                await asyncio.gather(server.drain(settings.drain_seconds), *handing_over)
                for task in tasks:
                    task.cancel()
        log.info("stopped")

    def _join(self, api: Api) -> None:
        settings = self._settings
        self._replica = Replica(
            api,
            self._context,
            self._fleet,
            namespace=settings.namespace,
            webhook_configuration=settings.webhook_configuration,
            label_nodes=settings.label_nodes,
            features=Features(settings.resource_claims, settings.capacity_blocks),
            placeholders=PlaceholderSettings(
                settings.placeholder_image, settings.placeholder_priority_class
            ),
            options=Options(settings.reserve_after, settings.queue_order),
            on_start=self._metrics.gang_placed,
        )
        if settings.probe_webhooks:
            self._reachability = Reachability(api, settings.namespace)
        if settings.cert_secret:
            self._issuer = SelfIssuedCertificates(
                api,
                self._certificate,
                namespace=settings.namespace,
                secret=settings.cert_secret,
                service=settings.service,
                webhook_configuration=settings.webhook_configuration,
            )

    def _chores(self) -> list[Coroutine[Any, Any, None]]:
        chores = [self._folder.follow(self._use_policies)]
        if self._settings.cert_dir:
            chores.append(self._certificate.watch_folder(self._settings.cert_dir))
        if self._reachability:
            chores.append(self._reachability.run())
        if self._issuer:
            chores.append(self._issuer.run())
        if self._replica:
            chores.append(self._replica.run(self._synced))
        else:
            self._synced()
        return chores

    def _synced(self) -> None:
        freeze_survivors()
        log.info("synced", extra={"nodes": int(self._fleet.table.present.sum())})

    def _use_policies(self, policies: PolicySet) -> None:
        self._context.policies = policies
        self._fleet.follow(policies)

    def _mutate(self, request: Request) -> Decision:
        return with_submitter(decide(request, self._context), request, self._context)

    def _mutate_pod(self, request: Request) -> Decision:
        if not has_a_false_label(request.object):
            return self._mutate_decided_pod(request)
        if (first := self._mutate(request)).denials:
            return first
        second = self._mutate_decided_pod(replace(request, object=first.object))
        return Decision(second.object, first.findings + second.findings, first.audit)

    def _mutate_decided_pod(self, request: Request) -> Decision:
        if self._replica is None:
            return Decision(request.object)  # nobody would release it
        decision = mutate_pod(request, self._context, has_leader=self._replica.has_leader)
        return with_submitter(decision, request, self._context)

    def _not_ready(self) -> str | None:
        if self._issuer and not self._issuer.ready:
            return "waiting for a certificate"
        return self._replica.not_ready() if self._replica else None

    def _status(self) -> ProcessState:
        now = time.time()
        levels = by_level(self._fleet, now)
        status = ProcessState(
            index_stale=self._fleet.stale,
            webhooks_reachable=self._reachability.reachable if self._reachability else None,
            free_accelerators={name: level.free for name, level in levels.items()},
            largest_free_domain_accelerators={
                name: level.largest for name, level in levels.items()
            },
            fragmentation_ratio={name: level.fragmentation for name, level in levels.items()},
            scattered_workloads=scattered_controllers(self._fleet),
            nodes=nodes_by_state(self._fleet, now),
            pods_in_windows=pods_in_windows(self._fleet, now),
            policy_revision=self._context.policies.revision,
            policy_load_ok=self._folder.ok,
            policy_reload_failures=self._folder.failures,
            certificate_expiry_timestamp_seconds=self._certificate.expires_at,
        )
        if replica := self._replica:
            waiting = replica.scheduling.waiting_since()
            status.index_age_seconds = replica.index_age_seconds
            status.leader = replica.election.is_leader
            status.gangs_waiting = len(waiting)
            status.gang_oldest_wait_seconds = now - min(waiting, default=now)
            status.shares = replica.scheduling.shares() or ()
            states = replica.sources.states().items()
            status.topology_sources = {name: (s.ready, s.reason) for name, s in states}
        return status
