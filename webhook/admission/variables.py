"""The `workload` and `fleet` that a CEL expression sees."""

from webhook.admission.gangs import working_roles
from webhook.capacity.fleet import Fleet
from webhook.capacity.summary import free_accelerators
from webhook.topology.families import Families, family_of
from webhook.topology.levels import BOTTOM
from webhook.workloads.objects import Json
from webhook.workloads.workload import Workload


def workload_variable(workload: Workload, families: Families) -> Json:
    working = working_roles(workload)
    return {
        "kind": workload.kind.kind,
        "name": workload.name,
        "pods": sum(role.count for role in working),
        "gangs": workload.gangs,
        "accelerators": sum(role.count * role.shape.accelerators for role in working),
        "families": sorted({family_of(f) for r in working for f in families.selected_by(r.shape)}),
        "roles": [
            {
                "name": role.name,
                "pods": role.count,
                "acceleratorsPerPod": role.shape.accelerators,
                "template": role.template,
            }
            for role in workload.roles
        ],
    }


def fleet_variable(fleet: Fleet | None, workload: Workload) -> Json:
    if fleet is None:
        return {"known": False, "largestGang": {}, "freeAccelerators": {}}
    layout = fleet.layout()
    shapes = [role.shape for role in working_roles(workload)]
    shape = max(shapes, key=lambda shape: shape.accelerators, default=None)
    counts = {"freeAccelerators": free_accelerators(fleet, layout)}
    if shape is not None:
        counts["largestGang"] = fleet.room(shape).tally(layout).free
    variable: Json = {"known": True, "largestGang": {}, "freeAccelerators": {}}
    for pool in layout.pools:
        for level in (BOTTOM, *(level.name for level in pool.levels)):
            if (depth := pool.depth_of(level)) is not None:
                for field, by_cell in counts.items():
                    most = int(by_cell[pool.cells[depth]].max())
                    variable[field][level] = max(variable[field].get(level, 0), most)
    return variable
