"""Where a stored workload's pods are, and what those that have no node are waiting for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from webhook import keys
from webhook.admission.gangs import placed_roles
from webhook.capacity.fleet import Fleet
from webhook.explain.model import GangReport, GangStatus, InTheWay, Reserved, Whereabouts
from webhook.fit.search import domains_of
from webhook.scheduler.status import Gang, Phase
from webhook.views.standings import Standing, standing_of
from webhook.wording import counted
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.objects import Json, dig, labels, name_of, sequence
from webhook.workloads.selectors import label_selector
from webhook.workloads.workload import Workload

STATES = ("running", "starting", "pending", "gated", "terminating", "succeeded", "failed")
UNSCHEDULED = ("pending", "gated")
ENDED = ("succeeded", "failed")
_SELECTOR_FORMS = {
    "In": "{} in ({})",
    "NotIn": "{} notin ({})",
    "Exists": "{}",
    "DoesNotExist": "!{}",
}


def gang_label(workload: Workload) -> str:
    """The stored one: a name that came from generateName is not what the label was made of."""
    found = (role.labels.get(keys.GANG) for role in workload.roles)
    return next(filter(None, found), "")


def pod_selector(workload: Workload) -> str:
    """In kubectl's form. An independent workload's pods have no gang label."""
    if workload.kind in (DEPLOYMENT, JOB) and placed_roles(workload):
        selector = label_selector(dig(workload.object, "spec", "selector"))
        return ",".join(
            _SELECTOR_FORMS[each.operator].format(each.key, ",".join(each.values))
            for each in selector
        )
    return f"{keys.GANG}={label}" if (label := gang_label(workload)) else ""


def own_pods(workload: Workload, labelled: Iterable[Json]) -> list[Json]:
    """The runs of one generateName share a label."""
    metadata = workload.object["metadata"]
    if workload.group or not metadata.get("generateName"):
        return list(labelled)
    return [
        pod
        for pod in labelled
        if metadata["uid"] in labels(pod).values() or name_of(pod).startswith(workload.name)
    ]


def own_gangs(
    workload: Workload, pods: list[Json], labelled: Mapping[str, Gang]
) -> dict[str, Gang]:
    """A Gang outlives its pods, and that of bare pods names only one of them."""
    uid = workload.object["metadata"]["uid"]
    instances = {instance_of(workload, pod) for pod in pods}
    return {
        name: gang
        for name, gang in labelled.items()
        if gang.spec.workload.uid == uid or (gang.spec.run, gang.spec.revision) in instances
    }


def state_of(pod: Json) -> str:
    phase = str(dig(pod, "status", "phase")).lower()
    if phase in ENDED:
        return phase
    if dig(pod, "metadata", "deletionTimestamp"):
        return "terminating"
    if dig(pod, "spec", "nodeName"):
        return "running" if phase == "running" else "starting"
    return "gated" if sequence(pod, "spec", "schedulingGates") else "pending"


def gang_reports(
    workload: Workload,
    pods: list[Json],
    gangs: Mapping[str, Gang],
    fleet: Fleet | None,
    last_event: str,
    in_the_way: Mapping[tuple[str, str], InTheWay],
) -> list[GangReport]:
    """`gangs` are by name. `last_event` stands in for the message of one that is missing."""
    named = {(gang.spec.run, gang.spec.revision): name for name, gang in gangs.items()}
    instances: dict[tuple[str, str], list[Json]] = {}
    for pod in sorted(pods, key=name_of):
        instances.setdefault(instance_of(workload, pod), []).append(pod)
    reports = []
    for instance in {**instances, **named}:
        members, name = instances.get(instance, []), named.get(instance, "")
        states, gang = Counter(map(state_of, members)), gangs.get(name)
        reports.append(
            GangReport(
                name=name_of(members[0]) if members else name,
                pods={state: states[state] for state in STATES if states[state]},
                places=_places(members, fleet),
                waits=list(_waits(members, gang, last_event)),
                status=_status(name, standing_of(gang)) if gang else None,
                in_the_way=in_the_way.get(instance),
            )
        )
    return reports


def instance_of(workload: Workload, pod: Json) -> tuple[str, str]:
    own, kind = labels(pod), workload.kind
    return own.get(kind.run_label, ""), own.get(kind.revision_label, "")


def _status(name: str, gang: Standing) -> GangStatus:
    return GangStatus(
        name=name,
        phase=gang.phase,
        message=gang.message,
        position=gang.position,
        expected_start=gang.expected_start,
        domain=gang.domain,
        topology_key=gang.topology_key,
        reserved=[Reserved(r.reason, r.pods, list(r.nodes), r.until) for r in gang.rooms],
    )


def _places(pods: list[Json], fleet: Fleet | None) -> list[Whereabouts]:
    hosts: dict[str, list[str]] = defaultdict(list)
    for pod in pods:
        if (node := dig(pod, "spec", "nodeName")) and state_of(pod) not in ENDED:
            hosts[_bottom_domain(fleet, node) if fleet else ""].append(node)
    return [Whereabouts(name, len(hosts[name]), sorted(set(hosts[name]))) for name in sorted(hosts)]


def _bottom_domain(fleet: Fleet, node: str) -> str:
    return "".join(domains_of(fleet, node)[-1:])


def _waits(pods: list[Json], gang: Gang | None, last_event: str) -> Iterator[str]:
    gates = Counter(
        gate["name"]
        for pod in pods
        if state_of(pod) == "gated"
        for gate in sequence(pod, "spec", "schedulingGates")
    )
    if ours := gates.pop(keys.GANG, 0):
        yield _why_gated(ours, gang, last_event)
    for gate, count in sorted(gates.items()):
        yield f"The scheduling gate {gate}, which isn't closeranks', holds {counted(count, 'pod')}."
    pending = Counter(_complaint(pod) for pod in pods if state_of(pod) == "pending")
    for (scheduler, complaint), count in pending.most_common(3):
        said = f"which says: {complaint}" if complaint else "which has not answered yet."
        yield f"{counted(count, 'pod')} left to {scheduler}, {said}"


def _why_gated(count: int, gang: Gang | None, last_event: str) -> str:
    held = f"closeranks' scheduling gate holds {counted(count, 'pod')}"
    if gang is None:
        return f"{held}. Its latest Event says: {last_event}" if last_event else f"{held}."
    if gang.status.phase is Phase.RUNNING and not gang.status.waiting_pods:
        return f"{held}, which its Gang doesn't show yet."
    return gang.status.message or f"{held}."


def _complaint(pod: Json) -> tuple[str, str]:
    said = (
        condition.get("message", "")
        for condition in sequence(pod, "status", "conditions")
        if condition.get("type") == "PodScheduled"
    )
    return dig(pod, "spec", "schedulerName") or "default-scheduler", " ".join(
        next(said, "").split()
    )
