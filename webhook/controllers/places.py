"""Tells a gang's pod its place and its time limit, in annotations that the downward API can show.

The release patch names the domains of the pod's host. That host is only a preference, so the
annotation is put right if kube-scheduler binds the pod to another.
"""

import asyncio
import logging
import math
from typing import NamedTuple

from webhook import keys
from webhook.capacity.fleet import Fleet
from webhook.cluster.api import Api, ApiError, if_installed
from webhook.fit.search import domains_of
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotations, dig

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5


class _Pod(NamedTuple):
    namespace: str
    name: str
    node: str
    domains: str  # as its annotation has them


def place_notes(fleet: Fleet, host: str, time_limit: float) -> dict[str, str | None]:
    """None takes an annotation off."""
    return {
        keys.DOMAINS: "/".join(domains_of(fleet, host)) or None,
        keys.LIMIT_SECONDS: str(math.ceil(time_limit)) if time_limit else None,
    }


class BoundElsewhere:
    """The gangs' pods that are bound to a node that they were not sent to."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._pods: dict[str, _Pod] = {}  # by uid, until the leader has looked
        self._has_news = asyncio.Event()

    def see(self, pod: Json) -> None:
        metadata, notes, node = pod["metadata"], annotations(pod), dig(pod, "spec", "nodeName")
        if node and node != notes.get(keys.HOST):
            told = notes.get(keys.DOMAINS, "")
            self._pods[metadata["uid"]] = _Pod(metadata["namespace"], metadata["name"], node, told)
            self._has_news.set()

    def forget(self, uid: str) -> None:
        self._pods.pop(uid, None)

    async def put_right(self, api: Api) -> None:
        """For as long as this replica leads."""
        while True:
            self._has_news.clear()
            for uid in list(self._pods):
                if pod := self._pods.get(uid):
                    await self._tell(api, uid, pod)
                await asyncio.sleep(0)
            if self._pods and not self._has_news.is_set():
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                await self._has_news.wait()

    async def _tell(self, api: Api, uid: str, pod: _Pod) -> None:
        domains = place_notes(self._fleet, pod.node, 0)[keys.DOMAINS]
        try:
            if pod.domains != (domains or ""):
                patch = {"metadata": {"uid": uid, "annotations": {keys.DOMAINS: domains}}}
                with if_installed():
                    await api.patch(f"{POD.url(pod.namespace)}/{pod.name}", patch)
        except ApiError as error:
            fields = {"namespace": pod.namespace, "object": pod.name, "error": str(error)}
            log.warning("can't tell a pod its domains", extra=fields)
            if not 400 <= error.status < 500 or error.status == 429:
                return
        if self._pods.get(uid) is pod:
            del self._pods[uid]
