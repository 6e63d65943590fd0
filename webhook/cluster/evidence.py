"""What `explain` reads of a cluster. It does without all that it may not read, and says so."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from webhook.admission.owners import was_placed_above
from webhook.backends.choice import named_backend
from webhook.cluster.api import Api, ApiError, if_installed
from webhook.cluster.gangs import gang_name, read_gangs
from webhook.cluster.snapshot import read_fleet, read_integrations
from webhook.errors import InputError
from webhook.explain.accounts import Evidence
from webhook.explain.backends import SOURCES, reasons
from webhook.explain.choices import gang_spec_of
from webhook.explain.pods import gang_label, own_pods, pod_selector
from webhook.policy.policy_set import PolicySet
from webhook.views.gangs import GangPods
from webhook.workloads.kinds import Kinds
from webhook.workloads.kinds.jobset import JOB_SET
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.objects import Json, dig, sequence
from webhook.workloads.workload import Kind, Workload

_MOST_OWNERS = 8  # owner references can form a cycle


async def read_evidence(
    api: Api,
    kind: Kind,
    name: str,
    namespace: str | None,
    policies: PolicySet,
    *,
    with_fleet: bool = True,
) -> Evidence:
    """Raises ApiError and InputError."""
    reader = _Reader(api, namespace or api.namespace, policies)
    evidence = await reader.read(kind, name)
    if with_fleet:
        await reader.add_fleet(evidence)
    return evidence


class _Reader:
    def __init__(self, api: Api, namespace: str, policies: PolicySet) -> None:
        self._api = api
        self._namespace = namespace
        self._scope = f"/api/v1/namespaces/{quote(namespace, safe='')}"
        self._policies = policies
        self._notes: list[str] = []

    async def read(self, kind: Kind, name: str) -> Evidence:
        asked = await self._find(kind, name)
        if asked is None:
            raise InputError(
                f"there is no {kind.kind} {name!r} in the namespace {self._namespace!r}"
            )
        workload = await self._decided_at(asked)
        if workload is not asked:
            self._notes.append(f"{kind.kind}/{name} is placed through this workload.")
        evidence = Evidence(workload, notes=self._notes)
        with self._doing_without("its namespace's labels"):
            evidence.namespace = await self._api.get(self._scope)
        with self._doing_without("its Events"):
            about = f"involvedObject.uid={workload.object['metadata']['uid']}"
            evidence.events = await self._list(f"{self._scope}/events", fieldSelector=about)
        if selector := pod_selector(workload):
            pods = await self._list(f"{self._scope}/pods", labelSelector=selector)
            evidence.pods = own_pods(workload, pods)
            if gang_spec_of(workload):
                await self._read_gangs(evidence, gang_label(workload))
        if named_backend(workload):
            await self._read_backends(evidence)
            evidence.integrations = await read_integrations(self._api)
        return evidence

    async def add_fleet(self, evidence: Evidence) -> None:
        with self._doing_without("the fleet's free room"):
            evidence.gang_pods = seen = GangPods(self._policies.kinds)
            evidence.fleet = await read_fleet(self._api, self._policies, on_pod=seen.see)
        if evidence.gangs and not evidence.fleet:
            evidence.neighbours = await self._list(f"{self._scope}/pods")

    async def _decided_at(self, workload: Workload) -> Workload:
        """The top owner, or for a TrainJob that was not placed itself, its JobSet."""
        kinds = self._policies.kinds
        for _ in range(_MOST_OWNERS):
            if not was_placed_above(workload, kinds):
                break
            if (owner := await self._owner(workload, kinds)) is None:
                break
            workload = owner
        if workload.kind is TRAIN_JOB and not gang_label(workload):
            return await self._find(JOB_SET, workload.name) or workload
        return workload

    async def _owner(self, workload: Workload, kinds: Kinds) -> Workload | None:
        for reference in sequence(workload.object, "metadata", "ownerReferences"):
            if reference.get("controller") and (kind := kinds.of(reference)):
                with self._doing_without(f"its owner, {kind.kind}/{reference['name']}"):
                    owner = await self._find(kind, reference["name"])
                    if owner and dig(owner.object, "metadata", "uid") == reference["uid"]:
                        return owner
        return None

    async def _find(self, kind: Kind, name: str) -> Workload | None:
        for served in kind.versions:
            path = f"{served.url(quote(self._namespace, safe=''))}/{quote(name, safe='')}"
            with if_installed():
                return kind.read(kind, await self._api.get(path))
        return None

    async def _read_backends(self, evidence: Evidence) -> None:
        for source in SOURCES:
            for version in source.versions:
                path = f"/apis/{source.group}/{version}/{self._scope.removeprefix('/api/v1/')}"
                with self._doing_without(f"{source.title}'s {source.plural}"), if_installed():
                    found = await self._list(f"{path}/{source.plural}")
                    evidence.reasons += reasons(source, found, evidence.workload, evidence.pods)
                    break

    async def _read_gangs(self, evidence: Evidence, label: str) -> None:
        with self._doing_without("its Gang"):
            if (gangs := await read_gangs(self._api, self._namespace, label)) is None:
                self._notes.append("The Gang CRD is not installed, so its Gang is left out.")
            else:
                evidence.gangs = {gang_name(gang.spec): gang for gang in gangs}

    async def _list(self, path: str, **selectors: str) -> list[Json]:
        return [obj async for obj in self._api.items(path, **selectors)]

    @contextmanager
    def _doing_without(self, what: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status != 403:
                raise
            self._notes.append(f"You may not read {what}, so that is left out.")
