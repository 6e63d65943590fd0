"""Which workloads are gangs, and which of their roles belong."""

from webhook import keys
from webhook.admission.annotations import Annotations
from webhook.policy.policy_set import PolicySet
from webhook.topology.levels import FAILURE_DOMAIN_KEYS, Levels
from webhook.workloads.affinity import PodTerm
from webhook.workloads.workload import Role, Workload

_SITES = FAILURE_DOMAIN_KEYS - {keys.HOSTNAME}


def working_roles(workload: Workload) -> list[Role]:
    """The roles with accelerators or fabric. Where there are none, all but launchers and heads."""
    roles = workload.roles
    if len(roles) == 1 and not roles[0].coordinator:
        return roles.copy()
    equipped = [role for role in roles if role.is_equipped]
    return equipped or [role for role in roles if not role.coordinator]


def gang_roles(workload: Workload, annotations: Annotations, policies: PolicySet) -> list[Role]:
    """Empty if the workload is no gang."""
    roles = working_roles(workload)
    pods = sum(role.count for role in roles)
    if annotations.opts_in and pods < 2:
        # A workload that scales needs its affinity before it has a second pod.
        return roles if workload.kind.scales else []
    # Nothing is known of where a group that is scaled to zero will find room.
    roles = [role for role in roles if role.count]
    if annotations.opts_in:
        return roles
    if pods < 2 or workload.work_queue or is_serving(workload, annotations):
        return []
    roles = [role for role in roles if _shows_need(role, policies)]
    return roles if sum(role.count for role in roles) > 1 else []


def placed_roles(stored: Workload) -> list[Role]:
    """Those that admission has put in a gang, or else has given a hint."""
    in_gang = [role for role in stored.roles if role.in_gang]
    if in_gang or keys.GANG_SIZE not in stored.annotations:
        return in_gang
    return [role for role in stored.roles if keys.INJECTED in role.annotations]


def is_only_hinted(stored: Workload) -> bool:
    return any(not role.in_gang for role in placed_roles(stored))


def is_serving(workload: Workload, annotations: Annotations) -> bool:
    for role in workload.roles:
        for term in role.terms.parting:
            if term.key != keys.HOSTNAME and role.is_selected_by(term):
                return True
    return annotations.serving


def own_network_term(role: Role, levels: Levels) -> PodTerm | None:
    """The role's own podAffinity on a network key."""
    terms = [t for t in role.terms.affinity if t.key in levels.network_keys]
    return strictest(terms, levels) if terms else None


def strictest(terms: list[PodTerm], levels: Levels) -> PodTerm | None:
    """Required before preferred, then narrow before broad."""
    found = None
    for term in [term for term in terms if term.required] or terms:
        if found is None or (term.key != found.key and levels.may_contain(found.key, term.key)):
            found = term
    return found


def conflict(role: Role, levels: Levels) -> str | None:
    """Why a required term of ours might leave the role's pods with nowhere to go."""
    for term in role.terms.affinity:
        # A placed pod counts only if it matches all required terms at once.
        if term.required and term.key not in levels.network_keys and not role.is_selected_by(term):
            return "its own podAffinity follows other pods"
    for term in role.terms.parting:
        if term.required and term.key != keys.HOSTNAME and role.is_selected_by(term):
            return f"its pods must be apart on {levels.name(term.key)}"
    return None


def uncountable(role: Role, roles: list[Role], levels: Levels) -> str | None:
    """Why the index can't tell where the role's pods fit."""
    if role.claims.uncountable:
        return role.claims.uncountable
    if role.unreadable:
        return "a resource quantity can't be read"
    for term in role.terms.affinity:
        if term.key in levels.network_keys and not role.is_selected_by(term):
            return "its own podAffinity follows other pods"
        if term.required and term.key not in levels.network_keys and term.key not in _SITES:
            return f"it has its own podAffinity on {term.key!r}"
    for term in role.terms.anti_affinity:
        is_within = any(other.is_selected_by(term) for other in roles)
        if term.required and term.key != keys.HOSTNAME and is_within:
            return f"its roles must be apart on {term.key!r}"
    return None


def _shows_need(role: Role, policies: PolicySet) -> bool:
    if role.is_equipped:
        return True
    return (
        any(
            family in policies.families.levels
            for family in policies.families.selected_by(role.shape)
        )
        or any(r.key in policies.levels.network_keys for r in role.shape.requirements())
        or own_network_term(role, policies.levels) is not None
    )
