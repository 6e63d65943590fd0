"""What to tell the owner of a gang. No other tenant is ever named."""

from webhook.scheduler.diagnosis.model import Diagnosis
from webhook.scheduler.diagnosis.released import (
    missing_pods,
    on_dead_nodes,
    on_unwell_nodes,
    split,
    why_unbound,
)
from webhook.scheduler.diagnosis.waiting import why_it_waits
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.lifecycle import Running
from webhook.scheduler.gang.nodes import is_a_node
from webhook.scheduler.session import Session
from webhook.scheduler.status import Phase
from webhook.wording import counted


def diagnose(session: Session, gang: GangInfo) -> Diagnosis:
    now = session.now
    if gang.state.eviction and is_a_node(gang.state, gang.cache):
        return Diagnosis(Phase.WAITING, "Work is being taken off this node.")
    found = why_unbound(session, gang) or why_it_waits(session, gang)
    if nodes := sorted({pod.node for pod in gang.unreachable}):
        return on_dead_nodes(session, gang, nodes, found)
    if found is None and gang.unbound:
        message = f"{counted(len(gang.unbound), 'pod')} released, and not yet bound."
        found = Diagnosis(Phase.WAITING, message)
    found = found or missing_pods(gang, now) or on_unwell_nodes(gang) or split(gang)
    if found and found.phase is Phase.WAITING and _lacks_pods(gang):
        return found._replace(phase=Phase.DEGRADED)
    return found or Diagnosis(Phase.RUNNING, "")


def _lacks_pods(gang: GangInfo) -> bool:
    has_run = isinstance(gang.state.run, Running)
    return bool(has_run and gang.placed and gang.state.replacing and not gang.revisions)
