"""From a gang's pods to its ranks."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, count

from webhook.fit.gang_spec import GangSpec
from webhook.scheduler.accounting import follow_releases
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import Owner, RoleInfo
from webhook.scheduler.cache.pods import GangKey, PodInfo, State
from webhook.scheduler.gang import GangInfo, Rank
from webhook.scheduler.ledger import Reservation, Reservations
from webhook.scheduler.state import GangState
from webhook.scheduler.status import Reason


def read_gang(
    cache: Cache,
    state: GangState,
    owner: Owner | None,
    revisions: list[GangKey],
    reserved: Reservations,
    succeeded: Collection[str],
    now: float,
) -> GangInfo | None:
    """None if it has no pod, and no workload that asks for a gang."""
    pods = list(cache.gangs.get(state.key, {}).values())
    current = owner.spec if owner else _spec_of_bare_pods(cache, pods)
    spec = current or (pods[0].spec if pods else None)
    if spec is None or state.workload is None:
        return None
    if now >= state.evicting_until:
        state.evicting = frozenset()
    going = {pod.uid for pod in pods} if owner and owner.requeued else state.evicting
    pods = [pod for pod in pods if not pod.is_bound or cache.exists(pod.node)]
    staying = [pod for pod in pods if pod.state is not State.TERMINATING and pod.uid not in going]
    follow_releases(state, staying, now)
    roles = owner.roles if owner else {}
    by_rank = _ranked(staying, roles, spec.partition_size, state.ranks, reserved)
    _note_pods(state, by_rank, succeeded, now)

    waiting, placed = [], []
    for number, pod in by_rank.items():
        if pod.state is State.GATED and pod.uid not in state.assumed:
            waiting.append(Rank(number, pod.spec.role, pod))
        else:
            placed.append(Rank(number, pod.spec.role, pod, _host(pod, reserved.get(number))))
    return GangInfo(
        cache=cache,
        state=state,
        workload=state.workload,
        owner=owner,
        spec=spec,
        exempt=current is None,
        wanted=owner.wanted if owner else spec.size,
        waiting=waiting,
        placed=placed,
        leaving=[pod for pod in pods if pod.uid not in state.ranks],
        revisions=revisions,
        requeued_at=state.queued_at,
    )


def _spec_of_bare_pods(cache: Cache, pods: list[PodInfo]) -> GangSpec | None:
    """Its first gated Pod speaks for the group. Pods of an unknown workload keep what they have."""
    specs = (cache.bare_specs[pod.uid] for pod in pods if pod.uid in cache.bare_specs)
    return next(specs, pods[0].spec if pods else None)


def _host(pod: PodInfo, reserved: Reservation | None) -> str:
    if pod.constraints is None:
        return pod.node
    host = reserved.host if reserved and reserved.reason is Reason.RELEASED else pod.node
    return host and (pod.constraints.nominated or host)


def _note_pods(
    state: GangState, by_rank: dict[int, PodInfo], succeeded: Collection[str], now: float
) -> None:
    ranks = {pod.uid: number for number, pod in by_rank.items()}
    gone = state.ranks.keys() - ranks.keys()
    if any(uid not in succeeded for uid in gone):
        state.lost_at = now
    state.most_pods = max(state.most_pods - sum(uid in succeeded for uid in gone), len(ranks))
    state.newest_pod_at = max([state.newest_pod_at, *(pod.since for pod in by_rank.values())])
    state.ranks = ranks


def _ranked(
    pods: Iterable[PodInfo],
    roles: Mapping[str, RoleInfo],
    partition_size: int,
    known: Mapping[str, int],
    reserved: Reservations,
) -> dict[int, PodInfo]:
    """In rank order. A pod with no index of its own keeps the rank that it was given, and a new one
    takes a rank that has room reserved before any other."""
    by_rank: dict[int, PodInfo] = {}
    new: list[PodInfo] = []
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
        own = role.ranks if role else range(2**31)
        if pod.partition is not None and partition_size:
            first = pod.partition * partition_size
            own = range(max(own.start, first), min(own.stop, first + partition_size))
        if own not in candidates:
            candidates[own] = chain(filter(own.__contains__, sorted(reserved)), count(own.start))
        at_home = filter(own.__contains__, on_host.get(pod.node, ()) if pod.node else ())
        by_rank[next(r for r in chain(at_home, candidates[own]) if r not in by_rank)] = pod
    return dict(sorted(by_rank.items()))
