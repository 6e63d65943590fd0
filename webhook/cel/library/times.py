"""Timestamps and durations, in whole nanoseconds: Python's own stop at microseconds."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library.arithmetic import quotient
from webhook.cel.library.registry import Library
from webhook.cel.values import INT_MAX, INT_MIN, NANO, Duration, Timestamp

library = Library()
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
# The years 1 to 9999, in seconds.
_EARLIEST, _LATEST = -62_135_596_800, 253_402_300_799
_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:\d\d)(?:\.(\d{1,30}))?(Z|[+-]\d\d:[0-5]\d)", re.ASCII
)
_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6}
_UNITS |= {"s": NANO, "m": 60 * NANO, "h": 3600 * NANO}
_PART = re.compile(rf"(?=\.?\d)(\d{{0,30}})(?:\.(\d{{0,30}}))?({'|'.join(_UNITS)})", re.ASCII)
_OFFSET = re.compile(r"([+-]?)([01]?[0-9]|2[0-3]):([0-5][0-9])")
_ZONE_NAME = re.compile(r"[A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2}", re.ASCII)
_ZONE_COST = 10_000  # It is read from disk.


def checked_timestamp(nanos: int) -> Timestamp:
    if not _EARLIEST <= nanos // NANO <= _LATEST:
        raise Fault("the timestamp is out of range")
    return Timestamp(nanos)


def checked_duration(nanos: int) -> Duration:
    if not INT_MIN <= nanos <= INT_MAX:
        raise Fault("the duration is out of range")
    return Duration(nanos)


@library.function("timestamp", str, cost=35)
def _timestamp(frame: Frame, text: str) -> Timestamp:
    if match := _RFC_3339.fullmatch(text):
        try:
            seconds = (datetime.fromisoformat(match[1] + match[3]) - _EPOCH) // _SECOND
        except ValueError:
            pass
        else:
            return checked_timestamp(seconds * NANO + int((match[2] or "")[:9].ljust(9, "0")))
    raise Fault("the string is not a timestamp such as 2030-01-31T12:00:00Z")


@library.function("duration", str, cost=15)
def _duration(frame: Frame, text: str) -> Duration:
    start = 1 if text.startswith(("+", "-")) else 0
    if len(text) == start + 1 and text.endswith("0"):
        return Duration(0)
    nanos = 0
    while match := _PART.match(text, start):
        frame.spend(20)
        whole, fraction, unit = match.groups("")
        nanos += int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
        start = match.end()
        if start == len(text):
            return checked_duration(-nanos if text[0] == "-" else nanos)
    raise Fault("the string is not a duration such as 90s or 1h30m")


def _fraction(nanos: int) -> str:
    return f".{nanos % NANO:09d}".rstrip("0").rstrip(".")


@library.function("string", Timestamp)
def string_of_timestamp(frame: Frame, time: Timestamp) -> str:
    frame.spend(35)
    moment = _EPOCH + time.nanos // NANO * _SECOND
    return f"{moment.isoformat().removesuffix('+00:00')}{_fraction(time.nanos)}Z"


@library.function("string", Duration)
def string_of_duration(frame: Frame, span: Duration) -> str:
    frame.spend(10)
    return f"{'-' if span.nanos < 0 else ''}{abs(span.nanos) // NANO}{_fraction(abs(span.nanos))}s"


library.function("timestamp", int)(lambda frame, seconds: checked_timestamp(seconds * NANO))
library.function("timestamp", Timestamp)(lambda frame, time: time)
library.function("duration", Duration)(lambda frame, span: span)
library.function("int", Timestamp)(lambda frame, time: time.nanos // NANO)


def _arithmetic(name: str, left: type, right: type, check: Callable[[int], Any]) -> None:
    sign = 1 if name == "_+_" else -1

    @library.function(name, left, right)
    def run(frame: Frame, a: Timestamp | Duration, b: Timestamp | Duration) -> Any:
        frame.spend(6)
        return check(a.nanos + sign * b.nanos)


_arithmetic("_+_", Timestamp, Duration, checked_timestamp)
_arithmetic("_+_", Duration, Timestamp, checked_timestamp)
_arithmetic("_+_", Duration, Duration, checked_duration)
_arithmetic("_-_", Timestamp, Duration, checked_timestamp)
_arithmetic("_-_", Timestamp, Timestamp, checked_duration)
_arithmetic("_-_", Duration, Duration, checked_duration)


def _zone(frame: Frame, name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    if _ZONE_NAME.fullmatch(name):
        if ("zone", name) not in frame.loaded:
            frame.spend(_ZONE_COST)
            frame.loaded["zone", name] = _load_zone(name)
        zone: tzinfo | None = frame.loaded["zone", name]
        if zone is not None:
            return zone
    raise Fault("the string is not a time zone such as Europe/Oslo or +01:00")


def _load_zone(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _calendar(name: str, read: Callable[[datetime], int]) -> None:
    @library.method(name, Timestamp)
    @library.method(name, Timestamp, str, cost=50)
    def run(frame: Frame, time: Timestamp, zone: str = "UTC") -> int:
        moment = _EPOCH + timedelta(microseconds=time.nanos // 1000)
        try:
            return read(moment.astimezone(_zone(frame, zone)))
        except OverflowError:
            raise Fault("the timestamp is out of range in that time zone") from None


_calendar("getFullYear", lambda moment: moment.year)
_calendar("getMonth", lambda moment: moment.month - 1)
_calendar("getDayOfYear", lambda moment: moment.timetuple().tm_yday - 1)
_calendar("getDayOfMonth", lambda moment: moment.day - 1)
_calendar("getDate", lambda moment: moment.day)
_calendar("getDayOfWeek", lambda moment: moment.isoweekday() % 7)
_calendar("getHours", lambda moment: moment.hour)
_calendar("getMinutes", lambda moment: moment.minute)
_calendar("getSeconds", lambda moment: moment.second)
_calendar("getMilliseconds", lambda moment: moment.microsecond // 1000)
library.method("getHours", Duration)(lambda frame, span: quotient(span.nanos, _UNITS["h"]))
library.method("getMinutes", Duration)(lambda frame, span: quotient(span.nanos, _UNITS["m"]))
library.method("getSeconds", Duration)(lambda frame, span: quotient(span.nanos, NANO))
library.method("getMilliseconds", Duration)(lambda frame, span: quotient(span.nanos, _UNITS["ms"]))
