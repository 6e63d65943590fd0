"""Where a stored workload's pods are, and what those that have no node are waiting for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from webhook import keys
from webhook.capacity.fleet import Fleet
from webhook.explain.model import GangReport, Whereabouts
from webhook.explain.waiting import Rehearsal
from webhook.fit.search import common_domain
from webhook.topology.levels import BOTTOM
from webhook.wording import counted
from webhook.workloads.objects import Json, dig, labels, name_of, sequence
from webhook.workloads.workload import Workload

STATES = ("running", "starting", "pending", "gated", "terminating", "succeeded", "failed")
UNSCHEDULED = ("pending", "gated")
ENDED = ("succeeded", "failed")


def gang_label(workload: Workload) -> str:
    """The stored one: a name that came from generateName is not what the label was made of."""
    found = (role.labels.get(keys.GANG) for role in workload.roles)
    return next(filter(None, found), "")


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
    workload: Workload, pods: list[Json], fleet: Fleet | None, rehearsal: Rehearsal | None
) -> list[GangReport]:
    gangs: dict[str, list[Json]] = defaultdict(list)
    for pod in sorted(pods, key=name_of):
        gangs[_instance(workload, pod)].append(pod)
    reports = []
    for members in gangs.values():
        states = Counter(map(state_of, members))
        reports.append(
            GangReport(
                name=name_of(members[0]),
                pods={state: states[state] for state in STATES if states[state]},
                places=_places(members, fleet),
                waits=list(_waits(members, rehearsal)),
            )
        )
    return reports


def _instance(workload: Workload, pod: Json) -> str:
    return "/".join(labels(pod).get(key, "") for key in workload.kind.instance_labels)


def _places(pods: list[Json], fleet: Fleet | None) -> list[Whereabouts]:
    hosts: dict[str, list[str]] = defaultdict(list)
    for pod in pods:
        if (node := dig(pod, "spec", "nodeName")) and state_of(pod) not in ENDED:
            hosts[_bottom_domain(fleet, node) if fleet else ""].append(node)
    return [Whereabouts(name, len(hosts[name]), sorted(set(hosts[name]))) for name in sorted(hosts)]


def _bottom_domain(fleet: Fleet, node: str) -> str:
    domain = common_domain(fleet.layout(), [node])
    return domain.up_to(domain.pool.depth_of(BOTTOM) or 0).value if domain else ""


def _waits(pods: list[Json], rehearsal: Rehearsal | None) -> Iterator[str]:
    gates = Counter(
        gate["name"]
        for pod in pods
        if state_of(pod) == "gated"
        for gate in sequence(pod, "spec", "schedulingGates")
    )
    if ours := gates.pop(keys.GANG, 0):
        why = rehearsal.why_gated(pods) if rehearsal else None
        yield why or f"The placer holds {counted(ours, 'pod')}. Its Events say what for."
    for gate, count in sorted(gates.items()):
        yield f"The scheduling gate {gate}, which isn't ours, holds {counted(count, 'pod')}."
    pending = Counter(_complaint(pod) for pod in pods if state_of(pod) == "pending")
    for (scheduler, complaint), count in pending.most_common(3):
        said = f"which says: {complaint}" if complaint else "which has not answered yet."
        yield f"{counted(count, 'pod')} with {scheduler}, {said}"


def _complaint(pod: Json) -> tuple[str, str]:
    said = (
        condition.get("message", "")
        for condition in sequence(pod, "status", "conditions")
        if condition.get("type") == "PodScheduled"
    )
    return dig(pod, "spec", "schedulerName") or "default-scheduler", next(said, "")
