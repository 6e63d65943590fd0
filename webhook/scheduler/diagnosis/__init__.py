"""What to tell the owner of a gang. No other tenant is ever named."""

from webhook.scheduler.diagnosis.model import Diagnosis
from webhook.scheduler.diagnosis.released import on_dead_nodes, short_of_pods, split, why_unbound
from webhook.scheduler.diagnosis.waiting import why_it_waits
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gangs import Gangs
from webhook.scheduler.status import Phase
from webhook.wording import counted


def diagnose(gangs: Gangs, gang: GangInfo, now: float) -> Diagnosis:
    found = why_unbound(gang, now) or why_it_waits(gangs, gang, now)
    if nodes := sorted({pod.node for pod in gang.unreachable}):
        return on_dead_nodes(gang, nodes, found)
    if found is None and gang.unbound:
        message = f"{counted(len(gang.unbound), 'pod')} released, and not yet bound."
        found = Diagnosis(Phase.WAITING, message)
    found = found or short_of_pods(gang, now) or split(gang)
    if found and found.phase is Phase.WAITING and _is_short(gang):
        return found._replace(phase=Phase.DEGRADED)
    return found or Diagnosis(Phase.RUNNING, "")


def _is_short(gang: GangInfo) -> bool:
    return bool(gang.state.has_run and gang.placed and gang.state.owed and not gang.revisions)
