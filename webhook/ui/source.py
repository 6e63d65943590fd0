"""What the live page is drawn from."""

from typing import Protocol

from webhook.explain.model import Explanation
from webhook.views.reading import Reading
from webhook.views.shares import Shares


class Source(Protocol):
    """Its methods raise InputError for what the reader asked wrongly or may not see."""

    @property
    def name(self) -> str: ...

    @property
    def now(self) -> float: ...

    @property
    def lost(self) -> str:
        """Empty while it is up to date, and else since when and why it is not."""

    async def reading(self) -> Reading: ...

    async def shares(self) -> Shares: ...

    async def explanation(self, namespace: str, kind: str, name: str) -> Explanation: ...
