"""Logs as JSON lines on stderr: a fixed message, and fields given through `extra=`."""

import asyncio
import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import msgspec

from webhook.errors import InputError
from webhook.workloads.objects import Json

_LEVELS = ("debug", "info", "warning", "error")
_RECORD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_encode = msgspec.json.Encoder(enc_hook=str).encode
_encode_as_ascii = json.JSONEncoder(separators=(",", ":"), default=str).encode


def configure_logging(level: str) -> None:
    if level.lower() not in _LEVELS:
        raise InputError(f"unknown log level {level!r}; use one of {', '.join(_LEVELS)}")
    logging.basicConfig(level=level.upper(), handlers=[_JsonHandler()], force=True)
    logging.captureWarnings(True)
    # At debug level the cluster client logs whole responses, Secrets among them.
    logging.getLogger("kubernetes_asyncio").setLevel(logging.WARNING)


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop raises when TLS has something to send to a peer that has just gone."""
    transport = context.get("transport")
    if not (transport and transport.is_closing() and "SSL protocol" in context["message"]):
        loop.default_exception_handler(context)


def write_line(level: str, logger: str, message: str, fields: Json) -> None:
    """Write one line. The hot path calls this itself, to save the cost of a LogRecord."""
    head = {"time": datetime.now(UTC), "level": level, "logger": logger, "message": message}
    if not head.keys().isdisjoint(fields):
        fields = {f"_{name}" if name in head else name: value for name, value in fields.items()}
    try:  # noqa: SIM105 (`suppress` costs as much as the encoding)
        sys.stderr.write(_line(head | fields))
    except OSError:  # a full disk or a closed pipe must not fail an admission
        pass


def _line(entry: Json) -> str:
    """Only printable ASCII, since some of Unicode steers a terminal."""
    try:
        if (encoded := _encode(entry)).isascii() and b"\x7f" not in encoded:
            return encoded.decode() + "\n"
    except (UnicodeEncodeError, TypeError):  # half a surrogate pair, or a key that is no text
        pass
    return _encode_as_ascii(entry | {"time": msgspec.to_builtins(entry["time"])}) + "\n"


def describe_fault(error: BaseException) -> Json:
    """The type and the stack, but not the text, which may quote an object and its secrets."""
    error = _innermost(error)
    frames = traceback.extract_tb(error.__traceback__, limit=-20)
    return {
        "error": type(error).__name__,
        "stack": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
    }


def _innermost(error: BaseException) -> BaseException:
    """A TaskGroup wraps the fault that ended it, in a group that says nothing."""
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class _JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            fields = {k: v for k, v in vars(record).items() if k not in _RECORD_ATTRIBUTES}
            if record.exc_info and (error := record.exc_info[1]):
                fields = describe_fault(error) | {"detail": str(_innermost(error))[:500]} | fields
            write_line(record.levelname.lower(), record.name, record.getMessage(), fields)
        except Exception:
            self.handleError(record)
