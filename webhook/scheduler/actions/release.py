"""Releases pods. What is said of that waits until their gates are seen to be gone."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

from webhook import keys
from webhook.backends.choice import BACKENDS
from webhook.capacity.layout import Domain
from webhook.fit.assignment import Assignment, pod_assignments, with_node_names
from webhook.scheduler import config, events
from webhook.scheduler.eviction.victims import why_not_requeued
from webhook.scheduler.gang.info import GangInfo, Rank, pods_of
from webhook.scheduler.gang.lifecycle import Bound, Released, Replacing, Running, Starting, Widened
from webhook.scheduler.ledger import Reservation
from webhook.scheduler.operations import Annotate, Operation, Release
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason
from webhook.topology.levels import BOTTOM
from webhook.wording import counted


def release(
    session: Session,
    gang: GangInfo,
    ranks: Sequence[Rank],
    assignment: Assignment,
    *,
    to_host: bool = False,
) -> list[Rank]:
    """Releases those of `ranks` that have a pod, and returns them with their hosts.

    With `to_host`, each pod requires its host, so that kube-scheduler preempts nowhere else.
    """
    ledger, now = session.ledger, session.now
    vacates = bool(gang.state.node_requests.open)
    session.attempt(gang.key).preempt_again_at = now  # its next pod has yet to be searched for
    partitions, levels = map(gang.partition, ranks), _pinned_levels(gang, assignment)
    each_pod = pod_assignments(session.cache.fleet, assignment, partitions, levels)
    entries, released = dict(ledger.of(gang.key)), []
    any_host_will_do = gang.spec.single and not session.cache.fleet.windows
    # Names shut out the nodes that join later, so they are only for a start that can be retried.
    names_nodes = _is_a_start(gang) and not why_not_requeued(gang)
    named = cache(partial(with_node_names, session.cache.fleet))
    for rank, pod_assignment in zip(ranks, each_pod, strict=True):
        if rank.pod is None:
            continue
        host, preferred = pod_assignment.host, pod_assignment.preferred
        if to_host and preferred.key == keys.HOSTNAME:
            pod_assignment = replace(pod_assignment, required=(*pod_assignment.required, preferred))
        if names_nodes:
            pod_assignment = replace(pod_assignment, required=named(pod_assignment.required))
        _take_over(session, gang, entries, rank.number, host)
        entries[rank.number] = Reservation(Reason.RELEASED, host, gang.footprint(rank), now)
        gang.assumed.assume(rank.pod.uid, pod_assignment, now)
        # kube-scheduler tries a nominated node first, however few of the nodes it samples.
        nominates = not (pod_assignment.required or any_host_will_do)
        session.operations.append(Release(rank.pod, pod_assignment, vacates, nominates))
        released.append(rank._replace(host=host))
    # Progress gives the pods that are still to come more time.
    until = now + config.NEXT_STAGE_SECONDS
    later = [n for n, r in entries.items() if r.reason is Reason.REPLACEMENT and r.until < until]
    entries |= {number: entries[number]._replace(until=until) for number in later}
    if later:
        session.apply(gang, Replacing({**gang.state.replacing, **dict.fromkeys(later, until)}))
    ledger.update(gang.key, entries)
    return released


def keep_for(session: Session, gang: GangInfo, ranks: Sequence[Rank], seconds: float) -> None:
    """Reserves each rank's host, for a pod that can't go there yet."""
    until = session.now + seconds
    kept = {
        rank.number: Reservation(Reason.REPLACEMENT, rank.host, gang.footprint(rank), until)
        for rank in ranks
    }
    if kept:
        session.apply(gang, Replacing({**gang.state.replacing, **dict.fromkeys(kept, until)}))
        session.ledger.update(gang.key, {**session.ledger.of(gang.key), **kept})


def keep_turn(
    session: Session, gang: GangInfo, ranks: Sequence[Rank], hosts: Sequence[str], until: float
) -> None:
    """Keeps these hosts from the gangs behind it, as they drain."""
    before = session.ledger.of(gang.key)
    entries = {number: each for number, each in before.items() if each.reason is not Reason.QUEUED}
    for rank, host in zip(ranks, hosts, strict=True):
        _swap(entries, rank.number, host)
        entries[rank.number] = Reservation(Reason.QUEUED, host, gang.footprint(rank), until)
    if entries != before:
        session.ledger.update(gang.key, entries)
        session.synced[gang.key] = None
    gang.has_passed(until, session.now)


def leave_to_kube_scheduler(session: Session, gang: GangInfo, why: str) -> None:
    """That is no start of ours, so it can't fail as one."""
    now, pods = session.now, pods_of(gang.waiting)
    for pod in pods:
        gang.assumed.assume(pod.uid, None, now)
        session.operations.append(Release(pod, None))
    if gang.state.run:
        session.apply(gang, Widened(""), Bound())
    else:
        session.apply(gang, Released(Running(queued_at=gang.queued_at, start_time=now)))
    message = f"Left {counted(len(pods), 'pod')} to kube-scheduler: {why}."
    announce(gang, gang.waiting, [events.event(gang, events.UNGATED, message)])
    session.sync(gang.key)


def announce(gang: GangInfo, released: Iterable[Rank], operations: list[Operation]) -> None:
    gang.assumed.announce(frozenset(pod.uid for pod in pods_of(released)), operations)


def topology_key(gang: GangInfo, domain: Domain) -> str:
    level = _home(gang, domain).level
    return level.key if level else ""


def annotate_domain(gang: GangInfo, domain: Domain) -> list[Operation]:
    if (owner := gang.owner) is None or owner.gangs != 1:
        return []
    key, value = topology_key(gang, domain) or owner.topology_key, _home(gang, domain).value
    if (key, value) == (owner.topology_key, owner.domain):
        return []
    return [Annotate(owner, {keys.TOPOLOGY_KEY: key, keys.DOMAIN: value})]


def _home(gang: GangInfo, domain: Domain) -> Domain:
    """The domain that it is said to be in: at its own level, or a broader one."""
    return domain.up_to(domain.pool.depth_of(gang.spec.level) or 0)


def _pinned_levels(gang: GangInfo, assignment: Assignment) -> list[str]:
    """kube-scheduler only samples a large cluster's nodes, and would scatter a wide gang over all
    of its domain. So each pod of a start is bound to the narrowest domain around its host.

    If that is a mistake, the gang is put back in the queue. Where it can't be, as when it runs
    already, a pod is bound only to what somebody asked for.
    """
    request, domain, _ = assignment
    if gang.spec.single and not (gang.owner and gang.owner.can_be_requeued):
        return []
    own = domain.up_to(domain.pool.depth_of(request.level) or 0).level
    required = [own.key if own else "", request.partition_level]
    is_a_start = _is_a_start(gang)
    can_be_taken_back = is_a_start and not why_not_requeued(gang)
    if gang.spec.level_is_default and not can_be_taken_back and _follows_nominations(gang):
        return []
    return [*required, BOTTOM] if is_a_start else required


def _follows_nominations(gang: GangInfo) -> bool:
    """YuniKorn heeds neither those nor preferences, and would split the gang at each lost pod."""
    return all(each.scheduler_name != BACKENDS["yunikorn"].scheduler for each in gang.constraints)


def _is_a_start(gang: GangInfo) -> bool:
    return isinstance(gang.state.lifecycle, Starting) and not gang.old_pods


def _swap(entries: dict[int, Reservation], number: int, host: str) -> None:
    """A rank that takes another's reserved host leaves it its own."""
    if (own := entries.get(number)) and own.host != host:
        for other, each in entries.items():
            if each.host == host and each.reason is Reason.REPLACEMENT:
                entries[other] = each._replace(host=own.host)
                return


def _take_over(
    session: Session, gang: GangInfo, entries: dict[int, Reservation], number: int, host: str
) -> None:
    """A pod may take room that was reserved for another rank, or left by another revision."""
    _swap(entries, number, host)
    for key in gang.revisions:
        theirs = session.ledger.of(key)
        left = (n for n, r in theirs.items() if r.host == host and r.reason is Reason.REPLACEMENT)
        if (taken := next(left, None)) is not None:
            session.ledger.update(key, {n: r for n, r in theirs.items() if n != taken})
            if (old := session.gangs.infos.get(key)) and old.state.run:
                ranks = {n: until for n, until in old.state.replacing.items() if n != taken}
                session.apply(old, Replacing(ranks))
            return
