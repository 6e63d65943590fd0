"""A loopback proxy in front of the test API server, which fails in ways that a test chooses."""

import asyncio
import json
import math
import re
import ssl
import threading
import time
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import aiohttp
from aiohttp import web

_FORWARDED = ("Authorization", "Accept", "Content-Type", "Retry-After", "Warning")


@dataclass
class Fault:
    """Applies to requests whose "METHOD /path?query" the pattern finds. `hits` counts them."""

    pattern: str
    status: int | None = None  # None is silence.
    body: bytes | None = None
    retry_after: int | None = None
    times: float = math.inf
    hits: int = 0

    def matches(self, request: web.BaseRequest) -> bool:
        return self.hits < self.times and bool(re.search(self.pattern, _line(request)))


class FaultProxy:
    """Get one from `ControlPlane.proxy()`. It runs in a thread of its own.

    Each `matching` is a regular expression searched for in "METHOD /path?query", such as
    "^PATCH .*/pods/" or "watch=". `requests` lists those lines as they arrived.
    """

    def __init__(self, port: int, kubeconfig: Path, *, upstream: str, certificate: Path) -> None:
        self.port = port
        self.kubeconfig = kubeconfig
        self.requests: list[str] = []
        self.calls_upstream: set[asyncio.Task[None]] = set()
        self._stays_connected = False
        self._drip_seconds = 0.0
        self._upstream = upstream
        self._certificate = certificate
        self._faults: list[Fault] = []
        self._lags: dict[str, float] = {}
        self._streams: list[tuple[web.BaseRequest, web.StreamResponse]] = []
        self._swallowed: list[web.BaseRequest] = []

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def open_watches(self) -> int:
        return len(self._streams)

    def answer(
        self,
        status: int,
        matching: str = "",
        *,
        times: float = math.inf,
        body: bytes | None = None,
        retry_after: int | None = None,
    ) -> Fault:
        """Answers new requests itself. Open watches go on until `drop_streams`."""
        self._faults.append(fault := Fault(matching, status, body, retry_after, times))
        return fault

    def black_hole(self, matching: str = "") -> Fault:
        """Leaves connections open and says nothing more, on new requests and open watches."""
        self._faults.append(fault := Fault(matching))
        return fault

    def lag(self, seconds: float, matching: str = "") -> None:
        """Delivers all that watches carry that much later, their ends included."""
        self._lags = {**self._lags, matching: seconds}

    def drip(self, seconds: float) -> None:
        """Watches pause before each event, so a busy one falls ever further behind."""
        self._drip_seconds = seconds

    def stay_connected(self) -> None:
        """Like a broken network, it no longer tells the API server that a caller has gone."""
        self._stays_connected = True

    def drop_streams(self, matching: str = "") -> None:
        """Cuts the connections of open watches."""
        self._run(_cut([r for r, _ in self._streams if re.search(matching, _line(r))]))

    def inject(self, data: bytes, matching: str = "") -> None:
        """Writes bytes into open watches, between two events."""
        for request, response in list(self._streams):
            if re.search(matching, _line(request)):
                self._run(response.write(data))

    def heal(self) -> None:
        """Ends all faults, and cuts the connections that were left hanging."""
        self._faults, self._lags, self._drip_seconds = [], {}, 0
        self._run(_cut(self._swallowed))

    def _run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _start(self) -> None:
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(self._certificate, self._certificate.with_suffix(".key"))
        trusting = ssl.create_default_context(cafile=self._certificate)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trusting, limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept-Encoding",),
        )
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=serving).start()

    async def _stop(self) -> None:
        await _cut([request for request, _ in self._streams] + self._swallowed)
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self.requests.append(_line(request))
        await self._hang_if_black_holed(request)
        for fault in self._faults:
            if fault.status and fault.matches(request):
                fault.hits += 1
                return _refusal(fault, fault.status)
        response = web.StreamResponse()
        self.calls_upstream.add(call := asyncio.create_task(self._forward(request, response)))
        call.add_done_callback(self.calls_upstream.discard)
        await (asyncio.shield(call) if self._stays_connected else call)
        return response

    async def _forward(self, request: web.BaseRequest, response: web.StreamResponse) -> None:
        try:
            await self._relay(request, response)
        except (aiohttp.ClientError, ConnectionError):
            await _cut([request])

    async def _relay(self, request: web.BaseRequest, response: web.StreamResponse) -> None:
        async with self._session.request(
            request.method,
            self._upstream + request.raw_path,
            headers=_forwarded(request),
            data=await request.content.read() or None,
        ) as upstream:
            response.set_status(upstream.status)
            response.headers.extend(_forwarded(upstream))
            await response.prepare(request)
            if "watch" not in request.query:
                await response.write(await upstream.read())
                return
            self._streams.append((request, response))
            try:
                partial = b""
                async with aclosing(self._lagging(request, upstream.content)) as chunks:
                    async for chunk in chunks:
                        await self._hang_if_black_holed(request)
                        lines, newline, partial = (partial + chunk).rpartition(b"\n")
                        await response.write(lines + newline)
                await self._hang_if_black_holed(request)
            finally:
                self._streams = [pair for pair in self._streams if pair[0] is not request]

    async def _lagging(
        self, request: web.BaseRequest, content: aiohttp.StreamReader
    ) -> AsyncGenerator[bytes, None]:
        arrivals: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def read() -> None:
            try:
                async for chunk in content.iter_any():
                    arrivals.put_nowait((time.monotonic(), chunk))
            finally:
                arrivals.put_nowait((time.monotonic(), b""))

        def lag() -> float:
            lags = (s for pattern, s in self._lags.items() if re.search(pattern, _line(request)))
            return max(lags, default=0)

        reading = asyncio.create_task(read())
        try:
            while True:
                arrived_at, chunk = await arrivals.get()
                while time.monotonic() < arrived_at + lag():  # noqa: ASYNC110 (`heal` ends it)
                    await asyncio.sleep(0.02)
                if not chunk:
                    await reading  # which raises if the upstream was cut
                    return
                await asyncio.sleep(self._drip_seconds)
                yield chunk
        finally:
            reading.cancel()

    async def _hang_if_black_holed(self, request: web.BaseRequest) -> None:
        for fault in self._faults:
            if fault.status is None and fault.matches(request):
                fault.hits += 1
                self._swallowed.append(request)
                await asyncio.Future()  # Cancelled when either side closes the connection.


def _line(request: web.BaseRequest) -> str:
    return f"{request.method} {request.path_qs}"


def _forwarded(message: web.BaseRequest | aiohttp.ClientResponse) -> list[tuple[str, str]]:
    return [(name, value) for name in _FORWARDED for value in message.headers.getall(name, [])]


def _refusal(fault: Fault, status: int) -> web.Response:
    headers = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
    if fault.body is not None:
        return web.Response(status=status, body=fault.body, headers=headers)
    if status == HTTPStatus.BAD_GATEWAY:  # This comes from a load balancer, and is not JSON.
        return web.Response(status=status, text="<html>Bad Gateway</html>", headers=headers)
    reason = HTTPStatus(status).phrase.replace(" ", "")
    body = {"kind": "Status", "code": status, "reason": reason, "message": "injected fault"}
    return web.json_response(text=json.dumps(body), status=status, headers=headers)


async def _cut(requests: list[web.BaseRequest]) -> None:
    while requests:
        with suppress(AttributeError):  # The connection may be gone already.
            requests.pop().transport.abort()  # type: ignore[union-attr]
