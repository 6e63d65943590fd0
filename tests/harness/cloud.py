"""Plays a cloud, which brings new nodes into service, and an autoscaler, which orders them."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count, cycle
from typing import Self

from tests.builders import GPU, LAYER_1, LAYER_2, LAYER_3, node
from tests.harness.client import Client, Object, Refused

_READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
_LABEL_SECONDS = 1.0


class _Loop:
    """A context manager that calls `step` again and again."""

    def __enter__(self) -> Self:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def step(self) -> None:
        raise NotImplementedError

    def _run(self) -> None:
        while not self._stopped.wait(0.1):
            with suppress(Refused):
                self.step()


class Cloud(_Loop):
    """Each new node becomes Ready, and a second later is told which of `leaves` it is under."""

    def __init__(self, client: Client, leaves: Iterable[str] = ("new",)) -> None:
        self._client = client
        self._leaves = cycle(leaves)
        self._seen_at: dict[str, float] = {}

    def step(self) -> None:
        for each in self._client.list("Node"):
            name = each["metadata"]["name"]
            if LAYER_3 in each["metadata"]["labels"]:
                continue
            if name not in self._seen_at:
                self._client.patch("Node", _READY, name, subresource="status")
                self._seen_at[name] = time.monotonic()
            elif time.monotonic() > self._seen_at[name] + _LABEL_SECONDS:
                labels = {LAYER_1: "core", LAYER_2: "spine-1", LAYER_3: next(self._leaves)}
                self._client.patch("Node", {"metadata": {"labels": labels}}, name)


class Autoscaler(_Loop):
    """Orders a node of eight GPUs for pods that kube-scheduler has refused for half a second, and
    all that a ProvisioningRequest needs. Like the real ones, it doesn't see gated pods."""

    def __init__(
        self, client: Client, most: int = 100, make: Callable[[str], list[Object]] | None = None
    ) -> None:
        self.bought = 0
        self.most = most
        self._client = client
        self._make = make or (lambda name: [node(name)])
        self._names = (f"bought-{number}" for number in count())
        self._refused_at: dict[str, float] = {}

    def step(self) -> None:
        now = time.monotonic()
        refused = filter(_is_refused, self._client.list("Pod", fieldSelector="spec.nodeName="))
        uids = [pod["metadata"]["uid"] for pod in refused]
        self._refused_at = {uid: self._refused_at.get(uid, now) for uid in uids}
        if self._refused_at and now > min(self._refused_at.values()) + 0.5 and self._buy(1):
            self._await_a_binding(set(uids))
        with suppress(LookupError):  # it is not installed
            for request in self._client.list("ProvisioningRequest"):
                if not request.get("status"):
                    self._answer(request)

    def _await_a_binding(self, uids: set[str]) -> None:
        """kube-scheduler may be backing off, and the node is for those pods."""
        while not self._stopped.wait(0.1):
            unbound = self._client.list("Pod", fieldSelector="spec.nodeName=")
            if not uids <= {pod["metadata"]["uid"] for pod in unbound}:
                break
        self._refused_at = {}
        self._stopped.wait(0.5)

    def _answer(self, request: Object) -> None:
        metadata, gpus = request["metadata"], 0
        for pod_set in request["spec"]["podSets"]:
            name = pod_set["podTemplateRef"]["name"]
            template = self._client.get("PodTemplate", name, metadata["namespace"])["template"]
            gpus += pod_set["count"] * int(
                template["spec"]["containers"][0]["resources"]["limits"][GPU]
            )
        outcome = "Provisioned" if self._buy(math.ceil(gpus / 8)) else "Failed"
        condition = {"type": outcome, "status": "True", "reason": outcome, "message": "no capacity"}
        patch = {"status": {"conditions": [condition]}}
        self._client.patch(
            "ProvisioningRequest",
            patch,
            metadata["name"],
            metadata["namespace"],
            subresource="status",
        )

    def _buy(self, nodes: int) -> bool:
        if self.bought + nodes > self.most:
            return False
        for _ in range(nodes):
            self.bought += 1
            for obj in self._make(next(self._names)):
                self._client.create(obj)
        return True


def _is_refused(pod: Object) -> bool:
    return any(
        each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ())
    )
