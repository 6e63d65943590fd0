"""Whom the live page answers."""

import os
import socket
from urllib.parse import urlsplit

import aiohttp
import pytest

from tests.manifests.samples import closeranks
from webhook.errors import InputError
from webhook.ui.server import serving
from webhook.views.shares import Shares


class NoShares:
    name, now, lost = "somewhere", 0, ""

    async def shares(self):
        return Shares(0, [], {})


@pytest.fixture
async def address():
    async with serving(NoShares(), "127.0.0.1", 0) as address:
        yield f"{address}shares"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "example.com"}, 403),
        ({"Host": "localhost.example.com:8642"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "empty"}, 403),
    ],
)
async def test_other_sites_and_host_names_are_refused(address, headers, status):
    async with aiohttp.request("GET", address, headers=headers) as answer:
        assert (answer.status, "somewhere" in await answer.text()) == (status, status == 200)


async def test_it_takes_no_write(address):
    async with aiohttp.request("POST", address) as answer:
        assert answer.status == 405


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a socket for another user")
async def test_another_user_of_the_machine_is_refused(address):
    def theirs(info):
        made = socket.socket(*info[:3])
        os.fchown(made.fileno(), 65534, -1)
        return made

    connector = aiohttp.TCPConnector(socket_factory=theirs)
    async with (
        aiohttp.ClientSession(connector=connector) as session,
        session.get(address) as answer,
    ):
        assert (answer.status, "another user" in await answer.text()) == (403, True)


async def test_a_port_that_is_taken_is_named(address):
    with pytest.raises(InputError, match=r"already in use.*--listen"):
        async with serving(NoShares(), "127.0.0.1", urlsplit(address).port):
            pass


@pytest.mark.parametrize(
    ("listen", "cause"),
    [("0.0.0.0:80", "not a loopback"), ("8642", "HOST:PORT"), ("localhost:65536", "HOST:PORT")],
)
def test_it_listens_only_on_loopback(listen, cause):
    result = closeranks("ui", "--listen", listen)
    assert (result.exit_code, cause in result.stderr) == (2, True)
