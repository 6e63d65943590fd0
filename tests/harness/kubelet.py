"""Plays the kubelet of every node, and the pod garbage collector. No container runs."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from http.client import HTTPException
from queue import SimpleQueue
from typing import Self

from tests.builders import GPU
from tests.harness.client import Client, Object, Refused
from tests.harness.watching import Watch

_FINISHED = ("Succeeded", "Failed")
_KILLED = 137
_TERMINATION_SECONDS = 1.0


class Kubelet:
    """Bound pods become Running and Ready, terminating pods go, and so do a deleted node's.

    A running pod takes `termination_seconds` to end, or its grace period if that is shorter.
    It is then marked as Failed, and only then removed.
    A node whose name is in `rejecting` looks well, but fails each new pod, as when its device
    plugin can't allocate.
    Nothing happens to the pods of a node whose `Ready` is `Unknown`: its kubelet is dead.
    """

    def __init__(self, client: Client) -> None:
        self.termination_seconds = _TERMINATION_SECONDS
        self.rejecting: set[str] = set()
        self._client = client
        self._ends_at: dict[str, float] = {}
        # A kubelet hears only of bound pods.
        self._pods = Watch(client, "/api/v1/pods", self._saw_pod, fieldSelector="spec.nodeName!=")
        self._deleted_nodes: set[str] = set()
        self._dead_nodes: set[str] = set()
        self._due: SimpleQueue[str] = SimpleQueue()
        self._acting = threading.Lock()
        self._paused = False
        self._stopped = threading.Event()
        self._watches = ExitStack()

    def __enter__(self) -> Self:
        self._watches.enter_context(self._pods)
        self._watches.enter_context(Watch(self._client, "/api/v1/nodes", self._saw_node))
        threading.Thread(target=self._work, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._due.put("")
        self._watches.close()

    def pause(self) -> None:
        """From now on bound pods stay Pending, and terminating pods stay."""
        with self._acting:
            self._paused = True

    def resume(self) -> None:
        self._paused = False
        self._review_all()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def reset(self) -> None:
        self.termination_seconds = _TERMINATION_SECONDS
        self.rejecting.clear()
        self._deleted_nodes.clear()
        self.resume()

    def finish(
        self, pods: Iterable[Object], phase: str = "Succeeded", exit_code: int | None = None
    ) -> None:
        """Ends the pods' containers. `phase` is "Succeeded" or "Failed"."""
        code = int(phase == "Failed") if exit_code is None else exit_code
        for pod in pods:
            self._set_status(pod, _ended(pod, phase, code), only_if="uid")

    def die(self, node: str) -> None:
        """And the node controller's part: it marks the node, and taints it."""
        unknown = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
        taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
        self._dead_nodes.add(node)
        self._client.patch("Node", unknown, node, subresource="status")
        self._client.patch("Node", {"spec": {"taints": [taint]}}, node)

    def revive(self, node: str) -> None:
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        self._client.patch("Node", ready, node, subresource="status")
        self._client.patch("Node", {"spec": {"taints": None}}, node)

    def report_accelerators(self, node: str, count: int) -> None:
        """With 0, as while its device plugin restarts. The pods that it has run on."""
        room = {"allocatable": {GPU: str(count)}}
        self._client.patch("Node", {"status": room}, node, subresource="status")

    def evict_from_dead_node(self, pod: Object) -> None:
        """As the taint manager does. With no kubelet to end it, the pod stays Terminating."""
        disrupted = {**_condition("DisruptionTarget", True), "reason": "DeletionByTaintManager"}
        self._set_status(pod, {"conditions": [disrupted]}, only_if="uid")
        self._client.delete(pod)

    def _saw_pod(self, change: str, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        if change == "DELETED":
            self._ends_at.pop(uid, None)
        else:
            self._due.put(uid)

    def _saw_node(self, change: str, node: Object) -> None:
        name, conditions = node["metadata"]["name"], node["status"].get("conditions", ())
        was_dead = name in self._dead_nodes
        is_dead = any((c["type"], c["status"]) == ("Ready", "Unknown") for c in conditions)
        is_deleted = change == "DELETED"
        (self._deleted_nodes.add if is_deleted else self._deleted_nodes.discard)(name)
        (self._dead_nodes.add if is_dead and not is_deleted else self._dead_nodes.discard)(name)
        if is_deleted or was_dead:
            self._review_all(name)

    def _review_all(self, node: str | None = None) -> None:
        for uid, pod in list(self._pods.objects.items()):
            if node in (None, pod["spec"]["nodeName"]):
                self._due.put(uid)

    def _work(self) -> None:
        while uid := self._due.get():
            with self._acting:
                if self._paused or not (pod := self._pods.objects.get(uid)):
                    continue
                try:
                    self._advance(pod)
                except (OSError, HTTPException, Refused) as error:
                    # After a 404 or a conflict, the newer state is already on its way to us.
                    settled = isinstance(error, Refused) and error.status in (404, 409, 422)
                    if not settled and not self._stopped.wait(0.05):
                        self._due.put(uid)

    def _advance(self, pod: Object) -> None:
        node, phase = pod["spec"]["nodeName"], pod["status"]["phase"]
        if node in self._dead_nodes:
            return
        orphaned = node in self._deleted_nodes and not self._client.find("Node", node)
        if orphaned or "deletionTimestamp" in pod["metadata"]:
            if phase == "Running" and not orphaned and self._is_ending(pod):
                return
            if phase not in _FINISHED:
                status = _node_gone() if orphaned else _ended(pod, "Failed", _KILLED)
                self._set_status(pod, status, only_if="resourceVersion")
            elif pod["metadata"].get("deletionGracePeriodSeconds") != 0:
                now = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
                self._client.request("DELETE", _path(pod), now)
        elif phase == "Pending":
            status = _rejected() if node in self.rejecting else _running(pod)
            self._set_status(pod, status, only_if="resourceVersion")

    def _is_ending(self, pod: Object) -> bool:
        """Whether its containers still run. They get their signal when this is first asked."""
        uid = pod["metadata"]["uid"]
        if uid not in self._ends_at:
            seconds = min(self.termination_seconds, pod["metadata"]["deletionGracePeriodSeconds"])
            self._ends_at[uid] = time.monotonic() + seconds
            timer = threading.Timer(seconds, self._due.put, [uid])
            timer.daemon = True
            timer.start()
        return time.monotonic() < self._ends_at.get(uid, 0)

    def _set_status(self, pod: Object, status: Object, *, only_if: str) -> None:
        changes = {"metadata": {only_if: pod["metadata"][only_if]}, "status": status}
        media = {"Content-Type": "application/strategic-merge-patch+json"}
        self._client.request("PATCH", f"{_path(pod)}/status", changes, media)


def _path(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _running(pod: Object) -> Object:
    status = _status(pod, "Running", {"running": {"startedAt": _now()}})
    return {**status, "startTime": _now()}


def _ended(pod: Object, phase: str, exit_code: int) -> Object:
    return _status(pod, phase, {"terminated": {"exitCode": exit_code, "finishedAt": _now()}})


def _status(pod: Object, phase: str, state: Object) -> Object:
    ready = phase == "Running"
    return {
        "phase": phase,
        "conditions": [_condition(name, ready) for name in ("ContainersReady", "Ready")],
        "containerStatuses": [
            {"name": c["name"], "image": c["image"], "ready": ready, "state": state}
            for c in pod["spec"]["containers"]
        ],
    }


def _rejected() -> Object:
    return {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": "Pod was rejected: Allocate failed due to no healthy devices present",
        "startTime": _now(),
    }


def _node_gone() -> Object:
    disrupted = {**_condition("DisruptionTarget", True), "reason": "DeletionByPodGC"}
    return {"phase": "Failed", "conditions": [disrupted]}


def _condition(name: str, holds: bool) -> Object:
    return {"type": name, "status": str(holds), "lastTransitionTime": _now()}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
