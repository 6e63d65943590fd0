"""Keeps a domain for a gang that has waited too long, so that smaller ones can't starve it."""

import numpy as np

from webhook.capacity.records import RESIDENT
from webhook.fit.assignment import on_first_nodes
from webhook.fit.packing import freest_first
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gathering import next_ranks
from webhook.scheduler.ledger import Reservation
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason

_PATIENCE_SECONDS = 3600.0
_MOST_TRIED = 8


def reserve(session: Session) -> None:
    """For the first in line on each instance type. More would idle the fleet."""
    gangs, fleet, now = session.gangs, session.cache.fleet, session.now
    starving = gangs.queue.waiting_since(now - session.reserve_after_seconds, _MOST_TRIED)
    open_nodes = fleet.table.usable.copy()
    kept = set()
    for gang in starving:
        with session.guarding(gang.key):
            if _keep(session, gang, open_nodes):
                kept.add(gang.key)
    for key in set(session.ledger.holders(Reason.QUEUED)) - kept:
        gangs.give_back_kept_room(key)
        session.synced[key] = None


def _keep(session: Session, gang: GangInfo, open_nodes: np.ndarray) -> bool:
    fleet, now, ledger = session.cache.fleet, session.now, session.ledger
    ranks = next_ranks(gang, now)
    if not (ranks and gang.waits_for_room and open_nodes.any()):
        return False
    placement = Placement(gang, ranks, ledger, now, beside=gang.placed)
    free = ledger.snapshot((gang.key, *gang.revisions))
    drained = placement.allowed(free.without(fleet.pods.below(RESIDENT)).only(open_nodes))
    entries = dict(ledger.of(gang.key))
    old = [each for each in entries.values() if each.reason is Reason.QUEUED]
    until = old[0].until if old else now + _PATIENCE_SECONDS
    if old and now < until and (same := placement.on(drained)):
        hosts: list[str] | None = same.hosts
        domain = same.domain
    else:
        before = {fleet.table.slots.get(each.host) for each in old}
        domains = sorted(
            placement.domains(drained, rank_by=free),
            key=lambda d: not before.isdisjoint(d.slots.tolist()),
        )
        for domain in domains:
            order = freest_first(free, placement.request, domain)
            if hosts := on_first_nodes(drained, placement.request, domain, order):
                break
        else:
            return False
        until = now + _PATIENCE_SECONDS
    entries = {n: each for n, each in entries.items() if each.reason is not Reason.QUEUED}
    for rank, host in zip(ranks, hosts or (), strict=True):
        entries[rank.number] = Reservation(Reason.QUEUED, host, gang.footprint(rank), until)
    if entries != ledger.of(gang.key):
        ledger.update(gang.key, entries)
        session.synced[gang.key] = None
        session.timers.set(gang.key, until)
    open_nodes[domain.pool.slots] = False
    return True
