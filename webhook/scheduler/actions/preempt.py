"""Room that pods of a lower priority hold. kube-scheduler does the preempting."""

from webhook.fit.assignment import Assignment, first_assignment, on_first_nodes
from webhook.fit.packing import freest_first
from webhook.fit.snapshot import Snapshot
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session


def preempt(session: Session, placement: Placement, snapshot: Snapshot) -> Assignment | None:
    """Free room first, and victims on as few nodes as will do."""
    gang, request = placement.gang, placement.request
    if not (gang.may_preempt and gang.waits_for_room):
        return None
    if not len(lower := session.cache.fleet.pods.below(gang.priority)):
        return None
    relieved = placement.allowed(snapshot.without(lower))
    found = first_assignment(relieved, request, placement.domains(relieved, rank_by=snapshot))
    if found is None:
        return None
    hosts = on_first_nodes(
        relieved, request, found.domain, freest_first(snapshot, request, found.domain)
    )
    return found._replace(hosts=hosts or found.hosts)
