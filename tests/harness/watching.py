"""Following one collection of a control plane, in a thread."""

import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPException
from typing import Self

import msgspec

from tests.harness.client import Client, Object, Objects, Refused


class Watch:
    """A context manager. It calls `saw` with ADDED, MODIFIED or DELETED, and the object.

    After a broken connection it lists again, so an object may be added twice.
    """

    def __init__(
        self,
        client: Client,
        path: str,
        saw: Callable[[str, Object], None] = lambda change, obj: None,
        **query: str,
    ) -> None:
        self.objects: dict[str, Object] = {}  # by uid
        self._client = client
        self._path = path
        self._saw = saw
        self._query = query
        self._stopped = threading.Event()
        self._connection = client.connect()

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        with suppress(OSError, AttributeError):
            self._connection.sock.shutdown(socket.SHUT_RDWR)

    def within(self, namespace: str) -> Objects:
        everywhere = list(self.objects.values())
        return [obj for obj in everywhere if obj["metadata"].get("namespace") == namespace]

    def _run(self) -> None:
        while not self._stopped.wait(0.05):
            self._connection = self._client.connect()
            with closing(self._connection), suppress(OSError, HTTPException, Refused, ValueError):
                self._follow(self._list())

    def _list(self) -> str:
        listing = self._client.request("GET", self._path, None, None, **self._query)
        uids = {obj["metadata"]["uid"] for obj in listing["items"]}
        for uid in self.objects.keys() - uids:
            self._note("DELETED", self.objects[uid])
        for obj in listing["items"]:
            self._note("ADDED", obj)
        return str(listing["metadata"]["resourceVersion"])

    def _follow(self, version: str) -> None:
        query: Object = {"watch": 1, "resourceVersion": version, **self._query}
        stream = self._client.send(self._connection, "GET", self._path, **query)
        for event in map(msgspec.json.decode, stream):
            if event.get("type", "ERROR") == "ERROR":
                return
            self._note(event["type"], event["object"])

    def _note(self, change: str, obj: Object) -> None:
        if change == "DELETED":
            self.objects.pop(obj["metadata"]["uid"], None)
        else:
            self.objects[obj["metadata"]["uid"]] = obj
        self._saw(change, obj)
