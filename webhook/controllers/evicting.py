"""Evicting pods in order to place them again."""

from collections.abc import Sequence

from webhook.cluster.api import Api, ApiError
from webhook.placement.members import Member
from webhook.wording import counted
from webhook.workloads.objects import dig
from webhook.workloads.selectors import label_selector


async def budget_in_the_way(api: Api, members: Sequence[Member]) -> str | None:
    """The API server checks one eviction at a time, and half a move is worse than none."""
    path = f"/apis/policy/v1/namespaces/{members[0].gang.namespace}/poddisruptionbudgets"
    async for budget in api.items(path):
        if (selector := dig(budget, "spec", "selector")) is None:
            continue
        parsed = label_selector(selector)
        covered = sum(member.needs is None and member.matches(parsed) for member in members)
        allowed = dig(budget, "status", "disruptionsAllowed") or 0
        if covered > allowed:
            name = budget["metadata"]["name"]
            return (
                f"it takes {counted(covered, 'eviction')}, "
                f"and the disruption budget {name} allows {allowed or 'none'}"
            )
    return None


async def evict(api: Api, member: Member) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": member.name},
        "deleteOptions": {"preconditions": {"uid": member.uid}},
    }
    path = f"/api/v1/namespaces/{member.gang.namespace}/pods/{member.name}/eviction"
    try:
        await api.create(path, eviction)
    except ApiError as error:
        if error.status not in (404, 409):  # it has gone already
            raise
