"""When the real scheduler binds each Job's pods, as a watch sees it."""

import socket
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.client import HTTPException
from typing import Any, NamedTuple, Self

import msgspec

from tests.harness import Client, Object, wait_for

_JOB_NAME = "batch.kubernetes.io/job-name"


class Binding(NamedTuple):
    at: float  # by time.monotonic
    pod: Object


class Bindings:
    """A context manager. Enter it before the namespace has any Job. The label `by` names one."""

    def __init__(self, cluster: Client, namespace: str, by: str = _JOB_NAME) -> None:
        self._label = by
        self._cluster = cluster
        self._path = f"/api/v1/namespaces/{namespace}/pods"
        self._by_job: defaultdict[str, dict[str, Binding]] = defaultdict(dict)
        self._connection = cluster.connect()
        self._stopping = False

    def __enter__(self) -> Self:
        version = self._cluster.request("GET", self._path)["metadata"]["resourceVersion"]
        self._thread = threading.Thread(target=self._follow, args=(version,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        with suppress(OSError, AttributeError):
            self._connection.sock.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._connection.close()

    def of(self, job: str) -> list[Binding]:
        """Earliest first."""
        if not self._thread.is_alive():
            raise RuntimeError("the watch of pods has ended")
        return list(self._by_job[job].values())

    def await_whole(self, job: str, pods: int, timeout: float = 60) -> float:
        """Returns when the last pod was bound."""
        wait_for(lambda: len(self.of(job)) >= pods, f"the pods of {job} to be bound", timeout)
        return self.of(job)[pods - 1].at

    def _follow(self, version: str) -> None:
        query: dict[str, Any] = {"watch": 1, "fieldSelector": "spec.nodeName!="}
        with suppress(OSError, HTTPException):
            while not self._stopping:
                stream = self._cluster.send(
                    self._connection, "GET", self._path, resourceVersion=version, **query
                )
                for line in stream:
                    if self._stopping:  # which may have cut the line short
                        return
                    pod = msgspec.json.decode(line)["object"]
                    metadata = pod["metadata"]
                    version = metadata["resourceVersion"]
                    bound = self._by_job[metadata["labels"][self._label]]
                    bound.setdefault(metadata["uid"], Binding(time.monotonic(), pod))
