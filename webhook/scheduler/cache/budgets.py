"""What the scheduler keeps of a PodDisruptionBudget."""

from typing import NamedTuple

from webhook.capacity.records import PodTraits
from webhook.workloads.objects import Json, dig
from webhook.workloads.selectors import Selector, label_selector, matches


class Budget(NamedTuple):
    selector: Selector
    allowed: int  # disruptions, now
    counts_unready: bool = True  # or else an unready pod may go, whatever is allowed

    def covers(self, pod: PodTraits) -> bool:
        return matches(self.selector, dict(pod.labels))


def read_budget(budget: Json) -> Budget | None:
    """None for one that selects no pod."""
    if (selector := dig(budget, "spec", "selector")) is None:
        return None
    allowed, healthy, desired = (
        dig(budget, "status", field) or 0
        for field in ("disruptionsAllowed", "currentHealthy", "desiredHealthy")
    )
    always = dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
    return Budget(label_selector(selector), allowed, not (always or healthy >= desired > 0))
