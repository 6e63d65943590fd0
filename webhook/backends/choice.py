"""Which backend a workload gets."""

from webhook.backends.base import Backend
from webhook.backends.coscheduling import COSCHEDULING
from webhook.backends.kai import KAI
from webhook.backends.kueue import KUEUE
from webhook.backends.volcano import VOLCANO
from webhook.backends.yunikorn import YUNIKORN
from webhook.workloads.objects import annotations, mapping
from webhook.workloads.workload import Workload

# Of those that a workload names, the first is used. Kueue may only queue for Volcano or KAI.
BACKENDS = {backend.name: backend for backend in (VOLCANO, KAI, KUEUE, COSCHEDULING, YUNIKORN)}

_EXCLUSIVE = (
    "alpha.jobset.sigs.k8s.io/exclusive-topology",
    "leaderworkerset.sigs.k8s.io/exclusive-topology",
    "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology",
)


def named_backend(workload: Workload) -> Backend | None:
    named = [backend for backend in BACKENDS.values() if backend.is_named_by(workload)]
    return next((b for b in named if b.states_level(workload)), named[0]) if named else None


def exclusive_placement(workload: Workload) -> str | None:
    """The annotation by which the workload's own operator gives each group a domain."""
    holders = [workload.annotations]
    for role in workload.roles:
        if role.path[2:]:  # a JobSet may also say it for one of its Jobs
            holders.append(annotations(mapping(workload.object, *role.path[:-2])))
    for notes in holders:
        for key in _EXCLUSIVE:
            if key in notes:
                return key
    return None
