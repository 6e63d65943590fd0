"""Tenants write the objects that we handle, so a fault with one must not reach the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count

log = logging.getLogger(__name__)


@contextmanager
def contained(message: str, namespace: str, name: str) -> Iterator[None]:
    """Around the work on one object. A fault in it is logged, and the caller goes on."""
    try:
        yield
    except Exception as error:
        log_fault(message, namespace, name, error)


def log_fault(message: str, namespace: str, name: str, error: Exception) -> None:
    """The 1st, 2nd, 4th, 8th... time that this object has this fault."""
    times = next(_counter(message, namespace, name, type(error).__name__))
    if times.bit_count() == 1:
        fields = {"namespace": namespace, "object": name, "times": times}
        log.error(message, exc_info=error, extra=fields)


@lru_cache(maxsize=4096)
def _counter(*_identity: str) -> Iterator[int]:
    return count(1)
