"""Bytes from a file or standard input, and text from bytes however they were saved."""

import json
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from webhook.errors import InputError

_MIB = 1024 * 1024
LIMIT_BYTES = 32 * _MIB


def source_name(path: str | Path) -> str:
    """What messages call the input at `path`."""
    return "<stdin>" if str(path) == "-" else str(path)


def refuse_special_file(path: str | Path) -> None:
    """Opening a pipe waits for a writer. That is right only for one that is named on the command
    line and read once, and not for one that is found in a folder or is read again and again."""
    with suppress(OSError):  # reading it will say why
        mode = Path(path).stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise InputError("is a pipe, a socket or a device, not a file", source=str(path))


def read_bytes(path: str | Path, limit_bytes: int = LIMIT_BYTES) -> bytes:
    """A file's content; `-` is standard input."""
    source = source_name(path)
    try:
        if str(path) == "-":
            return _read(sys.stdin.buffer, source, limit_bytes)
        with Path(path).open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit_bytes:
                raise _too_large(source, limit_bytes)
            return _read(file, source, limit_bytes)
    except FileNotFoundError:
        raise InputError("no such file", source=source) from None
    except IsADirectoryError:
        raise InputError("is a folder, not a file", source=source) from None
    except OSError as error:
        raise InputError(f"can't be read: {error.strerror}", source=source) from None


def _read(stream: BinaryIO, source: str, limit_bytes: int) -> bytes:
    # In pieces, since read(n) reserves n bytes at once and a pipe may have no end.
    pieces, size = [], 0
    while piece := stream.read(_MIB // 4):
        size += len(piece)
        if size > limit_bytes:
            raise _too_large(source, limit_bytes)
        pieces.append(piece)
    return b"".join(pieces)


def _too_large(source: str, limit_bytes: int) -> InputError:
    limit = f"{limit_bytes // _MIB} MiB" if limit_bytes >= _MIB else f"{limit_bytes} bytes"
    return InputError(f"is larger than the limit of {limit}", source=source)


def decode_text(data: bytes, source: str) -> str:
    """Text with no byte order mark, and with `\\n` between lines."""
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        reason = f"is not valid {encoding.removesuffix('-sig').upper()} text; save it as UTF-8"
        raise InputError(reason, source=source, line=line) from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("is not text: it holds a NUL byte", source=source, line=line)
    # Files joined with `cat` keep their marks, each at the start of a line.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")
