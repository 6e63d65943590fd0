"""What to tell the owner of a gang that isn't running whole."""

from typing import NamedTuple

from webhook.fit.diagnosis import shortfall
from webhook.fit.search import find
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.placement.joining import Joiner
from webhook.placement.notices import STUCK, WAITING
from webhook.placement.phases import STUCK_SECONDS, Phase, ready_units
from webhook.placement.regrouping import has_lost_a_pod
from webhook.placement.reservations import Reservations
from webhook.placement.standing import Standing
from webhook.placement.starting import confines, least, least_demand, whole
from webhook.wording import counted

_TIED = "pods that are still there, or still ending, tie it"


class Wait(NamedTuple):
    reason: str
    message: str


def why_waiting(
    standing: Standing, phase: Phase, reservations: Reservations, now: float
) -> Wait | None:
    if stuck := _why_stuck(standing, now):
        return Wait(STUCK, stuck)
    with standing.world.promises.holds_lifted(standing.gang, *standing.revisions):
        match phase:
            case Phase.BLOCKED:
                return Wait(WAITING, f"The gang is held: {standing.obstacle()}.")
            case Phase.GATHERING:
                return _why_gathering(standing)
            case Phase.STARTING:
                with reservations.as_at(standing.turn):
                    return _why_not_started(standing, reservations, now)
            case Phase.JOINING:
                return _why_not_joined(standing, now)
    return None


def _why_stuck(standing: Standing, now: float) -> str | None:
    for member in standing.unbound:
        promise, needs = standing.world.promises.get(member.uid), member.needs
        if now - (promise.made if promise else member.since) < STUCK_SECONDS:
            continue
        if promise and promise.refusal:
            return f"Pod {member.name} can't be released: {promise.refusal}"
        if needs and needs.complaint and not needs.nominated:
            if promise and promise.displaced:
                return (
                    f"Pod {member.name} has lost its host, and its domain has no other room. "
                    f"The next room there is kept for it.{_about_regrouping(standing)}"
                )
            return f"Pod {member.name} is released, but the scheduler says: {needs.complaint}"
    return None


def _why_gathering(standing: Standing) -> Wait | None:
    if not standing.wanted:
        why = "its workload is suspended, gone or can't be read"
        return Wait(WAITING, f"The gang's size isn't known: {why}.")
    have, wanted = len(standing.waiting) + len(standing.present), standing.wanted
    if have >= wanted:
        return None  # it is being scaled or moved, which takes a moment
    return Wait(WAITING, f"The gang has {have} of its {wanted} pods, and waits for the rest.")


def _why_not_started(standing: Standing, reservations: Reservations, now: float) -> Wait:
    fleet, terms = standing.world.fleet, standing.terms
    demand = standing.surrounded(least_demand(standing, now))
    widest = standing.demand(least(standing), standing.widens_at())
    if find(IdleSnapshot(fleet), widest) is None:
        why = shortfall(IdleSnapshot(fleet), widest)
        remedy = "Add nodes, or create it anew so that a broader level is chosen."
        return Wait(STUCK, f"No domain could hold the gang even if empty: it {why}. {remedy}")
    bounds = confines(fleet, demand, standing.anchors(), terms.limit)
    if bounds == []:
        where = f"a {fleet.levels.name(terms.limit)} domain in which it can't run"
        return Wait(WAITING, f"The gang can't start: {_TIED} to {where}.")
    clauses = [shortfall(Snapshot(fleet), demand, bounds[0] if bounds else None)]
    if demand.pods < (size := len(whole(standing))):
        clauses.append(f"only a domain that could one day hold all {size} will do")
    if bounds:
        clauses.append(f"{_TIED} to that domain")
    if kept := reservations.kept_for(standing.turn):
        clauses.append(f"{kept} is kept for it as it drains")
    elif reservations.any_before(standing.turn):
        clauses.append("some room is kept for a gang that is ahead of it")
    if demand.broadest != terms.limit:
        level = fleet.levels.name(terms.limit) or "any nodes"
        clauses.append(f"it may widen to {level} after {terms.widen_after:g} s")
    return Wait(WAITING, f"The gang {'; '.join(clauses)}.")


def _why_not_joined(standing: Standing, now: float) -> Wait:
    unit = ready_units(standing, now)[0]
    _, demand, domains = Joiner(standing, standing.present, now).options(unit)
    pods = counted(len(standing.waiting), "pod")
    if not domains:
        return Wait(STUCK, f"{pods} can't join the gang, whose nodes lack its level's label.")
    why = shortfall(Snapshot(standing.world.fleet), demand, domains[-1])
    partition = standing.partition(unit[0].rank)
    subject = "the next" if partition is None else f"partition {partition}"
    message = f"{pods} can't join the gang: {subject} {why}."
    if len(standing.present) >= standing.gang.planned:
        return Wait(WAITING, message)
    is_ending = standing.leaving or standing.revisions
    if is_ending or now - standing.since < STUCK_SECONDS:
        return Wait(WAITING, f"{message} It comes first for the next room there.")
    if standing.terms.regroup and not has_lost_a_pod(standing):
        message += " Nothing is evicted, since no pod of it is known to have been lost."
        return Wait(STUCK, message)
    return Wait(STUCK, f"{message}{_about_regrouping(standing)}")


def _about_regrouping(standing: Standing) -> str:
    if not standing.terms.regroup:
        return " Nothing is evicted, since the policy says onFailure: keep."
    obstacle = standing.gang.regroup_obstacle
    return f" It can't be regrouped: {obstacle}." if obstacle else ""
