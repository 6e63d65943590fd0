"""Kubernetes' semantic versions: `semver('9.0.0').isGreaterThan(semver('8.6.0'))`."""

import re

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library.registry import Library
from webhook.cel.values import Semver

library = Library()
_NUMBER = "(0|[1-9][0-9]{0,18})"
_WORDS = r"[0-9A-Za-z-]{1,64}(?:\.[0-9A-Za-z-]{1,64}){0,32}"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")


def read_semver(text: str) -> Semver | None:
    if (match := _VERSION.fullmatch(text)) is None:
        return None
    words = match[4].split(".") if match[4] else []
    prerelease = tuple((False, int(w), "") if w.isdigit() else (True, 0, w) for w in words)
    return Semver((int(match[1]), int(match[2]), int(match[3])), not words, prerelease)


@library.function("semver", str, cost=120)
def _semver(frame: Frame, text: str) -> Semver:
    if (version := read_semver(text)) is None:
        raise Fault("the value is not a version such as 1.2.3")
    return version


library.function("isSemver", str, cost=120)(lambda frame, text: read_semver(text) is not None)
library.method("major", Semver)(lambda frame, version: version.numbers[0])
library.method("minor", Semver)(lambda frame, version: version.numbers[1])
library.method("patch", Semver)(lambda frame, version: version.numbers[2])
library.method("compareTo", Semver, Semver)(lambda frame, a, b: (a > b) - (a < b))
library.method("isLessThan", Semver, Semver)(lambda frame, a, b: a < b)
library.method("isGreaterThan", Semver, Semver)(lambda frame, a, b: a > b)
