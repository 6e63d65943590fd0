"""Calls to the API server, as plain dicts. No model object is ever built."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Literal

import aiohttp
import msgspec

from webhook import __version__
from webhook.cluster.credentials import Credentials
from webhook.wording import period

Object = dict[str, Any]
Param = str | int | bool | None
PatchKind = Literal["merge", "json", "strategic"]
Write = Callable[[float], Coroutine[Any, Any, Object]]
"""Sends a write, which the API server is to give up after that many seconds."""
SendWrite = Callable[[Write], Coroutine[Any, Any, Object]]

PAGE_SIZE = 500
# The API server gives a write 34 s, all admission webhooks included, and then answers by itself.
WRITE_SECONDS = 35
# A call in flight takes a connection of its own, so this also bounds the TLS handshakes that one
# burst can cost the event loop.
_CALLS_AT_ONCE = 32
_BUFFER_BYTES = 256 * 1024  # a busy event loop refills it only a few hundred times a second
_JSON = "application/json"
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}
_HEADERS = {
    "Accept": _JSON,
    # Inflating a large list would hold the event loop for longer than decoding it does.
    "Accept-Encoding": "identity",
    # The API server also takes our name in managedFields from this.
    "User-Agent": f"closeranks/{__version__}",
}
_decode_object = msgspec.json.Decoder(Object).decode


class ApiError(Exception):
    """A failed call. `status` is 0 if no usable answer came: a write may then have happened."""

    def __init__(
        self, status: int, reason: str, message: str, retry_after: float | None = None
    ) -> None:
        super().__init__(f"{status} {reason}: {message}" if status else f"{reason}: {message}")
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after


class ApiStatus(msgspec.Struct):
    """The API server's own account of a failure."""

    code: int = 0
    reason: str = ""
    message: str = ""


class Api:
    """Paths are the API's own (`/api/v1/nodes`), and keywords become query parameters.

    Nothing is retried, except once with fresh credentials after a 401. `timeout_seconds` is for
    reads. A write has WRITE_SECONDS, or what its fence allows.

    `sessions` has one for each path that is streamed, and one under "" for all other calls. A TLS
    connection keeps the buffers that a large list has grown, so lists must not pass through many.
    """

    def __init__(
        self,
        credentials: Credentials,
        sessions: defaultdict[str, aiohttp.ClientSession],
        timeout_seconds: float,
        fence: SendWrite | None = None,
    ) -> None:
        self._sessions = sessions
        self._fence = fence
        self._credentials = credentials
        self._timeout_seconds = timeout_seconds
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)

    @property
    def namespace(self) -> str:
        return self._credentials.namespace

    @property
    def server(self) -> str:
        return self._credentials.server

    def lane(self, timeout_seconds: float | None = None) -> "Api":
        """The same connection, for calls that must not queue behind everybody else's."""
        seconds = timeout_seconds or self._timeout_seconds
        return Api(self._credentials, self._sessions, seconds, self._fence)

    def fenced(self, fence: SendWrite) -> "Api":
        """A lane whose writes go through `fence`, as do those of its own lanes."""
        return Api(self._credentials, self._sessions, self._timeout_seconds, fence)

    async def get(self, path: str, /, **params: Param) -> Object:
        async with self._slots:
            return await self._call("GET", path, params, self._timeout_seconds)

    async def create(self, path: str, body: Object, **params: Param) -> Object:
        return await self._write("POST", path, params, body)

    async def replace(self, path: str, body: Object, **params: Param) -> Object:
        return await self._write("PUT", path, params, body)

    async def patch(
        self, path: str, body: Object | list[Object], kind: PatchKind = "merge", **params: Param
    ) -> Object:
        return await self._write("PATCH", path, params, body, _PATCH_TYPES[kind])

    async def delete(self, path: str, body: Object | None = None, **params: Param) -> Object:
        """`body` is a DeleteOptions, for preconditions."""
        return await self._write("DELETE", path, params, body)

    async def items(self, path: str, /, **params: Param) -> AsyncIterator[Object]:
        """Every object of a collection, a page at a time, from one snapshot."""
        params = {"limit": PAGE_SIZE, **params}
        while True:
            page = await self.get(path, **params)
            for item in page.get("items") or ():
                yield item
            if not (token := page.get("metadata", {}).get("continue")):
                return
            params["continue"] = token

    @asynccontextmanager
    async def stream(
        self, path: str, params: dict[str, Param], *, silence_seconds: float
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """The body of a GET in pieces, for as long as they keep coming. It never queues."""
        limits = aiohttp.ClientTimeout(connect=silence_seconds, sock_read=silence_seconds)
        session = self._sessions[path]
        try:
            async with await self._send(
                session, "GET", path, params, None, _JSON, limits
            ) as response:
                yield response.content.iter_any()
        except (aiohttp.ClientError, OSError) as error:
            raise _no_answer(error, f"GET {path}", silence_seconds) from error

    async def _write(
        self,
        method: str,
        path: str,
        params: dict[str, Param],
        body: object,
        media_type: str = _JSON,
    ) -> Object:
        async def within(seconds: float) -> Object:
            limited = {**params, "timeout": f"{seconds:.3f}s"}
            return await self._call(method, path, limited, seconds, body, media_type)

        async with self._slots:
            if self._fence:
                return await self._fence(within)
            return await self._call(method, path, params, WRITE_SECONDS, body, media_type)

    async def _call(
        self,
        method: str,
        path: str,
        params: dict[str, Param],
        seconds: float,
        body: object = None,
        media_type: str = _JSON,
    ) -> Object:
        payload = None if body is None else msgspec.json.encode(body)
        session = self._sessions[""]
        try:
            async with (
                asyncio.timeout(seconds),
                await self._send(session, method, path, params, payload, media_type) as response,
            ):
                return _decode_object(await response.read())
        except (aiohttp.ClientError, OSError) as error:
            raise _no_answer(error, f"{method} {path}", seconds) from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ApiError(0, "BadResponse", f"{method} {path}: {error}") from error

    async def _send(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        params: dict[str, Param],
        payload: bytes | None,
        media_type: str,
        limits: aiohttp.ClientTimeout = aiohttp.ClientTimeout(),  # noqa: B008 (frozen)
        *,
        may_refresh: bool = True,
    ) -> aiohttp.ClientResponse:
        credentials = self._credentials
        used = (credentials.authorization, credentials.request_options)
        headers = {**_HEADERS, "Content-Type": media_type}
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        response = await session.request(
            method,
            credentials.server + path,
            params={name: _text(value) for name, value in params.items() if value is not None},
            data=payload,
            headers=headers,
            timeout=limits,
            allow_redirects=False,
            read_bufsize=_BUFFER_BYTES,
            **credentials.request_options,
        )
        if response.status < 300:
            return response
        async with response:
            refusal = _refusal(response, await response.read())
        if refusal.status == 401 and may_refresh:
            await credentials.refresh()
            if (credentials.authorization, credentials.request_options) != used:
                return await self._send(
                    session, method, path, params, payload, media_type, limits, may_refresh=False
                )
        raise refusal


@asynccontextmanager
async def connect(kubeconfig: Path | None, *, timeout_seconds: float = 15) -> AsyncIterator[Api]:
    """Uses that file, or else the pod's service account, $KUBECONFIG or ~/.kube/config.

    Raises InputError if that can't be used. The server is not contacted until the first call.
    """
    credentials = Credentials(kubeconfig)
    await credentials.load()
    refreshing = asyncio.create_task(credentials.keep_fresh(), name="credentials")
    sessions: defaultdict[str, aiohttp.ClientSession] = defaultdict(
        lambda: aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    )
    try:
        yield Api(credentials, sessions, timeout_seconds)
    finally:
        refreshing.cancel()
        await asyncio.gather(*(session.close() for session in sessions.values()))
        await asyncio.wait([refreshing])


def _text(value: Param) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _refusal(response: aiohttp.ClientResponse, body: bytes) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=ApiStatus)
    except ValueError:  # A load balancer's page, or the plain 404 for an unknown API group.
        status = ApiStatus(message=" ".join(body[:200].decode(errors="replace").split()))
    wait = response.headers.get("Retry-After", "")
    reason = status.reason or (response.reason or "").replace(" ", "")
    return ApiError(
        response.status, reason, status.message, float(wait) if wait.isdecimal() else None
    )


def _no_answer(error: Exception, call: str, seconds: float) -> ApiError:
    if isinstance(error, TimeoutError):
        return ApiError(0, "Timeout", f"{call}: the API server said nothing for {period(seconds)}")
    return ApiError(0, "NetworkError", f"{call}: {str(error) or type(error).__name__}")


@contextmanager
def if_installed() -> Iterator[None]:
    """Passes over a 404."""
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise
