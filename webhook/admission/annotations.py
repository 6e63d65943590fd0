"""What a workload's owner asks for in annotations."""

import difflib
import heapq
import re
from dataclasses import dataclass, field

from webhook import keys
from webhook.admission.findings import Finding, error, warning
from webhook.policy.durations import parse_duration
from webhook.policy.placement import PlacementPolicy, checked_reservation
from webhook.topology.levels import Levels
from webhook.workloads.objects import Json, annotation_path

# A change of one of these is a request for a new decision.
PLACEMENT_SETTINGS = (
    keys.LEVEL,
    keys.PIN,
    keys.RESERVATION,
    keys.PARTITION_SIZE,
    keys.PARTITION_LEVEL,
    keys.MIN_PARTITIONS,
    keys.SPREAD_LEVEL,
    keys.ROLE,
    keys.SKIP,
    keys.GROUP,
    keys.GROUP_SIZE,
)
SETTINGS = (*PLACEMENT_SETTINGS, keys.TIME_LIMIT, keys.MOVABLE)
DECISION = (keys.GANG_SIZE, keys.TOPOLOGY_KEY, keys.DOMAIN, keys.POLICY)
_KNOWN = frozenset(
    (
        *SETTINGS,
        *DECISION,
        keys.IGNORE,
        keys.INJECTED,
        keys.PLACEMENT,
        keys.HOST,
        keys.DOMAINS,
        keys.PARTITION,
        keys.REQUEUED,
        keys.LOOSENING,
        keys.RUNTIME,
        keys.SUBMITTER,
        keys.LIMIT_SECONDS,
    )
)
_MOST_SUGGESTIONS = 16
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


@dataclass(slots=True)
class Annotations:
    settings: dict[str, str] = field(default_factory=dict)  # as written
    level: str = ""
    pin: str = ""
    reservation: str = ""
    partition_size: int = 0
    partition_level: str = ""
    min_partitions: int = 0
    spread_level: str = ""
    serving: bool = False
    movable: bool | None = None  # None leaves it to the policy
    skip: bool = False
    grouped: bool = False
    ignored: frozenset[str] = frozenset()
    faults: list[Finding] = field(default_factory=list)

    @property
    def opts_in(self) -> bool:
        return bool(self.level or self.partition_size or self.spread_level or self.grouped)

    def is_movable(self, policy: PlacementPolicy) -> bool:
        return policy.spec.gang.movable if self.movable is None else self.movable


def read_annotations(annotations: Json, levels: Levels) -> Annotations:
    ours = {key: _text(v) for key, v in annotations.items() if key.startswith(keys.PREFIX)}
    return _Reader(ours, levels).annotations() if ours else Annotations()


def parse_time_limit(text: str) -> float:
    """In seconds. Raises ValueError with all that there is to say."""
    try:
        if (seconds := parse_duration(text)) < 1:
            raise ValueError("it is under a second")
    except ValueError as cause:
        raise ValueError(
            f"{text[:64]!r} is not a limit such as 90m, 2h30m or 1d: {cause}"
        ) from None
    return seconds


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _unknown(key: str) -> Finding:
    name = key.removeprefix(keys.PREFIX)[:63]  # the longest that Kubernetes allows
    # Without their prefix, which would make any two look alike.
    settings = [each.removeprefix(keys.PREFIX) for each in SETTINGS]
    message, remedy = f"Nothing reads the annotation {keys.PREFIX + name!r}", None
    if "priority" in name:
        ending, remedy = ".", "Set priorityClassName in the pod template."
    elif close := difflib.get_close_matches(name, settings, n=1):
        ending = f"; did you mean {keys.PREFIX + close[0]!r}?"
    else:
        ending, remedy = ".", f"Remove it, or use one of {', '.join(settings)}."
    return warning("unknown-annotation", message + ending, annotation_path(key), remedy)


class _Reader:
    """A value that is wrong is reported, and read as absent."""

    def __init__(self, annotations: dict[str, str], levels: Levels) -> None:
        self._given = annotations
        self._levels = levels
        self._faults: list[Finding] = []

    def annotations(self) -> Annotations:
        for key in heapq.nsmallest(_MOST_SUGGESTIONS, self._given.keys() - _KNOWN):
            self._faults.append(_unknown(key))
        self._check_time_limit()
        return Annotations(
            settings={key: self._given[key] for key in SETTINGS if key in self._given},
            level=self._level(keys.LEVEL),
            pin=self._pin(),
            reservation=self._reservation(),
            partition_size=self._count(keys.PARTITION_SIZE),
            partition_level=self._level(keys.PARTITION_LEVEL),
            min_partitions=self._count(keys.MIN_PARTITIONS),
            spread_level=self._level(keys.SPREAD_LEVEL),
            serving=self._choice(keys.ROLE, "training", "serving") == "serving",
            movable=self._movable(),
            skip=self._choice(keys.SKIP, "true", "false") == "true",
            grouped=self._group(),
            ignored=frozenset(re.findall(r"[^,\s]+", self._given.get(keys.IGNORE, ""))),
            faults=self._faults,
        )

    def _refuse(self, key: str, reason: str, rule: str = "invalid-annotation") -> str:
        message = f"{key}: {reason}" + ("" if reason[-1] in ".?" else ".")
        self._faults.append(error(rule, message, annotation_path(key)))
        return ""

    def _level(self, key: str) -> str:
        if key in self._given and (reason := self._levels.unknown(self._given[key])):
            return self._refuse(key, reason, "unknown-level")
        return self._given.get(key, "")

    def _choice(self, key: str, *choices: str) -> str:
        if key in self._given and self._given[key] not in choices:
            return self._refuse(key, f"{self._given[key]!r} is neither {' nor '.join(choices)}")
        return self._given.get(key, "")

    def _movable(self) -> bool | None:
        """A wrong value may be meant as a no, so no policy fills it in."""
        if keys.MOVABLE not in self._given:
            return None
        return self._choice(keys.MOVABLE, "true", "false") == "true"

    def _count(self, key: str) -> int:
        if key in self._given and not re.fullmatch(r"[1-9][0-9]{0,8}", self._given[key]):
            self._refuse(key, f"{self._given[key]!r} is not a whole number above zero")
            return 0
        return int(self._given.get(key, 0))

    def _pin(self) -> str:
        if keys.PIN in self._given and not _LABEL_VALUE.fullmatch(self._given[keys.PIN]):
            return self._refuse(keys.PIN, f"{self._given[keys.PIN]!r} is not a label value")
        return self._given.get(keys.PIN, "")

    def _reservation(self) -> str:
        if keys.RESERVATION not in self._given:
            return ""
        try:
            return checked_reservation(self._given[keys.RESERVATION])
        except ValueError as cause:
            return self._refuse(keys.RESERVATION, str(cause))

    def _check_time_limit(self) -> None:
        try:
            if keys.TIME_LIMIT in self._given:
                parse_time_limit(self._given[keys.TIME_LIMIT])
        except ValueError as cause:
            self._refuse(keys.TIME_LIMIT, str(cause))

    def _group(self) -> bool:
        size = self._count(keys.GROUP_SIZE)
        if (keys.GROUP in self._given) != (keys.GROUP_SIZE in self._given):
            given = keys.GROUP if keys.GROUP in self._given else keys.GROUP_SIZE
            self._refuse(given, f"a group of Pods needs both {keys.GROUP} and {keys.GROUP_SIZE}")
        return bool(size and self._given.get(keys.GROUP))
