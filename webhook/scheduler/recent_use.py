"""How many accelerators each team and person has held lately.

The scheduler counts from the start of its term. What came before is read from the records of runs.
"""

import math
from typing import NamedTuple

HALF_LIFE_SECONDS = 7 * 86_400.0  # as Slurm's PriorityDecayHalfLife


class Account(NamedTuple):
    share: str
    namespace: str  # only for work that is in no share
    user: str  # empty for the whole team
    instance_type: str


def team_account(share: str, instance_type: str) -> Account:
    return Account(share, "", "", instance_type)


def accounts(share: str, namespace: str, user: str, instance_type: str) -> tuple[Account, Account]:
    """Those that a pod is charged to: its team's, and its submitter's within that team.

    All work in no share is one team, whose people are its namespaces. Work whose submitter isn't
    known counts as one person's.
    """
    person = ("", user or "?") if share else (namespace, "")
    return team_account(share, instance_type), Account(share, *person, instance_type)


class _Average(NamedTuple):
    value: float = 0.0
    at: float = -math.inf
    held: float = 0.0  # since then

    def value_at(self, now: float) -> float:
        kept = _decay(now - self.at)
        return self.value * kept + self.held * (1 - kept)


class RecentUse:
    """Exponential moving averages, in accelerators. Who holds 8 for long enough has used 8."""

    def __init__(self) -> None:
        self._averages: dict[Account, _Average] = {}

    def of(self, account: Account, now: float) -> float:
        return self._averages.get(account, _Average()).value_at(now)

    def hold(self, account: Account, accelerators: float, now: float) -> None:
        """From now on it holds so many."""
        self._averages[account] = _Average(self.of(account, now), now, accelerators)

    def add(self, account: Account, accelerators: float, start: float, end: float) -> None:
        """It held so many more between two moments that have passed."""
        old = self._averages.get(account, _Average())
        at = max(old.at, end)
        used = accelerators * (_decay(at - end) - _decay(at - start))
        self._averages[account] = _Average(old.value_at(at) + used, at, old.held)

    def include(self, past: "RecentUse") -> None:
        """`past` holds nothing now."""
        for account, earlier in past._averages.items():
            own = self._averages.get(account, _Average())
            at = max(own.at, earlier.at)
            self._averages[account] = _Average(
                own.value_at(at) + earlier.value_at(at), at, own.held
            )


def _decay(seconds: float) -> float:
    return math.exp2(-max(seconds, 0) / HALF_LIFE_SECONDS)
