"""What the live page is drawn from."""

from typing import Protocol

from webhook.explain.accounts import Evidence, explain_evidence
from webhook.explain.model import Explanation
from webhook.explain.ranks import rank_places
from webhook.policy.policy_set import PolicySet
from webhook.views.reading import Reading
from webhook.views.shares import Shares


class Source(Protocol):
    """Its methods raise InputError for what the reader asked wrongly or may not see."""

    @property
    def name(self) -> str: ...

    @property
    def now(self) -> float: ...

    @property
    def lost(self) -> str:
        """Empty while it is up to date, and else since when and why it is not."""

    async def reading(self, *, with_moves: bool = False) -> Reading: ...

    async def shares(self) -> Shares: ...

    async def explanation(self, namespace: str, kind: str, name: str) -> Explanation: ...


def explain_with_ranks(evidence: Evidence, policies: PolicySet) -> Explanation:
    """They are left out until one has a node."""
    account = explain_evidence(evidence, policies)
    ranks = rank_places(evidence.workload, evidence.pods, evidence.fleet)
    if any(each.node for each in ranks):
        account.ranks = ranks
    return account
