import asyncio
import json
import logging
import socket
from pathlib import Path

import pytest

from webhook.errors import InputError
from webhook.server.logs import configure_logging, log_loop_error

log = logging.getLogger("webhook.example")


@pytest.fixture
def logged(capsys, monkeypatch):
    level = logging.root.level
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logging("debug")
    yield lambda: capsys.readouterr().err
    logging.root.setLevel(level)
    logging.captureWarnings(False)


def test_a_record_is_one_json_line_with_its_extra_fields(logged):
    log.warning("policy refused", extra={"file": Path("a.yaml"), "line": 3, "level": "bottom"})
    line = json.loads(logged())
    assert line.pop("time").endswith("Z")
    assert line == {
        "level": "warning",
        "logger": "webhook.example",
        "message": "policy refused",
        "file": "a.yaml",
        "line": 3,
        "_level": "bottom",
    }


@pytest.mark.parametrize("text", ["a\nb\x1b[2J", "\x9b\u2028\u202e", "\ud800", "\x7f"])
def test_users_text_stays_text(logged, text):
    log.info("seen", extra={"object": text})
    line = logged()
    assert line.removesuffix("\n").isprintable()
    assert json.loads(line)["object"] == text
    assert json.loads(line)["time"].endswith("Z")


def test_an_exception_is_logged_with_its_type_and_stack(logged):
    try:
        int("x")
    except ValueError:
        log.exception("failed")
    line = json.loads(logged())
    assert line["error"] == "ValueError"
    assert "test_logs.py" in line["stack"][0]


def test_the_cluster_client_never_logs_response_bodies(logged):
    logging.getLogger("kubernetes_asyncio.client.rest").debug("response body: tls.key")
    assert logged() == ""


def test_an_unknown_level_is_an_error():
    with pytest.raises(InputError, match="unknown log level 'loud'"):
        configure_logging("loud")


def test_a_fault_in_a_task_group_is_logged_as_itself(logged):
    group = ExceptionGroup("outer", [ExceptionGroup("inner", [KeyError("parallelism")])])
    log.error("failed", exc_info=group)
    line = json.loads(logged())
    assert (line["error"], line["detail"]) == ("KeyError", "'parallelism'")


async def test_a_tls_peer_that_has_gone_is_no_error(logged):
    loop = asyncio.get_running_loop()
    ours, theirs = socket.socketpair()
    transport, _ = await loop.create_connection(asyncio.Protocol, sock=ours)
    context = {"message": "Fatal error on SSL protocol", "transport": transport}

    log_loop_error(loop, context)
    assert "Fatal error" in logged()
    transport.close()
    theirs.close()
    log_loop_error(loop, context)
    assert "Fatal error" not in logged()
