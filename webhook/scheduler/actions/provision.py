"""Asks an autoscaler for the nodes that a gang lacks, and starts the gang when they have come.

The gang stays at the gate meanwhile. A request ends when its gang starts, goes or runs out of time.
"""

import math
from dataclasses import replace

import msgspec

from webhook.fit.gang_spec import Provisioning
from webhook.fit.request import NodeRequest, TopologyRequest
from webhook.fit.search import find
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import events
from webhook.scheduler.actions.allocate import start
from webhook.scheduler.deadlines import provisioning_due_at
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gathering import whole
from webhook.scheduler.levels import required_level
from webhook.scheduler.node_request import node_request
from webhook.scheduler.operations import RequestNodes
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.state import Ordered
from webhook.wording import counted

_LABEL_SECONDS = 60.0  # a new node that has no topology by then will never have one
_LONGEST_BACK_OFF_SECONDS = 6 * 3600.0


def provision(session: Session, gang: GangInfo) -> None:
    state, settings, now = gang.state, gang.spec.provisioning, session.now
    if settings is None or now < (due_at := provisioning_due_at(gang)):
        return
    # Nothing tells an autoscaler where to put a node, so the gang takes the level that it gets.
    widest = msgspec.structs.replace(gang.spec, widen_to=required_level(gang), widen_after=0)
    placement = Placement(replace(gang, spec=widest), whole(gang), session.ledger, now)
    room, before = session.gangs.snapshot(gang), (state.ordered, state.not_ordered)
    if state.ordered and _start(session, placement, room):
        return
    answer = session.cache.node_requests.get(state.ordered.name) if state.ordered else None
    if answer and answer.is_final:
        _withdraw(session, gang, settings, answer.problem)
    elif state.ordered and now >= state.ordered.since + settings.timeout:
        late = f"they have not come in {settings.timeout:g} s"
        _withdraw(session, gang, settings, answer.problem if answer else late)
    else:
        _order(session, placement, room, settings)
    if before != (state.ordered, state.not_ordered) or due_at != provisioning_due_at(gang):
        session.sync(gang.key)


def _start(session: Session, placement: Placement, room: Snapshot) -> bool:
    gang, assignment = placement.gang, placement.on(room)
    if assignment is None or (ordered := gang.state.ordered) is None:
        return False
    if not assignment.domain.pool.levels:
        labels_due_at = min(ordered.labels_due_at, session.now + _LABEL_SECONDS)
        gang.state.ordered = ordered._replace(labels_due_at=labels_due_at)
        if session.now < labels_due_at:
            return False
    start(session, gang, placement.ranks, assignment)
    return True


def _order(session: Session, placement: Placement, room: Snapshot, settings: Provisioning) -> None:
    gang, state = placement.gang, placement.gang.state
    request = node_request(gang, settings, placement.request.pod_sets)
    nodes = state.ordered.nodes if state.ordered else _missing_nodes(placement.request, room)
    state.not_ordered = _why_not(session, placement, room, request, nodes)
    if request is None or state.not_ordered:
        session.withdraw_node_request(state)
        return
    state.ordered = state.ordered or Ordered(request.name, session.now, nodes)
    if state.ordered.request != request:
        state.ordered = state.ordered._replace(request=request)
        session.operations.append(RequestNodes(request))


def _why_not(
    session: Session, placement: Placement, room: Snapshot, request: NodeRequest | None, nodes: int
) -> str:
    state = placement.gang.state
    if request is None:
        return "it must run on nodes, or in a domain, that its pods name"
    if state.ordered:
        return ""
    if state.refusal:
        return "its pods were refused on nodes that had room"
    if find(room, placement.request) and not placement.fits(room):
        return "an autoscaler would find room on nodes that the gang can't use"
    most = request.settings.max_nodes
    if nodes > most:
        return f"it lacks {nodes}, and the policy's provisioning.maxNodes is {most}"
    states = (each.state for each in session.gangs.provisioning.values())
    if nodes + (others := sum(each.ordered.nodes for each in states if each.ordered)) > most:
        return f"{others} are on order for other gangs, and provisioning.maxNodes is {most}"
    return ""


def _missing_nodes(request: TopologyRequest, room: Snapshot) -> int:
    """Where no such node exists to go by, each pod is taken to need its own."""
    return sum(
        math.ceil(max(pods - int(room.by_node(shape).sum()), 0) / max(per_node, 1))
        for shape, pods in request.pod_sets
        for per_node in [room.fleet.ceiling(shape).most_per_node]
    )


def _withdraw(session: Session, gang: GangInfo, settings: Provisioning, why: str) -> None:
    state = gang.state
    nodes = counted(state.ordered.nodes if state.ordered else 0, "node")
    session.withdraw_node_request(state)
    pause = min(settings.timeout * 2**state.failed_orders, _LONGEST_BACK_OFF_SECONDS)
    state.failed_orders, state.next_order = min(state.failed_orders + 1, 16), session.now + pause
    state.not_ordered = f"the request for {nodes} was withdrawn, since {why.rstrip('.')}"
    message = f"The request for {nodes} is withdrawn, since {why.rstrip('.')}."
    session.tell(gang, events.PROVISIONING_FAILED, f"{message} It is made again in {pause:g} s.")
