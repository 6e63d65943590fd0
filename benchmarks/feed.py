"""A stand-in for the API server, which on two cores can't hold 100,000 pods, let alone a million.

It lists and watches a `World` over TLS, keeps the Lease and RunLogs, and has one Job. All else is
empty.
"""

import asyncio
import json
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvloop
from aiohttp import web

from benchmarks.world import PODS_A_NODE, Event, World
from tests import builders
from tests.harness import Client, Process, free_port, wait_for

# Kubernetes sets its scalability targets for 20 pods replaced a second.
POD_CHURN_A_SECOND = 20
NODE_CHURN_SECONDS = 5
_HEARTBEAT_SECONDS = 300  # each kubelet's
_TICK_SECONDS = 0.01
_OBJECTS_A_WRITE = 16
_KEPT = ("leases", "runlogs")
_EXPIRED = b'{"type":"ERROR","object":{"code":410,"reason":"Expired","message":"too old"}}\n'


class Feed(Process):
    """Starts one on loopback, with the certificate in `folder`/certs."""

    def __init__(self, nodes: int, folder: Path) -> None:
        port, certs = free_port(), folder / "certs"
        command = [sys.executable, "-m", __name__, str(nodes), str(port), str(certs)]
        super().__init__(command, folder / f"feed-{port}.log")
        self.kubeconfig = folder / f"kubeconfig-{port}"
        self.kubeconfig.write_text(_kubeconfig(port, certs / "ca.crt"))
        self._client = Client(port, "none")
        self._client.tls.load_verify_locations(certs / "ca.crt")
        wait_for(self._answers, "the stand-in API server")

    def expire(self) -> None:
        """Ends the watches of nodes and pods with a 410, so that both are listed again."""
        self._client.request("POST", "/control", {"expired": ["nodes", "pods"]})

    def flood(self, pod_events: int) -> None:
        """Sends this much more churn, as fast as it is read."""
        self._client.request("POST", "/control", {"flood": pod_events})

    @property
    def busy(self) -> bool:
        """Whether a relist or a flood is under way."""
        return bool(self._client.request("POST", "/control", {})["busy"])

    def _answers(self) -> bool:
        self.check()
        with suppress(OSError):
            return not self.busy
        return False


def _kubeconfig(port: int, authority: Path) -> str:
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority)}
    return json.dumps(
        {
            "clusters": [{"name": "feed", "cluster": cluster}],
            "users": [{"name": "feed", "user": {"token": "none"}}],
            "contexts": [{"name": "feed", "context": {"cluster": "feed", "user": "feed"}}],
            "current-context": "feed",
        }
    )


class _Pace:
    def __init__(self, step: Callable[[], list[Event]], per_second: float) -> None:
        self._step = step
        self._interval = 1 / per_second
        self._due_at = time.monotonic() + self._interval

    def due(self) -> Iterator[Event]:
        self._due_at = max(self._due_at, time.monotonic() - 1)  # a pause is not made up for
        while self._due_at <= time.monotonic():
            self._due_at += self._interval
            yield from self._step()


class _Api:
    """The world changes only while it is watched, so a list in pages is always consistent."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._kept: dict[str, bytes] = {}  # by path
        self._expired: set[str] = set()
        self._listing: set[str] = set()
        self._flood = 0
        self._paces = {
            "pods": [_Pace(world.pod_churn, POD_CHURN_A_SECOND)],
            "nodes": [
                _Pace(world.heartbeat, world.size / _HEARTBEAT_SECONDS),
                _Pace(world.node_churn, 1 / NODE_CHURN_SECONDS),
            ],
        }

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        resource = request.path.removeprefix("/api/v1/")  # so those of one namespace are empty
        if request.path == "/control":
            return web.json_response(self._control(await request.json()))
        if request.path.endswith("/selfsubjectreviews"):
            return web.json_response({"status": {"userInfo": {"username": "closeranks"}}})
        if request.method != "GET":
            return web.Response(body=self._write(request, await request.read()))
        if request.path.split("/")[-2] in _KEPT:
            found = self._kept.get(request.path)
            return web.Response(body=found, status=200 if found else 404)
        if resource == "namespaces/team-0":
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team-0"}}
            return web.json_response(namespace)
        if "/jobs/" in request.path:
            stored = {"metadata": {"name": "train", "namespace": "team-0", "uid": "train"}}
            return web.json_response(builders.job(pods=8) | stored)
        response = web.StreamResponse()
        with suppress(ConnectionError):
            await response.prepare(request)
            if "watch" in request.query:
                await self._watch(resource, int(request.query["timeoutSeconds"]), response)
            elif "spec.nodeName=," in request.query.get("fieldSelector", ""):
                await self._page("unbound pods", 0, 0, response)
            else:
                first, limit = (int(request.query.get(name, 0)) for name in ("continue", "limit"))
                await self._page(resource, first, limit, response)
        return response

    def _write(self, request: web.BaseRequest, body: bytes) -> bytes:
        if any(f"/{plural}" in request.path for plural in _KEPT) and request.method != "DELETE":
            obj = json.loads(body)
            obj["metadata"] |= {"resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
            name = f"/{obj['metadata']['name']}" if request.method == "POST" else ""
            body = self._kept[request.path + name] = json.dumps(obj).encode()
        return body

    def _control(self, orders: dict[str, Any]) -> dict[str, bool]:
        self._expired.update(orders.get("expired", ()))
        self._listing.update(self._expired)
        self._flood += orders.get("flood", 0)
        return {"busy": bool(self._listing) or self._flood > 0}

    async def _page(self, resource: str, first: int, limit: int, out: web.StreamResponse) -> None:
        world = self._world
        total = {"nodes": world.size, "pods": world.size * PODS_A_NODE}.get(resource, 0)
        render = world.node if resource == "nodes" else world.pod
        stop = min(first + limit, total)
        token = b"%d" % stop if stop < total else b""
        await out.write(b'{"metadata":{"resourceVersion":"1","continue":"%s"},"items":[' % token)
        for start in range(first, stop, _OBJECTS_A_WRITE):
            items = b",".join(map(render, range(start, min(start + _OBJECTS_A_WRITE, stop))))
            await out.write(items if start == first else b"," + items)
        await out.write(b"]}")

    async def _watch(self, resource: str, seconds: int, out: web.StreamResponse) -> None:
        if resource not in self._paces:
            await asyncio.sleep(seconds)
            return
        if resource not in self._expired:
            self._listing.discard(resource)
        ends_at = time.monotonic() + seconds
        while time.monotonic() < ends_at:
            if resource in self._expired:
                self._expired.remove(resource)
                await out.write(_EXPIRED)
                return
            events = [event for pace in self._paces[resource] for event in pace.due()]
            if flooding := resource == "pods" and self._flood > 0:
                events += self._world.pod_churn()
                self._flood -= len(events)
            for event in events:
                await out.write(event.line)
            await asyncio.sleep(0 if flooding else _TICK_SECONDS)


async def _serve(nodes: int, port: int, certs: Path) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    http = web.Server(_Api(World(nodes)).handle, access_log=None)
    server = await asyncio.get_running_loop().create_server(http, "127.0.0.1", port, ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])))
