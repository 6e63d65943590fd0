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
from webhook.scheduler import config, events
from webhook.scheduler.actions.allocate import start
from webhook.scheduler.gang.gathering import whole
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.levels import required_level
from webhook.scheduler.gang.state import NodeRequests, OpenRequest
from webhook.scheduler.node_request import node_request
from webhook.scheduler.operations import RequestNodes
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.wording import counted, period


def provision(session: Session, gang: GangInfo) -> None:
    settings, before, now = gang.spec.provisioning, gang.state.node_requests, session.now
    if settings is None:
        return
    # A gang that some domain could hold first waits for that to come free.
    busy_until = -math.inf if gang.fits_nowhere else gang.queued_at + settings.when_busy_after
    if not (before.open or gang.has_passed(max(busy_until, before.retry_at), now)):
        return
    # Nothing tells an autoscaler where to put a node, so the gang takes the level that it gets.
    widest = msgspec.structs.replace(gang.spec, widen_to=required_level(gang), widen_after=0)
    placement = Placement(replace(gang, spec=widest), whole(gang), session.ledger, now)
    room = session.gangs.snapshot(gang)
    if before.open and _start(session, gang, placement, room):
        return
    answer = session.cache.node_requests.get(before.open.name) if before.open else None
    if answer and answer.is_final:
        _withdraw(session, gang, settings, answer.problem)
    elif before.open and gang.has_passed(before.open.since + settings.timeout, now):
        late = f"no nodes have come in {period(settings.timeout)}"
        _withdraw(session, gang, settings, answer.problem if answer else late)
    else:
        _request(session, gang, placement, room, settings)
    if before != gang.state.node_requests:
        session.sync(gang.key)


def _start(session: Session, gang: GangInfo, placement: Placement, room: Snapshot) -> bool:
    assignment, requests = placement.on(room), gang.state.node_requests
    if assignment is None or requests.open is None:
        return False
    if not assignment.domain.pool.levels:
        due_at = min(requests.open.labels_due_at, session.now + config.NODE_LABEL_SECONDS)
        session.apply(gang, requests._replace(open=requests.open._replace(labels_due_at=due_at)))
        if not gang.has_passed(due_at, session.now):
            return False
    start(session, placement.gang, placement.ranks, assignment)
    return True


def _request(
    session: Session, gang: GangInfo, placement: Placement, room: Snapshot, settings: Provisioning
) -> None:
    request = node_request(gang, settings, placement.request.pod_sets)
    current, attempt = gang.state.node_requests.open, session.attempt(gang.key)
    nodes = current.nodes if current else _missing_nodes(placement.request, room)
    obstacle = _why_not(session, placement, room, request, nodes)
    if request is None or obstacle:
        session.withdraw_node_request(gang)
        session.apply(gang, gang.state.node_requests._replace(obstacle=obstacle))
        return
    current = current or OpenRequest(request.name, session.now, nodes)
    session.apply(gang, gang.state.node_requests._replace(open=current, obstacle=""))
    if attempt.node_request != request:
        attempt.node_request = request
        session.operations.append(RequestNodes(request))


def _why_not(
    session: Session, placement: Placement, room: Snapshot, request: NodeRequest | None, nodes: int
) -> str:
    state = placement.gang.state
    if request is None:
        return "it must run on nodes, or in a domain, that its pods name"
    if state.node_requests.open:
        return ""
    if state.refusal:
        return "its pods were refused on nodes that had room"
    if find(room, placement.request) and not placement.fits(room):
        return "an autoscaler would find room on nodes that the gang can't use"
    most = request.settings.max_nodes
    if nodes > most:
        return f"it lacks {counted(nodes, 'node')}, and provisioning.maxNodes is {most}"
    requests = (each.state.node_requests.open for each in session.gangs.provisioning.values())
    if nodes + (others := sum(each.nodes for each in requests if each)) > most:
        asked = counted(others, "node")
        return f"other gangs have asked for {asked}, and provisioning.maxNodes is {most}"
    return ""


def _missing_nodes(request: TopologyRequest, room: Snapshot) -> int:
    """Where no such node exists to go by, each pod is taken to need its own."""
    return sum(
        math.ceil(max(pods - int(room.by_node(shape).sum()), 0) / max(per_node, 1))
        for shape, pods in request.pod_sets
        for per_node in [room.fleet.ceiling(shape).most_per_node]
    )


def _withdraw(session: Session, gang: GangInfo, settings: Provisioning, why: str) -> None:
    requests = gang.state.node_requests
    nodes = counted(requests.open.nodes if requests.open else 0, "node")
    session.withdraw_node_request(gang)
    longest = config.LONGEST_NODE_REQUEST_BACK_OFF_SECONDS
    pause = min(settings.timeout * 2**requests.failures, longest)
    obstacle = f"the request for {nodes} was withdrawn, since {why.rstrip('.')}"
    failures = min(requests.failures + 1, 16)
    session.apply(gang, NodeRequests(None, failures, session.now + pause, obstacle))
    message = f"The request for {nodes} is withdrawn, since {why.rstrip('.')}."
    again = f"closeranks asks again in {period(pause)}."
    session.tell(gang, events.PROVISIONING_FAILED, f"{message} {again}")
