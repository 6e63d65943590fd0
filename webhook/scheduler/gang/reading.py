"""From a gang's pods to its ranks."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, count

from webhook.fit.gang_spec import GangSpec
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import Owner, RoleInfo
from webhook.scheduler.cache.pods import GangKey, PodInfo, State
from webhook.scheduler.gang.assumed import AssumedPods
from webhook.scheduler.gang.info import GangInfo, Rank, pods_of
from webhook.scheduler.gang.lifecycle import Evicting, GangState
from webhook.scheduler.gang.state import PodHistory
from webhook.scheduler.ledger import Reservation, Reservations
from webhook.scheduler.status import Reason
from webhook.scheduler.timers import Timers


def read_gang(
    cache: Cache,
    state: GangState,
    assumed: AssumedPods,
    owner: Owner | None,
    revisions: list[GangKey],
    reserved: Reservations,
    timers: Timers,
    now: float,
) -> GangInfo | None:
    """None if it has no pod, and no workload that asks for a gang."""
    pods = list(cache.gangs.get(state.key, {}).values())
    current = owner.spec if owner else _spec_of_bare_pods(cache, pods)
    spec = current or (pods[0].spec if pods else None)
    if spec is None or state.workload is None:
        return None
    pods = [pod for pod in pods if not pod.is_bound or cache.exists(pod.node)]
    evicted = state.lifecycle.pods if isinstance(state.lifecycle, Evicting) else ()
    live = [] if owner and owner.requeued else [p for p in pods if p.state is not State.TERMINATING]
    assumed.follow(live, now)  # an eviction may yet be refused, and a release must then go on
    staying = [pod for pod in live if pod.uid not in evicted]
    roles = owner.roles if owner else {}
    by_rank = _ranked(staying, roles, spec.partition_size, state, reserved)

    waiting, placed = [], []
    for number, pod in by_rank.items():
        if pod.state is State.GATED and pod.uid not in assumed:
            waiting.append(Rank(number, pod.spec.role, pod))
        else:
            placed.append(Rank(number, pod.spec.role, pod, _host(pod, reserved.get(number))))
    ranked = {pod.uid for pod in staying}
    return GangInfo(
        cache=cache,
        timers=timers,
        state=state,
        assumed=assumed,
        workload=state.workload,
        owner=owner,
        spec=spec,
        is_unmanaged=current is None or current.independent,
        wanted=owner.wanted if owner else spec.size,
        waiting=waiting,
        placed=placed,
        leaving=[pod for pod in pods if pod.uid not in ranked],
        revisions=revisions,
    )


def pod_history(
    gang: GangInfo, succeeded: Collection[str], *, lost_its_owner: bool, now: float
) -> PodHistory:
    before = gang.state.pods
    ranks = {r.pod.uid: r.number for r in chain(gang.waiting, gang.placed) if r.pod}
    if isinstance(gang.state.lifecycle, Evicting):  # which may yet be refused
        named = (pod.uid for pod in gang.leaving if pod.state is not State.TERMINATING)
        ranks |= {uid: before.ranks[uid] for uid in named if uid in before.ranks}
    gone = before.ranks.keys() - ranks.keys()
    has_lost = lost_its_owner or any(uid not in succeeded for uid in gone)
    is_wanted = gang.wanted and not (gang.owner and gang.owner.requeued)
    pods = pods_of(chain(gang.waiting, gang.placed))
    return PodHistory(
        ranks=ranks,
        newest_at=max([before.newest_at, *(pod.since for pod in pods)]),
        lost_at=now if has_lost else before.lost_at,
        most=max(before.most - sum(uid in succeeded for uid in gone), len(ranks)),
        priority=gang.priority,
        unreachable_since=min(before.unreachable_since, now) if gang.unreachable else math.inf,
        unwanted_since=math.inf if is_wanted else min(before.unwanted_since, now),
    )


def _spec_of_bare_pods(cache: Cache, pods: list[PodInfo]) -> GangSpec | None:
    """Its first gated Pod speaks for the group. Pods of an unknown workload keep what they have."""
    specs = (cache.bare_specs[pod.uid] for pod in pods if pod.uid in cache.bare_specs)
    return next(specs, pods[0].spec if pods else None)


def _host(pod: PodInfo, reserved: Reservation | None) -> str:
    if pod.constraints is None:
        return pod.node
    host = reserved.host if reserved and reserved.reason is Reason.RELEASED else pod.node
    # A pod that is still seen at the gate may have a nomination that its release withdraws.
    nominated = pod.constraints.nominated if pod.state is State.RELEASED else ""
    return host and (nominated or host)


def _ranked(
    pods: Iterable[PodInfo],
    roles: Mapping[str, RoleInfo],
    partition_size: int,
    state: GangState,
    reserved: Reservations,
) -> dict[int, PodInfo]:
    """In rank order. A pod with no index of its own keeps the rank that it was given, and a new one
    takes a rank that has room reserved, or has lost its pod, before any other."""
    by_rank: dict[int, PodInfo] = {}
    new, known = list[PodInfo](), state.pods.ranks
    for pod in pods:
        role = roles.get(pod.spec.role)
        rank = role.rank_of(pod) if role else None
        # Where there are several roles, a change of one's size moves the ranks of the next.
        if rank is None and (role is None or len(roles) == 1 or known.get(pod.uid) in role.ranks):
            rank = known.get(pod.uid)
        if rank is None or by_rank.setdefault(rank, pod) is not pod:
            new.append(pod)

    on_host: dict[str, list[int]] = {}
    for rank, reservation in sorted(reserved.items()) if new else ():
        on_host.setdefault(reservation.host, []).append(rank)
    candidates: dict[range, Iterator[int]] = {}
    for pod in sorted(
        new, key=lambda pod: (not pod.node, pod.partition is None, pod.since, pod.uid)
    ):
        role = roles.get(pod.spec.role)
        # A Deployment that has been scaled down may have kept its highest ranks.
        own = role.ranks if role and len(roles) > 1 else range(2**31)
        if pod.partition is not None and partition_size:
            first = pod.partition * partition_size
            own = range(max(own.start, first), min(own.stop, first + partition_size))
        if own not in candidates:
            former = chain(*map(sorted, (reserved, state.replacing, known.values())))
            candidates[own] = chain(filter(own.__contains__, former), count(own.start))
        at_home = filter(own.__contains__, on_host.get(pod.node, ()) if pod.node else ())
        by_rank[next(r for r in chain(at_home, candidates[own]) if r not in by_rank)] = pod
    return dict(sorted(by_rank.items()))
