"""The routes. There are only GETs, and each gives a whole page."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from xml.etree.ElementTree import Element

from aiohttp import web

from webhook.cluster.api import ApiError
from webhook.errors import InputError
from webhook.ui import pages
from webhook.ui.guard import guard
from webhook.ui.source import Source

_NAME = "[a-z0-9][-.a-z0-9]*"
_REST = 4  # times as long as a page took to draw, so that a large fleet leaves the CPU to others

_Draw = Callable[..., Awaitable[Element]]


class _Routes:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._drawing = asyncio.Lock()
        self._drawn: dict[str, tuple[float, int, str]] = {}  # by path: until when it will do

    def serving(
        self, draw: _Draw, seconds: float
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            async with self._drawing:
                began = time.monotonic()
                self._drawn = {path: d for path, d in self._drawn.items() if d[0] > began}
                if request.path not in self._drawn:
                    page = await self._draw(draw, request)
                    rest = max(seconds, _REST * (time.monotonic() - began))
                    self._drawn[request.path] = (time.monotonic() + min(rest, 30), *page)
                _, status, text = self._drawn[request.path]
            return web.Response(status=status, text=text, content_type="text/html")

        return handle

    async def _draw(self, draw: _Draw, request: web.Request) -> tuple[int, str]:
        source, status, lost = self._source, 200, ""
        try:
            content = await draw(source, **request.match_info)
        except InputError as error:
            status, content = 404, pages.complaint(source, str(error))
        except ApiError as error:
            status = 403 if error.status == 403 else 503
            content = pages.complaint(source, f"the cluster can't be read: {error}")
            lost = f"Lost the cluster: {error}." if status == 503 else ""
        return status, pages.whole(request.path, content, source.lost or lost)


@asynccontextmanager
async def serving(source: Source, host: str, port: int) -> AsyncIterator[str]:
    """Gives the page's address. Raises InputError."""
    routes, app = _Routes(source), web.Application(middlewares=[guard])
    workload = f"/workloads/{{namespace:{_NAME}}}/{{kind:{_NAME}}}/{{name:{_NAME}}}"
    # For how many seconds each will do. A workload's takes several calls to the API server.
    app.router.add_get("/", routes.serving(pages.fleet_page, 1))
    app.router.add_get("/queue", routes.serving(pages.queue_page, 1))
    app.router.add_get("/shares", routes.serving(pages.shares_page, 1))
    app.router.add_get(workload, routes.serving(pages.workload_page, 5))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno else error
            remedy = "Name another port with --listen."
            raise InputError(f"can't listen on {host}:{port}: {cause}. {remedy}") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()
