"""The room of the pods that a gang's new ones replace, after a restart or in a rollout."""

from collections.abc import Mapping, Sequence

from webhook.fit.assignment import Assignment
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.info import GangInfo, Rank
from webhook.scheduler.status import Reason


def former_hosts(gangs: Gangs, gang: GangInfo) -> list[str]:
    reserved = (gangs.ledger.of(key).values() for key in (gang.key, *gang.revisions))
    kept = [each.host for own in reserved for each in own if each.reason is Reason.REPLACEMENT]
    return kept + [pod.node for pod in gang.old_pods if pod.is_bound]


def open_to(gang: GangInfo, ranks: Sequence[Rank], plan: Assignment) -> list[str]:
    """The plan's hosts that the ranks with a pod could swap theirs for."""
    kinds = _kinds(gang, ranks, plan)
    wanted = {kind for kind, rank in zip(kinds, ranks, strict=True) if rank.pod}
    return [host for kind, host in zip(kinds, plan.hosts, strict=True) if kind in wanted]


def _kinds(gang: GangInfo, ranks: Sequence[Rank], plan: Assignment) -> list[object]:
    """Two ranks of one kind can swap hosts, and each partition stays in its domain."""
    fleet, level = gang.cache.fleet, plan.request.partition_level
    return [
        (gang.shape(rank), (level and fleet.label(host, level)) or gang.partition(rank))
        for rank, host in zip(ranks, plan.hosts, strict=True)
    ]


def rearranged(
    gang: GangInfo, ranks: Sequence[Rank], plan: Assignment, hosts: Mapping[int, str]
) -> Assignment | None:
    """The plan with some ranks on these `hosts`, if ranks that are alike can swap to allow it."""
    kinds = _kinds(gang, ranks, plan)
    spare: dict[object, list[str]] = {}
    for kind, host in zip(kinds, plan.hosts, strict=True):
        spare.setdefault(kind, []).append(host)
    for kind, rank in zip(kinds, ranks, strict=True):
        if rank.number in hosts:
            if hosts[rank.number] not in spare[kind]:
                return None
            spare[kind].remove(hosts[rank.number])
    each_rank = zip(kinds, ranks, strict=True)
    return plan._replace(hosts=[hosts.get(r.number) or spare[kind].pop(0) for kind, r in each_rank])


def over_predecessors(gangs: Gangs, gang: GangInfo, plan: Assignment) -> Assignment:
    """Each partition gets the planned hosts that its predecessor has, since pods are replaced rank
    by rank, and only there will room come free for it."""
    size = gang.spec.partition_size
    if not size or len(plan.request.pod_sets) > 1 or len(plan.hosts) % size:
        return plan
    planned = [plan.hosts[start : start + size] for start in range(0, len(plan.hosts), size)]
    homes: dict[str, set[int]] = {}
    for old in filter(None, map(gangs.infos.get, gang.revisions)):
        hosts = [(rank.number, rank.host) for rank in old.placed]
        for number, host in (*hosts, *((n, r.host) for n, r in gangs.ledger.of(old.key).items())):
            homes.setdefault(host, set()).add(number // size)
    chosen: dict[int, list[str]] = {}
    others = []
    for hosts_of_one in planned:
        partitions = (each for host in hosts_of_one for each in sorted(homes.get(host, ())))
        own = next((p for p in partitions if p < len(planned) and p not in chosen), None)
        if own is None:
            others.append(hosts_of_one)
        else:
            chosen[own] = hosts_of_one
    in_order = (chosen.get(partition) or others.pop(0) for partition in range(len(planned)))
    return plan._replace(hosts=[host for hosts_of_one in in_order for host in hosts_of_one])
