"""Each rank's node and domains."""

from collections.abc import Iterator
from itertools import accumulate

from webhook import keys
from webhook.admission.gating import stored_spec
from webhook.capacity.fleet import Fleet
from webhook.explain.model import RankPlace
from webhook.explain.pods import ENDED, instance_of, state_of
from webhook.fit.search import domains_of
from webhook.workloads.objects import Json, annotations, dig, labels, name_of
from webhook.workloads.workload import Role, Workload


def rank_places(workload: Workload, pods: list[Json], fleet: Fleet | None) -> list[RankPlace]:
    """In rank order, for each run or replica group. A pod that has ended is left out once another
    has its rank."""
    found = sorted(
        _places(workload, pods, fleet),
        key=lambda each: (each.gang, each.rank is None, each.rank, each.pod),
    )
    live = {(each.gang, each.rank) for each in found if each.state not in ENDED}
    return [each for each in found if each.state not in ENDED or (each.gang, each.rank) not in live]


def _places(workload: Workload, pods: list[Json], fleet: Fleet | None) -> Iterator[RankPlace]:
    roles = [role for role in workload.roles if role.in_gang] or workload.roles
    firsts = accumulate((role.count for role in roles), initial=0)
    first_rank = {role.name: first for role, first in zip(roles, firsts, strict=False)}
    for pod in pods:
        role, node = _role_of(pod, roles), dig(pod, "spec", "nodeName") or ""
        index = _index_of(pod, role) if role else None
        # Whoever may not read nodes has what the pod was told.
        told = annotations(pod).get(keys.DOMAINS, "").split("/")
        domains = domains_of(fleet, node) if fleet else filter(None, told)
        yield RankPlace(
            rank=first_rank[role.name] + index if role and index is not None else None,
            role=role.name if role else "",
            gang="/".join(filter(None, instance_of(workload, pod))),
            pod=name_of(pod),
            state=state_of(pod),
            node=node,
            domains=list(domains) if node else [],
        )


def _role_of(pod: Json, roles: list[Role]) -> Role | None:
    if spec := stored_spec(pod):
        return next((role for role in roles if role.name == spec.role), None)
    values = {value.lower() for value in labels(pod).values()}
    named = [role for role in roles if len(roles) == 1 or role.name.lower() in values]
    return named[0] if len(named) == 1 else None


def _index_of(pod: Json, role: Role) -> int | None:
    parts = [(labels(pod).get(key, ""), factor) for key, factor in role.rank_labels]
    if not all(text.isdecimal() for text, _ in parts) or not (parts or role.count == 1):
        return None
    return max(sum(int(text) * factor for text, factor in parts) - role.first_index, 0)
