"""The reasons for a gang's level and its domain."""

from collections.abc import Iterator
from dataclasses import replace

from webhook import keys
from webhook.admission.gangs import is_serving, own_network_term
from webhook.admission.gating import stored_spec
from webhook.admission.plan.model import Colocation
from webhook.admission.room import open_room
from webhook.admission.subject import Subject
from webhook.capacity.layout import Domain
from webhook.explain.model import Candidate, DomainChoice, LevelChoice
from webhook.fit.gang_spec import GangSpec
from webhook.fit.request import TopologyRequest
from webhook.fit.search import pools_for
from webhook.fit.snapshot import Snapshot
from webhook.scheduler.status import Status
from webhook.topology.levels import BOTTOM, Levels, depth_of
from webhook.wording import counted, period
from webhook.workloads.workload import Workload

_CANDIDATES_SHOWN = 5
_ABOUT_THE_LEVEL = ("corrected-key", "wider-level", "weakened-affinity")
_STRATEGIES = {
    "best-fit": "Best fit takes the tightest domain that has room, so that large ones stay whole.",
    "most-free": "The policy takes the domain with the most room.",
}


def gang_spec_of(placed: Workload) -> GangSpec | None:
    """None unless its pods are gated."""
    found = (stored_spec(role.template) for role in placed.roles)
    return next((spec for spec in found if spec and not spec.independent), None)


def level_choice(
    subject: Subject, placed: Workload, plan: Colocation | None, settled: str | None
) -> LevelChoice | None:
    """`subject` is as its owner wrote it. `plan` is what admission would decide now, if known.

    `settled` is the key that it was released at: empty if unknown, and None before its release.
    """
    spec, levels = gang_spec_of(placed), subject.policies.levels
    key = placed.annotations.get(keys.TOPOLOGY_KEY) or (spec.level if spec else "")
    is_open = bool(spec) and settled is None
    if is_open and subject.annotations.level:  # which the scheduler reads again until then
        key = (plan and plan.key) or _key_beside(key, subject.annotations.level, levels)
    key = settled or key
    if not key:
        return None
    affinity = [t for role in placed.roles for t in role.terms.affinity]
    own = [term.required for term in affinity if term.key == key]
    why = list(_why_this_level(subject, placed, key, plan, is_open))
    if spec and spec.widen_to is not None:
        after = f" after {period(spec.widen_after)}" if spec.widen_after else ""
        why.append(
            f"With no room, it widens to {levels.name(spec.broadest_level) or 'any nodes'}{after}."
        )
    if not (own or spec):
        return LevelChoice(levels.name(key), key, "delegated", why)
    # A level that was settled after admission is in no term: the gate holds the gang to it.
    is_required = any(own) or not own
    return LevelChoice(levels.name(key), key, "required" if is_required else "preferred", why)


def _key_beside(key: str, level: str, levels: Levels) -> str:
    """The key of `level` in a hierarchy that has `key`, for when the nodes aren't known."""
    alike = (h.levels for h in levels.hierarchies if depth_of(key, h.levels) is not None)
    found = (each.key for path in alike for each in path if level in (each.name, each.key))
    return next(found, key)


def _why_this_level(
    subject: Subject, placed: Workload, key: str, plan: Colocation | None, is_open: bool
) -> Iterator[str]:
    levels, policy = subject.policies.levels, placed.annotations.get(keys.POLICY)
    own = next(filter(None, (own_network_term(role, levels) for role in subject.gang)), None)
    if (native := subject.native_group.key) and not (own and own.key == key):
        asker, asked = "Its Kubernetes group", native
    elif own:
        asker, asked = "Its own podAffinity", own.key
    elif subject.annotations.level:
        asker, asked = f"Its annotation {keys.LEVEL}", subject.annotations.level
    elif subject.policy and subject.policy.name == policy:
        asker, asked = f"The policy {policy!r}", subject.policy.spec.colocate.level
    else:
        yield f"The policy {policy!r} chose it."
        return
    meaning = _what_bottom_means(subject, plan) if asked == BOTTOM and plan else ""
    request = f"asks for the level {levels.name(asked)}{meaning}"
    if plan and plan.key == key:
        yield f"{asker} {request}."
        yield from (found.text for found in plan.findings if found.rule in _ABOUT_THE_LEVEL)
    elif asked in (key, levels.name(key)) or (asked == BOTTOM and not (plan and plan.key)):
        yield f"{asker} {request}."
    else:
        yield f"It was {'admitted' if is_open else 'released'} at {levels.name(key)}."
        yield f"{asker} now {request}{', which counts at its release' if is_open else ''}."


def _what_bottom_means(subject: Subject, plan: Colocation) -> str:
    name = subject.policies.levels.name(plan.key_of(BOTTOM))
    if plan.doubt or not name:
        return ""
    if subject.context.fleet:
        return f", which is {name} on its nodes"
    table = subject.policies.families
    families = sorted({family for role in subject.gang for family in table.selected_by(role.shape)})
    return f", which is {name} on {', '.join(families)}" if families else ""


def domain_choice(
    subject: Subject, placed: Workload, plan: Colocation | None, status: Status | None, key: str
) -> DomainChoice:
    fleet, spec = subject.context.fleet, gang_spec_of(placed)
    value = placed.annotations.get(keys.DOMAIN, "")
    if status and placed.gangs == 1:
        value = status.domain
    choice = DomainChoice(value, [])
    if subject.annotations.pin:
        choice.why.append(f"Its annotation {keys.PIN} pins it to {subject.annotations.pin}.")
    elif placed.gangs > 1 and spec:
        choice.why.append("Each replica gets its own, when its pods are released.")
    elif value and (picker := spec or (plan and plan.topology_request)):
        choice.why.append(_STRATEGIES[picker.strategy])
    elif spec:
        when = "It gets one when it is released." if status else "No domain had room at admission."
        choice.why.append(f"{when} closeranks takes the first that has room.")
    elif not value:
        choice.why.append(_why_no_domain(subject, plan))
    if fleet and plan and plan.topology_request:
        room = open_room(subject, fleet).snapshot
        found = _candidates(room, replace(plan.topology_request, level=key), value)
        choice.candidates, choice.domains = found[:_CANDIDATES_SHOWN], len(found)
    return choice


def _why_no_domain(subject: Subject, plan: Colocation | None) -> str:
    if plan and not subject.context.fleet:
        return "A domain is picked from the nodes. Give --nodes or --cluster."
    return "Admission picked none, so the first pod to be scheduled decides."


def _candidates(snapshot: Snapshot, request: TopologyRequest, chosen: str) -> list[Candidate]:
    """The chosen one, those with room from the tightest up, then those that come closest."""
    layout, pools = pools_for(snapshot.fleet, request)
    shape, pods = request.pod_sets[0]
    free_now, could = snapshot.by_cell(shape, layout), snapshot.fleet.ceiling(shape).over(layout)[0]
    found = []
    for pool in pools:
        if not (depth := pool.depth_of(request.level)):
            continue
        free, total = free_now[pool.cells[depth]], could[pool.cells[depth]]
        found += [
            Candidate(Domain(pool, depth, number).value, pool.instance_type, room, when_idle)
            for number, (room, when_idle) in enumerate(
                zip(free.tolist(), total.tolist(), strict=True)
            )
            if when_idle
        ]

    def order(each: Candidate) -> tuple[bool, bool, bool, int, str]:
        too_small, is_full = each.room_when_idle < pods, each.room < pods
        return each.domain != chosen, too_small, is_full, abs(each.room - pods), each.domain

    return sorted(found, key=order)


def why_no_gang(subject: Subject) -> str | None:
    """None for a workload that admission takes for a gang."""
    workload, annotations, policy = subject.workload, subject.annotations, subject.policy
    pods = sum(role.count for role in workload.roles)
    opt_in = f"The annotation {keys.LEVEL} opts it in."
    if workload.kind.template == "checked":
        if workload.kind.makes == ("Job",):
            return "Each Job that it makes is placed on its own, when it is created."
        return f"A {workload.kind.kind} is checked against the policies, but never placed."
    if annotations.skip:
        return f"It has the annotation {keys.SKIP}."
    if policy is None:
        return "No PlacementPolicy matches it."
    if policy.spec.mode == "audit":
        return f"The policy {policy.name!r} is in audit mode, which changes nothing."
    if subject.gang:
        return None
    if not workload.roles:
        return "Its pods can't be seen from this object. A workload that it creates may be placed."
    if pods < 2:
        return f"It runs {counted(pods, 'pod')} at a time, and a gang has at least 2."
    if workload.work_queue:
        return f"It is a work queue: it has more completions than parallelism. {opt_in}"
    if is_serving(workload, annotations):
        return f"It is a serving workload, whose pods should stay apart. {opt_in}"
    return f"Fewer than 2 of its pods ask for an accelerator, a fabric or a network key. {opt_in}"
