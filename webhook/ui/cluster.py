"""A cluster as the page's source. It only reads, and only with the user's own rights."""

import asyncio
import gc
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from webhook.capacity import probation
from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import add_object
from webhook.cluster.api import Api, ApiError, Object, connect
from webhook.cluster.evidence import read_evidence
from webhook.cluster.faults import contained
from webhook.cluster.installed import read_config_map, read_policies
from webhook.cluster.run_logs import read_run_logs
from webhook.cluster.share_usage import read_share_usage
from webhook.errors import InputError
from webhook.explain.model import Explanation
from webhook.explain.names import kind_called
from webhook.policy.loading import load_policies
from webhook.policy.policy_set import PolicySet
from webhook.runs.record import Run
from webhook.scheduler.shares.usage import ShareUsage
from webhook.scheduler.status import Gang
from webhook.ui.mirror import Mirror, OtherPod
from webhook.ui.source import explain_with_ranks
from webhook.views.gangs import GangPods
from webhook.views.reading import Moves, Reading
from webhook.views.series import Span
from webhook.views.shares import PAST_SECONDS, Shares
from webhook.workloads.objects import name_of

_SETTINGS_SECONDS = 30  # the policies, and the nodes on probation
_RUNS_REST = 50  # times as long as reading the runs took. They are read whole, and may be many.
_MOVES_REST = 10  # likewise
_ONLY_PACKAGED = (
    "Only the packaged policies were read. To see your own windows and levels, give --policies."
)


class ClusterSource:
    def __init__(self, api: Api, installed_in: str, given: PolicySet | None) -> None:
        self.name = api.server
        self.mirror = Mirror(api)
        self._api = api
        self._installed_in = installed_in
        self._given = given
        self._own, self._packaged = given, load_policies()
        self._failures: Object | None = None
        self._runs: list[Run] = []
        self._runs_due_at = -math.inf
        self._moves: Moves = {}
        self._moves_wanted = asyncio.Event()

    @property
    def now(self) -> float:
        return time.time()

    @property
    def lost(self) -> str:
        return self.mirror.lost

    async def read_settings(self) -> None:
        """Raises ApiError and InputError."""
        self._own = self._given or await read_policies(self._api, self._installed_in)
        if self._policies.probation_seconds:
            name = probation.CONFIG_MAP
            self._failures = await read_config_map(self._api, self._installed_in, name)

    async def follow_settings(self) -> None:
        while True:
            await asyncio.sleep(_SETTINGS_SECONDS)
            # The mirror tells of a lost cluster. The server too keeps the last sound policies.
            with suppress(ApiError, InputError):
                await self.read_settings()

    async def reading(self, *, with_moves: bool = False) -> Reading:
        if with_moves:
            self._moves_wanted.set()
        controls = list(self.mirror.controls.objects.values())
        reading = await self._reading(every_pod=False)
        return reading._replace(controls=controls, moves=self._moves)

    async def follow_moves(self) -> None:
        """The advice takes every pod and a search for each gang, so no page waits for it."""
        while self.mirror.namespace is None:
            await self._moves_wanted.wait()
            self._moves_wanted.clear()
            began = time.monotonic()
            moves: Moves = {}
            if any(gang.status.waiting_pods for gang in self.mirror.gangs.objects.values()):
                with contained("can't work out which moves would help", "", ""):
                    reading = await self._reading(every_pod=True)
                    moves = (await asyncio.to_thread(reading.with_moves)).moves
            self._moves = moves
            await asyncio.sleep(_MOVES_REST * (time.monotonic() - began))

    async def shares(self) -> Shares:
        notes: list[str] = []
        usage, now = await self._usage(notes), self.now
        try:
            if (began := time.monotonic()) > self._runs_due_at:
                self._runs = await self._read_runs(now)
                self._runs_due_at = began + _RUNS_REST * (time.monotonic() - began)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            notes.append(
                "No use over time is shown. That takes the RunLog CRD, and `list` on them."
            )
        if namespace := self.mirror.namespace:
            usage = [each for each in usage if namespace in each.namespaces]
            notes.append(f"The charts count only the namespace {namespace!r}.")
        held = defaultdict[str, list[Span]](list)
        for run in self._runs:
            for accelerators, start, end in run.spans(now - PAST_SECONDS, now):
                held[run.share].append((start, end, accelerators))
        return Shares(now, usage, held, notes)

    async def explanation(self, namespace: str, kind: str, name: str) -> Explanation:
        policies, is_mirrored = self._policies, self.mirror.namespace is None
        named = kind_called(kind, policies.kinds)
        evidence = await read_evidence(
            self._api, named, name, namespace, policies, with_fleet=not is_mirrored
        )
        if is_mirrored:
            reading = await self._reading(every_pod=True)
            evidence.fleet, evidence.gang_pods = reading.fleet, reading.gang_pods
        return await asyncio.to_thread(explain_with_ranks, evidence, policies)

    @property
    def _policies(self) -> PolicySet:
        return self._own or self._packaged

    async def _reading(self, *, every_pod: bool) -> Reading:
        mirror = self.mirror
        others, gangs = mirror.other_pods() if every_pod else [], mirror.gangs.objects.values()
        return await asyncio.to_thread(self._read, mirror.objects(), others, list(gangs))

    def _read(
        self, objects: Iterable[Object], others: list[OtherPod], gangs: list[Gang]
    ) -> Reading:
        """A fleet of its own each time, since `explain` takes pods out of it."""
        fleet, gang_pods = Fleet.under(self._policies), GangPods(self._policies.kinds)
        notes, has_nodes = list(self.mirror.notes), self.mirror.namespace is None
        for obj in (*objects, *filter(None, [self._failures])):
            try:
                add_object(fleet, obj, gang_pods.see)
            except ValueError as error:
                notes.append(f"{obj['kind']} {name_of(obj)!r} is left out: {error}")
        for pod in others:
            fleet.pods.put_bound(pod.uid, pod.node, pod.traits, pod.lifetime)
            fleet.pod_names[pod.uid] = pod.name
        notes += [_ONLY_PACKAGED] * (has_nodes and not self._own)
        own = bool(self._own)
        return Reading(fleet, gang_pods, gangs, self.name, self.now, own, notes, has_nodes)

    async def _usage(self, notes: list[str]) -> list[ShareUsage]:
        try:
            usage = await read_share_usage(self._api)
        except ApiError as error:
            if error.status != 403:
                raise
            notes.append("You may not list ShareUsages. The role `closeranks-shares` allows it.")
            return []
        if not usage:
            missing = "The ShareUsage CRD is not installed."
            notes.append(missing if usage is None else "No Share is defined.")
        return usage or []

    async def _read_runs(self, now: float) -> list[Run]:
        runs: dict[tuple[str, str], Run] = {}
        async for log in read_run_logs(self._api, self.mirror.namespace):
            try:
                runs |= {(log.namespace, run.id): run for run in log.runs()}
            except ValueError as error:
                name = f"{log.namespace}/{log.name}"
                raise InputError(f"the RunLog {name} can't be read: {error}") from None
        return [run for run in runs.values() if (run.end or now) > now - PAST_SECONDS]


@asynccontextmanager
async def following(
    kubeconfig: Path | None, namespace: str | None, installed_in: str, policies: PolicySet | None
) -> AsyncIterator[ClusterSource]:
    """Once all has been listed. Raises InputError."""
    async with connect(kubeconfig) as api:
        source = ClusterSource(api, installed_in, policies)
        try:
            await source.mirror.choose(namespace)
            await source.read_settings()
        except ApiError as error:
            raise InputError(f"the cluster can't be read: {error}") from None
        tasks = asyncio.gather(source.mirror.run(), source.follow_settings(), source.follow_moves())
        try:
            await source.mirror.filled()
            gc.freeze()  # or else each collection would walk every pod
            yield source
        finally:
            tasks.cancel()
            await asyncio.gather(tasks, return_exceptions=True)
