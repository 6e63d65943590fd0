"""The patch that releases a pod. While a pod is gated, its node affinity may still be narrowed."""

from webhook import keys
from webhook.cluster.api import Api, Object, if_installed
from webhook.controllers.places import place_notes
from webhook.fit.assignment import PodAssignment
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.operations import Release
from webhook.workloads.affinity import PREFERRED, REQUIRED
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import sequence
from webhook.workloads.selectors import NODE_NAME, Requirement

_WEIGHT = 100
_WITHOUT_OUR_GATE = {"schedulingGates": [{"name": keys.GANG, "$patch": "delete"}]}


async def ungate(
    api: Api, namespace: str, name: str, patch: Object, *, dry_run: bool = False
) -> None:
    """A pod that has gone needs nothing."""
    path = f"/api/v1/namespaces/{namespace}/pods/{name}"
    with if_installed():
        await api.patch(path, patch, "strategic", dryRun="All" if dry_run else None)


async def nominate(api: Api, pod: PodInfo, host: str) -> None:
    patch = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": host or None}}
    with if_installed():
        await api.patch(f"/api/v1/namespaces/{pod.gang.namespace}/pods/{pod.name}/status", patch)


def bare_patch(uid: str) -> Object:
    """With the uid, it fails on a later pod of the same name."""
    return {"metadata": {"uid": uid}, "spec": dict(_WITHOUT_OUR_GATE)}


def release_patch(release: Release, gangs: Gangs) -> Object:
    pod, assignment = release.pod, release.assignment
    patch = bare_patch(pod.uid)
    # A pod that was made while the webhook was down may have come with these.
    notes = patch["metadata"]["annotations"] = dict.fromkeys((keys.HOST, keys.PARTITION))
    spec = gang.spec if (gang := gangs.infos.get(pod.gang)) else pod.spec
    notes |= place_notes(gangs.cache.fleet, assignment.host if assignment else "", spec.time_limit)
    if assignment and pod.constraints:
        patch["spec"]["affinity"] = {
            "nodeAffinity": _narrowed(pod.constraints.node_affinity, assignment)
        }
        notes[keys.HOST] = assignment.host
        if assignment.partition is not None:
            notes[keys.PARTITION] = str(assignment.partition)
        if pod.spec.kind == POD.resource:  # it is its own workload
            notes[keys.DOMAIN] = assignment.domain
    return patch


def _narrowed(affinity: Object, assignment: PodAssignment) -> Object:
    # Admission's pick may not be the domain that it got.
    pinned = {requirement.key for requirement in assignment.required}
    preferences = [p for p in sequence(affinity, PREFERRED) if not _names_only(p, pinned)]
    host = {"weight": _WEIGHT, "preference": _term(assignment.preferred)}
    narrowed: Object = {PREFERRED: [*preferences, host]}
    if assignment.required:
        own = sequence(affinity, REQUIRED, "nodeSelectorTerms")
        narrowed[REQUIRED] = {"nodeSelectorTerms": required_terms(assignment, own)}
    return narrowed


def required_terms(assignment: PodAssignment, own: list[Object]) -> list[Object]:
    """Terms are alternatives, so each of them needs the domain. An empty one matches no node."""
    expressions = [each.expression() for each in assignment.required if each.key != NODE_NAME]
    if own:  # the API server lets no term be added to these, and a name takes a term
        return [_joined(term, expressions) if term else term for term in own]
    # The labels stay, for Karpenter reads no names.
    domain = {"matchExpressions": expressions}
    names = [name for each in assignment.required if each.key == NODE_NAME for name in each.values]
    return [domain | _by_name(name) for name in names] or [domain]


def _joined(term: Object, expressions: list[Object]) -> Object:
    own = sequence(term, "matchExpressions")
    return {**term, "matchExpressions": own + [e for e in expressions if e not in own]}


def _names_only(preference: Object, label_keys: set[str]) -> bool:
    expressions = sequence(preference, "preference", "matchExpressions")
    return bool(expressions) and all(e["key"] in label_keys for e in expressions)


def _term(requirement: Requirement) -> Object:
    if requirement.key == NODE_NAME:
        return _by_name(*requirement.values)
    return {"matchExpressions": [requirement.expression()]}


def _by_name(node: str) -> Object:
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
