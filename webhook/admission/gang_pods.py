"""A new pod with the gang label. Its template may be old, so its workload has the last word."""

import math

from webhook.admission.owned_pod import OwnedPod
from webhook.admission.plan.requested_spec import asks_for_a_level, is_independent
from webhook.admission.time_limit import stated_limit
from webhook.fit.gang_spec import GangSpec
from webhook.workloads.kinds import Kinds
from webhook.workloads.kinds.batch import CRON_JOB


def is_no_gang_any_longer(owned: OwnedPod | None, stored: GangSpec | None) -> bool:
    """Earlier releases stored the templates of independent workloads as those of gangs."""
    if stored and stored.independent:
        return True
    if owned is None or owned.is_owner_unseen or owned.subject.annotations.serving:
        return False
    is_placed_by_a_backend = stored is None and owned.subject.named_backend
    return not is_placed_by_a_backend and is_independent(owned.subject, owned.policy)


def has_the_default_level(owned: OwnedPod | None, stored: GangSpec | None, kinds: Kinds) -> bool:
    """The watches may show only a child of its workload, which has none of the annotations."""
    if owned and not owned.is_owner_unseen:
        is_the_top = kinds.owner(owned.subject.workload.object) in (None, CRON_JOB)
        if is_the_top:
            return not asks_for_a_level(owned.subject, owned.policy)
    return stored is not None and stored.level_is_default


def needs_protection(owned: OwnedPod | None, stored: GangSpec | None) -> bool:
    """From autoscalers. Without a spec it isn't gated: a backend places it, or it has no nodes."""
    if owned is None:
        return stored is not None and not stored.disruptable
    workload = owned.subject.workload
    if stored and stored.kind != workload.kind.resource:
        return not stored.disruptable
    ends = not owned.kind.endless or stated_limit(workload, owned.pod.roles[0]) < math.inf
    is_in_a_gang = stored or owned.is_owner_unseen or owned.subject.gang
    return bool(is_in_a_gang) and owned.policy.spec.provisioning.protects(ends=ends)
