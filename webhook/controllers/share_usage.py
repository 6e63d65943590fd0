"""Keeps the ShareUsage object up to date, for `closeranks shares`."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from webhook.admission.attribution import shares_in
from webhook.admission.context import Context
from webhook.cluster.api import Api, ApiError
from webhook.cluster.share_usage import read_share_usage, write_share_usage
from webhook.scheduler.shares.usage import ShareUsage

log = logging.getLogger(__name__)

_EVERY_SECONDS = 1
_RETRY_SECONDS = 30


class ShareUsageWriter:
    def __init__(
        self, api: Api, context: Context, figures: Callable[[], list[ShareUsage] | None]
    ) -> None:
        """`figures` gives None unless this replica leads, and has counted."""
        self._api = api
        self._context = context
        self._figures = figures
        self._stored: list[ShareUsage] | None = None  # None until it has been read

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            if (figures := self._figures()) is None:
                self._stored = None
                continue
            try:
                await self._store(await self._with_namespaces(figures) if figures else [])
            except ApiError as error:
                if figures:
                    log.warning("the shares' figures can't be stored", extra={"error": str(error)})
                await asyncio.sleep(_RETRY_SECONDS)

    async def _store(self, shares: list[ShareUsage]) -> None:
        if self._stored is None and not shares:
            self._stored = await read_share_usage(self._api) or []
        if shares != self._stored:
            await write_share_usage(self._api, shares)
            self._stored = shares

    async def _with_namespaces(self, figures: list[ShareUsage]) -> list[ShareUsage]:
        context, by_share = self._context, defaultdict[str, list[str]](list)
        for number, namespace in enumerate(sorted(context.namespaces)):
            for share in shares_in(namespace, context) if context.is_enabled(namespace) else ():
                by_share[share.name].append(namespace)
            if number % 16 == 15:
                await asyncio.sleep(0)  # after an edit, each is matched against every share
        return [replace(each, namespaces=tuple(by_share[each.name])) for each in figures]
