"""Durations, as people write them in policies and annotations."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_PART = f"({_NUMBER})(ms|[smhd])"
PATTERN = f"(?:{_PART})+"
_LONGEST_TEXT = 64


def parse_duration(text: str) -> float:
    """In seconds. Raises ValueError with the cause."""
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"it has over {_LONGEST_TEXT} characters")
    # `2h 30m` is clear, but `1 30m` is not 130m.
    compact = re.sub(r"(?<=[a-z])\s+|\s+(?=[a-zA-Z])", "", text.strip())
    if compact == "0":
        return 0.0
    if not re.fullmatch(PATTERN, compact):
        raise ValueError(_cause(compact))
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, compact))


def _cause(text: str) -> str:
    if not text:
        return "it is empty"
    if text.startswith("-"):
        return "it is negative"
    if re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+)+|[0-9]+-[0-9]+", text):
        return "a clock time is not read, as each number needs its unit"
    if last := re.fullmatch(f"(?:{_PART})*(?P<number>{_NUMBER})", text):
        return f"{last['number']} has no unit"
    for unit in re.findall(r"(?<=[0-9])[^\W\d]+", text):
        if unit not in _SECONDS:
            return f"{unit!r} is none of the units s, m, h and d"
    return "it is not made of numbers with units"
