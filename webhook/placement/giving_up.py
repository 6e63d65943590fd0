"""The few cases in which holding a gang any longer would only do harm."""

from webhook.fit.diagnosis import shortfall
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.placement.joining import Joiner
from webhook.placement.phases import Phase, ready_units
from webhook.placement.standing import Standing
from webhook.placement.starting import least

_TOO_FEW_NODES_SECONDS = 60.0  # a node may be on its way


def why_waiting_is_useless(standing: Standing, phase: Phase, now: float) -> str | None:
    """For a gang that has just found no room."""
    fleet = standing.world.fleet
    if phase is Phase.ESCAPED:
        return "others of the gang are not held, and may be bound anywhere"
    if phase is Phase.JOINING:
        unit = ready_units(standing, now)[0]
        if standing.terms.start_when_full:
            return "there is no room, and the policy says whenFull: start"
        if not Joiner(standing, standing.present, now).options(unit)[2]:
            return "the gang's nodes no longer have the label of its level"
    if phase is not Phase.STARTING:
        return None
    demand = standing.demand(least(standing), now)
    if standing.terms.start_when_full:
        return f"the policy says whenFull: start, and it {shortfall(Snapshot(fleet), demand)}"
    # Where there are enough nodes, but not together, releasing it would only half-start it.
    for shape, pods in demand.pod_sets:
        could = int(fleet.room(shape).could.sum())
        if not could or (could < pods and now - standing.since >= _TOO_FEW_NODES_SECONDS):
            why = shortfall(IdleSnapshot(fleet), demand)
            return f"only an autoscaler can help, and it doesn't see gated pods. The gang {why}"
    return None
