"""Who may read the page. It shows what the user's credentials allow, so only that user may."""

import os
from ipaddress import ip_address
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_SOCKET_TABLES = Path("/proc/net/tcp"), Path("/proc/net/tcp6")  # only Linux has them


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    if refusal := _refusal(request):
        return web.Response(status=403, text=f"{refusal}\n", headers=_HEADERS)
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response


def _refusal(request: web.Request) -> str:
    headers, host = request.headers, request.headers.get("Host", "")
    # Any site can point a name of its own at 127.0.0.1. The port may differ, behind `ssh -L`.
    name, colon, port = host.rpartition(":")
    if not is_loopback((name if colon and port.isdecimal() else host).strip("[]")):
        return "closeranks ui answers only to localhost and loopback addresses."
    # A link from a chat is welcome: the site that holds it can't read what it opens.
    is_a_visit = headers.get("Sec-Fetch-Dest") == "document"
    is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if (is_foreign and not is_a_visit) or headers.get("Origin") not in (None, f"http://{host}"):
        return "closeranks ui answers no other site."
    if _callers(request) - {os.getuid(), 0}:
        return "This page belongs to another user of this machine. Run `closeranks ui` yourself."
    return ""


def _callers(request: web.Request) -> set[int]:
    """The user whose socket is at the other end. Everyone on a login node shares its loopback."""
    ports = [f":{request.get_extra_info(end, ('', 0))[1]:04X}" for end in ("peername", "sockname")]
    tables = (table.read_text() for table in _SOCKET_TABLES if table.exists())
    rows = (line.split() for text in tables for line in text.splitlines() if ports[0] in line)
    return {int(row[7]) for row in rows if [row[1][-5:], row[2][-5:]] == ports}
