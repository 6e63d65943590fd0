"""Editing an object without touching the original."""

from itertools import pairwise
from typing import Any

from webhook.workloads.objects import Json, Path, dig


class Draft:
    """Copies only the containers on the way to a change, so that a diff can skip all others."""

    def __init__(self, original: Json) -> None:
        self.object = original
        self._copies: dict[int, Any] = {}  # by id; holding them keeps the ids unique

    def get(self, path: Path) -> Any:
        return dig(self.object, *path)

    def put(self, path: Path, value: Any) -> Any:
        """Returns what was there, and creates missing maps on the way.

        A path through a missing list entry is left alone.
        """
        parent = dig(self.object, *path[:-1])
        was = parent.get(path[-1]) if type(parent) is dict else dig(parent, path[-1])
        if was != value and (int not in map(type, path) or self._reachable(path)):
            is_open = type(parent) is dict and id(parent) in self._copies
            (parent if is_open else self._open(path))[path[-1]] = value
        return was

    def remove(self, path: Path) -> None:
        """Also removes the maps and lists that this leaves empty."""
        if self.get(path) is None:
            return
        parent = self._open(path)
        del parent[path[-1]]
        if not parent and len(path) > 1:
            self.remove(path[:-1])

    def _reachable(self, path: Path) -> bool:
        return all(
            isinstance(entries := self.get(path[:depth]), list) and 0 <= step < len(entries)
            for depth, step in enumerate(path)
            if isinstance(step, int)
        )

    def _open(self, path: Path) -> Any:
        """Our own copy of the container that holds the last step of `path`."""
        copies = self._copies
        parent: Any = self.object
        if id(parent) not in copies:
            parent = self.object = parent.copy()
            copies[id(parent)] = parent
        for step, following in pairwise(path):
            child = parent[step] if type(step) is int else parent.get(step)
            expected = list if type(following) is int else dict
            if id(child) not in copies or type(child) is not expected:
                child = parent[step] = child.copy() if isinstance(child, expected) else expected()
                copies[id(child)] = child
            parent = child
        return parent
