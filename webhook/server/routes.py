"""What each path answers."""

import re
from collections.abc import Callable
from functools import lru_cache
from time import monotonic

from aiohttp import hdrs, web

from webhook.server.admit import Handler, Handlers, admit
from webhook.server.bodies import Bodies
from webhook.server.limits import Limits
from webhook.server.metrics import Metrics
from webhook.server.review import Refusal

_JSON = "application/json"
_PROMETHEUS_TEXT = "text/plain; version=0.0.4"
_PAGES = ("/healthz", "/readyz", "/metrics")
_DEFAULT_TIMEOUT_SECONDS = 10.0  # the API server's own default


class Routes:
    def __init__(
        self,
        handlers: Handlers,
        metrics: Metrics,
        *,
        not_ready: Callable[[], str | None],
        limits: Limits,
    ) -> None:
        self._handlers = {
            "/mutate": handlers.mutate,
            "/mutate-pod": handlers.mutate_pod,
            "/validate": handlers.validate,
        }
        self._metrics = metrics
        self._not_ready = not_ready
        self._queue_share = limits.queue_share
        self._bodies = Bodies(limits)

    async def handle(
        self, request: web.BaseRequest, *, arrived_at: float, may_review: bool
    ) -> web.Response:
        path = request.path
        try:
            handler = self._handlers.get(path)
            if handler is None:
                return self._page(request)
            if request.method != "POST":
                raise Refusal(405, f"{path} takes POST")
            if not may_review:
                raise Refusal(403, "reviews need a client certificate from the configured CA")
            return await self._review(request, path[1:], handler, arrived_at)
        except Refusal as refusal:
            if refusal.status == 503:
                self._metrics.answered(path[1:], "shed", monotonic() - arrived_at)
            else:
                self._metrics.bad_request(refusal.status)
            response = web.Response(status=refusal.status, text=refusal.reason + "\n")
            if refusal.status == 405:
                response.headers[hdrs.ALLOW] = "GET, HEAD" if path in _PAGES else "POST"
            if not request.content.at_eof():
                response.force_close()
            return response

    async def _review(
        self, request: web.BaseRequest, route: str, handler: Handler, arrived_at: float
    ) -> web.Response:
        headers = request.headers
        if headers.get(hdrs.CONTENT_TYPE) != _JSON and request.content_type != _JSON:
            raise Refusal(415, f"the Content-Type must be {_JSON}")
        if headers.get(hdrs.CONTENT_ENCODING, "identity") != "identity":
            raise Refusal(415, "a Content-Encoding is not supported")
        if hdrs.EXPECT in headers:  # curl asks before it sends a large body
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await self._bodies.read(request)
        if monotonic() - arrived_at > _timeout_seconds(request.raw_path) * self._queue_share:
            raise Refusal(503, "overloaded: this review can't be answered before its timeout")
        outcome, answer = admit(route, handler, body, self._metrics)
        if outcome:
            self._metrics.answered(route, outcome, monotonic() - arrived_at)
        return web.Response(body=answer, content_type=_JSON)

    def _page(self, request: web.BaseRequest) -> web.Response:
        if request.path not in _PAGES:
            raise Refusal(404, f"no such path; there are {', '.join([*self._handlers, *_PAGES])}")
        if request.method not in ("GET", "HEAD"):
            raise Refusal(405, f"{request.path} takes GET")
        if request.path == "/metrics":
            body = self._metrics.render()
            return web.Response(body=body, content_type=_PROMETHEUS_TEXT, charset="utf-8")
        if request.path == "/readyz" and (reason := self._not_ready()):
            return web.Response(status=503, text=reason + "\n")
        return web.Response(text="ok\n")


@lru_cache(maxsize=64)
def _timeout_seconds(target: str) -> float:
    """The time that the caller gives us: the API server sends whole seconds, as `?timeout=3s`."""
    found = re.search(r"[?&]timeout=([1-9][0-9]?)s(&|$)", target)
    return float(found[1]) if found else _DEFAULT_TIMEOUT_SECONDS
