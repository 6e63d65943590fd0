"""Where a partition, or else a whole gang, could go when one of its pods has no room."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.fit.search import fitting
from webhook.fit.snapshot import Snapshot
from webhook.placement.fits import Fit, first_fit
from webhook.placement.joining import Joiner, lacking
from webhook.placement.members import Member
from webhook.placement.phases import STUCK_SECONDS, Phase
from webhook.placement.standing import Seat, Standing, in_rank_order


class Move(NamedTuple):
    what: str
    seats: Sequence[Seat]
    fit: Fit
    evicted: tuple[Member, ...]


def stuck_seat(standing: Standing, phase: Phase, now: float) -> Seat | None:
    """A pod that the gang had room for, and for which no room is about to come free."""
    gang, table = standing.gang, standing.world.fleet.table
    nodes = filter(None, map(standing.node_of, standing.leaving))
    if gang.evicting or standing.revisions or any(table.usable[table.slots[n]] for n in nodes):
        return None
    for seat in standing.present:
        promise = standing.world.promises.get(seat.member.uid) if seat.member else None
        if promise and promise.displaced and now - promise.made >= STUCK_SECONDS:
            return seat
    is_replacement = phase is Phase.JOINING and len(standing.present) < gang.planned
    is_stuck = is_replacement and now - standing.since >= STUCK_SECONDS
    return standing.waiting[0] if is_stuck and has_lost_a_pod(standing) else None


def has_lost_a_pod(standing: Standing) -> bool:
    """A new leader can only guess what a gang had room for, and a guess must evict nothing."""
    if standing.gang.vacant:
        return True
    waiting, present = standing.waiting, standing.present
    return bool(waiting and present) and waiting[0].rank < present[-1].rank


def find_move(standing: Standing, stuck: Seat, now: float) -> Move | None:
    """Only into room that is free, or is the moving pods' own."""
    everyone = in_rank_order(standing.present, standing.waiting)
    partition = standing.partition(stuck.rank)
    if partition is not None:
        seats = [seat for seat in everyone if standing.partition(seat.rank) == partition]
        seats = in_rank_order(seats, lacking(standing, seats))
        staying = [s for s in standing.present if standing.partition(s.rank) != partition]
        evicted = _out(standing, seats)
        with standing.world.fleet.without(member.uid for member in evicted):
            fit = Joiner(standing, staying, now).fit(seats, preempt=False)
        if fit and evicted:
            return Move(f"partition {partition}", seats, fit, evicted)
    table = standing.world.fleet.table
    # A pod on a dead node never ends, and would tie its successors to this domain.
    if standing.leaving or not all(table.ready[table.slots[n]] for n in _bound(standing)):
        return None
    seats = in_rank_order(everyone, standing.expected)
    evicted = _out(standing, seats)
    uids = [member.uid for member in evicted]
    demand = standing.surrounded(standing.demand(seats, now), ignoring=uids)
    with standing.world.fleet.without(uids):
        snapshot = Snapshot(standing.world.fleet)
        fit = first_fit(snapshot, demand, fitting(snapshot, demand))
    return Move("the whole gang", seats, fit, evicted) if fit else None


def _out(standing: Standing, seats: Sequence[Seat]) -> tuple[Member, ...]:
    waiting = {member.uid for member in standing.waiting_members}
    return tuple(seat.member for seat in seats if seat.member and seat.member.uid not in waiting)


def _bound(standing: Standing) -> list[str]:
    return standing.nodes(s for s in standing.present if s.member and s.member.needs is None)
