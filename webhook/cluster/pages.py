"""One page of a list."""

from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")


class _ListMeta(msgspec.Struct, rename={"version": "resourceVersion", "next_page": "continue"}):
    version: str
    next_page: str = ""


class _List(msgspec.Struct, Generic[T]):
    metadata: _ListMeta
    items: list[T] | None


class Page:
    """Its items are of `item_type`. If one isn't, all are raw, so that only that one is lost."""

    def __init__(self, body: bytes, item_type: Any) -> None:
        self._body = body
        try:
            page: _List[Any] = msgspec.json.decode(body, type=_List[item_type])
        except msgspec.ValidationError:
            page = self._undecoded
        self.version, self.next_page = page.metadata.version, page.metadata.next_page
        self.items = page.items or []

    def raw(self, number: int) -> msgspec.Raw:
        """The first call takes a second pass over the page."""
        return (self._undecoded.items or [])[number]

    @cached_property
    def _undecoded(self) -> _List[msgspec.Raw]:
        return msgspec.json.decode(self._body, type=_List[msgspec.Raw])
