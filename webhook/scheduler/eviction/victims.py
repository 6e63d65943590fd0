"""Who may be a victim, and how each is stopped.

closeranks stops only work that will come back, and only in the namespaces that have enabled it.
"""

from collections.abc import Iterable

from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import lone_job
from webhook.scheduler.eviction.model import Victim
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.info import GangInfo, Rank, pods_of
from webhook.scheduler.status import Method


def why_not_requeued(gang: GangInfo) -> str | None:
    if gang.owner is None:
        return "no controller would recreate its pods"
    if not gang.owner.can_be_requeued:
        return f"this {gang.owner.kind.kind} would not come back if closeranks stopped it"
    if not gang.cache.is_enabled(gang.key.namespace):
        return "closeranks is not enabled in its namespace"
    return None


def whole_gang(gang: GangInfo) -> Victim:
    """Suspending takes the pods at the gate too."""
    owner = gang.owner
    if owner and owner.suspend_path and not owner.kind.replaces_evicted_pods:
        return _of(gang, Method.SUSPEND, gang.placed + gang.waiting)
    return _of(gang, Method.EVICT, gang.placed)


def of_rows(gangs: Gangs, rows: Iterable[int]) -> tuple[list[Victim], list[int]]:
    """The victims that these pods belong to, and the pods that only kube-scheduler may preempt."""
    cache, victims, others = gangs.cache, dict[object, Victim](), []
    for row in rows:
        uid = cache.fleet.pods.uids[row]
        gang = gangs.infos.get(pod.gang) if (pod := cache.pods.get(uid)) else None
        if gang and not (gang.spec.single and gang.owner is None):
            if why_not_requeued(gang):
                others.append(row)
            elif gang.key not in victims:
                victims[gang.key] = whole_gang(gang)
        elif victim := _single_pod(cache, row):
            victims[uid] = victim
        else:
            others.append(row)
    return list(victims.values()), others


def _of(gang: GangInfo, method: Method, ranks: list[Rank]) -> Victim:
    return Victim(method, gang.workload.uid, tuple(pod.uid for pod in pods_of(ranks)))


def _single_pod(cache: Cache, row: int) -> Victim | None:
    pods = cache.fleet.pods
    uid, traits = pods.uids[row], pods.traits(row)
    if not (traits.owner and pods.name(row) and cache.is_enabled(traits.namespace)):
        return None
    is_alone = pod.spec.only_pod if (pod := cache.pods.get(uid)) else pods.is_alone(row)
    is_a_jobs_only_pod = is_alone and lone_job(traits)
    return Victim(Method.SUSPEND if is_a_jobs_only_pod else Method.EVICT, traits.owner.uid, (uid,))
