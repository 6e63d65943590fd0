"""Sends reviews to a server on loopback. Each connection sends its next once it has an answer."""

import asyncio
import re
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import uvloop

from tests.harness import Process

CONNECTIONS = 8

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_LONGEST_SECONDS = 900
# Turns are short, so that a busy neighbour slows all sides alike.
_TURNS, _TURN_SECONDS = 8, 1.25


@dataclass(frozen=True)
class Target:
    process: Process
    port: int
    path: str
    authority: Path
    expected: bytes = b'"patchType":"JSONPatch"'  # in every answer


@dataclass(frozen=True)
class Sample:
    latencies: tuple[float, ...] = ()
    cpu_seconds: float = 0  # the server's, on all that it did meanwhile
    seconds: float = 0

    def __add__(self, other: Self) -> "Sample":
        return Sample(
            self.latencies + other.latencies,
            self.cpu_seconds + other.cpu_seconds,
            self.seconds + other.seconds,
        )

    @property
    def cpu_each(self) -> float:
        return self.cpu_seconds / len(self.latencies)

    @property
    def per_second(self) -> float:
        return len(self.latencies) / self.seconds

    def percentile(self, rank: float) -> float:
        return float(np.percentile(self.latencies, rank))


def megabytes(process: Process, *, peak: bool) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    [kibibytes] = re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+) kB", status)
    return int(kibibytes) * 1024 / 1e6


def cpu_seconds(process: Process) -> float:
    """Of all its threads, from Linux's clock for a process: `clock_getcpuclockid`."""
    return time.clock_gettime(~process.pid << 3 | 2)


def send(
    target: Target, bodies: Iterator[bytes], seconds: float, busy: Callable[[], bool] = bool
) -> Sample:
    """For `seconds`, and then for as long as `busy` holds."""
    return uvloop.run(_send(target, bodies, seconds, busy))


def in_turns(loads: Sequence[tuple[Target, Iterator[bytes]]]) -> list[Sample]:
    for load in loads:
        send(*load, seconds=1)
    turns = [[send(*load, _TURN_SECONDS) for load in loads] for _ in range(_TURNS)]
    return [sum(samples, Sample()) for samples in zip(*turns, strict=True)]


async def _send(
    target: Target, bodies: Iterator[bytes], seconds: float, busy: Callable[[], bool]
) -> Sample:
    tls = ssl.create_default_context(cafile=target.authority)
    streams = [
        await asyncio.open_connection("127.0.0.1", target.port, ssl=tls) for _ in range(CONNECTIONS)
    ]
    head = (
        f"POST {target.path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
    ).encode()
    latencies: list[float] = []
    done = asyncio.Event()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            while not done.is_set():
                body = next(bodies)
                sent_at = time.perf_counter()
                writer.write(head % (len(body), body))
                length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
                answer = await reader.readexactly(int(length[1])) if length else b""
                latencies.append(time.perf_counter() - sent_at)
                if target.expected not in answer:
                    raise AssertionError(f"{target.path} answered {answer[:500]!r}")

    cpu_before, began = cpu_seconds(target.process), time.perf_counter()
    async with asyncio.timeout(_LONGEST_SECONDS), asyncio.TaskGroup() as tasks:
        for stream in streams:
            tasks.create_task(converse(*stream))
        await asyncio.sleep(seconds)
        while await asyncio.to_thread(busy):  # noqa: ASYNC110 (it asks another process)
            await asyncio.sleep(0.1)
        done.set()
    cpu = cpu_seconds(target.process) - cpu_before
    return Sample(tuple(latencies), cpu, time.perf_counter() - began)
