"""Which workloads may be moved, and what is done to the pod that replaces a moved one."""

from collections.abc import Collection

import msgspec

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.gangs import working_roles
from webhook.admission.mutate.colocation import prefer_our_affinity
from webhook.admission.mutate.hint import without_preferences
from webhook.admission.mutate.single import add_packing, without_packing
from webhook.admission.owned_pod import OwnedPod
from webhook.admission.plan.packing import Packing
from webhook.admission.plan.regroup import evictions_are_safe
from webhook.admission.plan.requested_spec import is_independent
from webhook.admission.plan.single import why_not_placed, why_not_queued
from webhook.admission.stored import StoredSubject, controller_of
from webhook.fit.movable import Movable, NewHost, controller_digest
from webhook.workloads.draft import Draft
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.objects import Json, annotation_path, dig, mapping, sequence
from webhook.workloads.reference import Reference
from webhook.workloads.selectors import Requirement
from webhook.workloads.workload import Role, Workload, count_of

_MOVED = annotation_path(keys.MOVED)
_GRACE_SECONDS = 30  # Kubernetes' default


def read_movable(workload: Workload, namespace: str, context: Context) -> Movable | None:
    """For a stored workload. None unless it or its policy says so, and closeranks places it."""
    parent = controller_of(workload.object, context)
    if not context.is_enabled(namespace) or (parent and parent[0] not in (CRON_JOB, TRAIN_JOB)):
        return None
    subject = StoredSubject(workload, namespace, context)
    policy, roles = subject.policy, working_roles(subject.workload)
    if subject.annotations.skip or policy is None or policy.spec.mode == "audit":
        return None
    if not (subject.annotations.is_movable(policy) and roles):
        return None
    with_accelerators = [role for role in roles if role.shape.accelerators] or roles
    if any(why_not_placed(subject, r) or why_not_queued(subject, r) for r in with_accelerators):
        return None
    kind, metadata = workload.kind, mapping(workload.object, "metadata")
    graces = (role.spec.get("terminationGracePeriodSeconds") for role in workload.roles)
    return Movable(
        Reference(f"{kind.group}/{kind.version}", kind.kind, metadata["name"], metadata["uid"]),
        msgspec.json.encode({role.name: _as_gated(role) for role in workload.roles}),
        is_gang=bool(subject.gang) and not is_independent(subject, policy),
        pods=sum(role.count for role in workload.roles),
        min_runtime=policy.spec.gang.min_runtime,
        grace_seconds=max(count_of(each, _GRACE_SECONDS) for each in graces),
        ignores_evictions=evictions_are_safe(workload, workload.roles),
    )


def as_a_replacement(pod: Json, namespace: str, context: Context) -> Json:
    """A new pod whose controller has a place reserved is marked, so that it isn't moved again soon.

    A gated pod is released into that place. Any other prefers it, which needs nothing more of us.
    """
    hosts, draft = own_hosts(pod, namespace, context), Draft(pod)
    if not (hosts and context.fleet):
        draft.remove(_MOVED)  # a copied pod still has it
        return draft.object
    if {"name": keys.GANG} not in sequence(pod, "spec", "schedulingGates"):
        names = filter(None, (context.fleet.label(host.name, keys.HOSTNAME) for host in hosts))
        if values := tuple(sorted(set(names))):
            draft = Draft(without_preferences(without_packing(pod)))
            place = Requirement(keys.HOSTNAME, "In", values)
            add_packing(draft, Packing(tiers=(place,), tiers_without_image=1))
    draft.put(_MOVED, "true")
    return draft.object


def could_take_a_place(owned: OwnedPod) -> bool:
    """That is reserved for another. A StatefulSet, say, makes its new pod only once the old one has
    ended, and until then nothing would keep kube-scheduler from giving that room away."""
    context, pod = owned.subject.context, owned.pod
    if not (context.new_hosts and context.fleet):
        return False
    if own_hosts(pod.object, owned.subject.namespace, context):
        return False
    fits, slots = context.fleet.room(pod.roles[0].shape).fits, context.fleet.table.slots
    priority = dig(pod.object, "spec", "priority") or 0
    hosts = (host for hosts in context.new_hosts.values() for host in hosts)
    return any(h.priority >= priority and h.name in slots and fits[slots[h.name]] for h in hosts)


def own_hosts(pod: Json, namespace: str, context: Context) -> Collection[NewHost]:
    owners = sequence(pod, "metadata", "ownerReferences") if context.new_hosts else ()
    uid = next((dig(each, "uid") for each in owners if dig(each, "controller")), None)
    return context.new_hosts.get(controller_digest(namespace, str(uid)), ()) if uid else ()


def _as_gated(role: Role) -> Json:
    """Only what decides where its pods may run, beyond what a bound pod shows."""
    draft = Draft(role.template)
    prefer_our_affinity(draft)
    spec = mapping(draft.object, "spec")
    fields = "affinity", "topologySpreadConstraints", "resourceClaims", "schedulingGates"
    return {name: spec[name] for name in fields if name in spec}
