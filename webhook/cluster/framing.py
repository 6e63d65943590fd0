"""Cuts a watch into its events as their bytes arrive, without decoding them."""

# etcd stores at most 1.5 MiB an object by default, and JSON escapes can make that six times longer.
MAX_LINE_BYTES = 32 * 1024 * 1024


class LineSplitter:
    """Hands out the complete lines of a watch."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join((self._partial, lines[0]))
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > MAX_LINE_BYTES:
            raise ValueError(f"an event is longer than {MAX_LINE_BYTES} bytes")
        return [line for line in lines if line]

    def finish(self) -> None:
        if self._partial:
            raise ValueError("the stream ended inside an event")
