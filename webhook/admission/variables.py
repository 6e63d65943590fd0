"""The `workload` and `fleet` that a CEL expression sees."""

from webhook.admission.gangs import working_roles
from webhook.capacity.fleet import Fleet
from webhook.capacity.summary import free_accelerators
from webhook.topology.families import Families, family_of
from webhook.topology.levels import BOTTOM
from webhook.workloads.accelerators import whole
from webhook.workloads.objects import Json
from webhook.workloads.workload import Role, Workload


def workload_variable(workload: Workload, families: Families) -> Json:
    working = working_roles(workload)
    counted = {} if why_accelerators_are_unknown(workload) else {"accelerators": _total(working)}
    return counted | {
        "kind": workload.kind.kind,
        "name": workload.name,
        "pods": sum(role.count for role in working),
        "gangs": workload.gangs,
        "families": sorted({family_of(f) for r in working for f in families.selected_by(r.shape)}),
        "roles": [
            {
                "name": role.name,
                "pods": role.count,
                "template": role.template,
            }
            | (
                {}
                if role.claims.unknown_accelerators
                else {"acceleratorsPerPod": role.shape.accelerators}
            )
            for role in workload.roles
        ],
    }


def why_accelerators_are_unknown(workload: Workload) -> str:
    """They are then left out of `workload`, so that no rule takes them for none."""
    return next(filter(None, (role.claims.unknown_accelerators for role in workload.roles)), "")


def _total(roles: list[Role]) -> int:
    running = (role for role in roles if role.count)
    return whole(
        sum(r.count * r.shape.exact_accelerators + r.claims.shared_accelerators for r in running)
    )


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
