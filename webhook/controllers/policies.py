"""Follows a policy folder. A set is taken whole or not at all, and the last good one stays."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from webhook.documents import read_bytes
from webhook.errors import InputError
from webhook.policy.files import policy_files
from webhook.policy.loading import load_policies
from webhook.policy.policy_set import PolicySet

log = logging.getLogger(__name__)

_EVERY_SECONDS = 0.5

_Contents = dict[Path, bytes] | str  # or why they can't be read


class PolicyFolder:
    """It compares contents, so it needn't care how they change: in place, by a rename, or by the
    kubelet's swap of the `..data` symlink. Raises InputError if the first set is bad."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._judged = self._read()
        self.policies = load_policies(folder)
        self.ok = True
        self.failures = 0

    async def follow(self, on_change: Callable[[PolicySet], None]) -> None:
        last_seen = self._judged
        while self._folder:
            await asyncio.sleep(_EVERY_SECONDS)
            contents = await asyncio.to_thread(self._read)
            # An editor empties a file before it fills it, and git changes one file at a time.
            if contents == last_seen and contents != self._judged:
                await self._reload(contents, on_change)
            last_seen = contents

    async def _reload(self, contents: _Contents, on_change: Callable[[PolicySet], None]) -> None:
        outcome: PolicySet | Exception
        try:
            outcome = await asyncio.to_thread(load_policies, self._folder)
        except Exception as error:
            outcome = error
        if contents != await asyncio.to_thread(self._read):
            return  # it may have read some of each
        self._judged, self.ok = contents, isinstance(outcome, PolicySet)
        if isinstance(outcome, Exception):
            self.failures += 1
            fields = {"error": str(outcome), "revision": self.policies.revision}
            log.error("refused a policy edit, and kept the last good set", extra=fields)
            return
        if dropped := sorted(self.policies.own - outcome.own):
            fields = {"dropped": ", ".join(dropped), "revision": outcome.revision}
            log.warning("a policy edit has dropped some policies", extra=fields)
        if outcome.revision != self.policies.revision:
            self.policies = outcome
            on_change(outcome)
        log.info("policies in force", extra={"revision": outcome.revision})

    def _read(self) -> _Contents:
        try:
            paths = policy_files(self._folder) if self._folder else []
            return {path: read_bytes(path) for path in paths}
        except InputError as error:
            return str(error)
