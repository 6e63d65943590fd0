"""Keeps in a ConfigMap where gangs have failed first, since their pods are soon deleted.

Every replica adds it to what it has seen itself, and the leader writes the sum back.
"""

import asyncio
import logging
from collections.abc import Callable

from webhook.capacity.probation import CONFIG_MAP, CONFIG_MAP_KEY, Probation
from webhook.cluster.api import Api, ApiError, Object
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore
from webhook.workloads.objects import dig

_PAUSE_SECONDS = 1.0
_PAUSE_AFTER_REFUSAL_SECONDS = 60.0

log = logging.getLogger(__name__)


class NodeFailures:
    def __init__(
        self, api: Api, namespace: str, probation: Probation, is_leader: Callable[[], bool]
    ) -> None:
        self._api = api
        self._path = f"/api/v1/namespaces/{namespace}/configmaps"
        self._probation = probation
        self._is_leader = is_leader
        self._store = DictStore(self._read)
        params = {"fieldSelector": f"metadata.name={CONFIG_MAP}"}
        self._reflector = Reflector(api, self._path, self._store, params=params)

    async def run(self) -> None:
        while not self._probation.seconds:  # noqa: ASYNC110 (until a policy turns it on)
            await asyncio.sleep(_PAUSE_SECONDS)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reflector.run(), name=CONFIG_MAP)
            compared = None
            while True:
                await asyncio.sleep(_PAUSE_SECONDS)
                stored = next(iter(self._store.objects.values()), None)
                state = self._probation.version, stored
                if self._is_leader() and self._reflector.synced and state != compared:
                    compared = state if await self._write(stored) else None

    def _read(self, config_map: Object) -> str:
        try:
            self._probation.restore(config_map)
        except ValueError as error:
            log.warning(
                "stored failures can't be read, and start anew", extra={"error": str(error)}
            )
        return str(dig(config_map, "data", CONFIG_MAP_KEY) or "[]")

    async def _write(self, stored: str | None) -> bool:
        if (text := self._probation.encode()) == (stored or "[]"):
            return True
        body = {"metadata": {"name": CONFIG_MAP}, "data": {CONFIG_MAP_KEY: text}}
        try:
            if stored is None:
                await self._api.create(self._path, body)
            else:
                await self._api.patch(f"{self._path}/{CONFIG_MAP}", body)
        except ApiError as error:
            log.warning("could not store where gangs have failed", extra={"error": str(error)})
            await asyncio.sleep(_PAUSE_AFTER_REFUSAL_SECONDS)
            return False
        return True
