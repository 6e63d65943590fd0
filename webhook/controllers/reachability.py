"""Whether the API server reaches the webhooks. No count of calls can tell: none may be due."""

import asyncio
import logging

from webhook.cluster import webhook_probes
from webhook.cluster.api import Api, ApiError

_EVERY_SECONDS = 60  # several times within the alert's five minutes

log = logging.getLogger(__name__)


class Reachability:
    def __init__(self, api: Api, namespace: str) -> None:
        self.reachable: bool | None = None  # None while it isn't known
        self._api = api
        self._namespace = namespace

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)  # first, since a new pod isn't in the Service yet
            await self._probe()

    async def _probe(self) -> None:
        try:
            cause = await webhook_probes.why_unreached(
                self._api, webhook_probes.OWN, self._namespace
            )
        except ApiError as error:
            self.reachable = None
            log.warning("could not probe the webhooks", extra={"error": str(error)})
            return
        self.reachable = cause is None
        if cause:
            log.warning("the API server doesn't reach the webhooks", extra={"error": cause})
