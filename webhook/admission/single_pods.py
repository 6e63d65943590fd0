"""The pod webhook, for an accelerator pod that is in no gang: its time limit, and `singlePods`."""

import math
from dataclasses import replace
from typing import NamedTuple

from webhook import keys
from webhook.admission.annotations import read_annotations
from webhook.admission.context import Context
from webhook.admission.disruption import protect_from_autoscalers
from webhook.admission.gangs import working_roles
from webhook.admission.gating import gate
from webhook.admission.mutate.single import add_packing, add_single, without_packing
from webhook.admission.plan.model import SinglePlan
from webhook.admission.plan.packing import Replicas, plan_packing
from webhook.admission.plan.requested_spec import is_independent
from webhook.admission.plan.single import single_spec, why_not_placed, why_not_queued
from webhook.admission.request import Decision, Request
from webhook.admission.stored import StoredSubject, controller_of, top_owner
from webhook.admission.subject import Subject, resolve_claims
from webhook.admission.time_limit import stated_limit, time_limit
from webhook.backends.choice import named_backend
from webhook.policy.placement import PlacementPolicy
from webhook.workloads.affinity import NODE_PREFERENCES
from webhook.workloads.draft import Draft
from webhook.workloads.journal import Editor
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotation_path, annotations, dig, sequence
from webhook.workloads.workload import Workload

_LIMIT = annotation_path(keys.LIMIT_SECONDS)
_NODE_AGENTS = ("DaemonSet", "Node")  # a static pod's mirror is owned by its Node


class SinglePod(NamedTuple):
    pod: Workload
    subject: Subject  # its workload, or else the pod itself
    policy: PlacementPolicy
    is_owner_unseen: bool  # its workload's annotations and policy may say otherwise

    @property
    def time_limit(self) -> float:
        pod, workload = self.pod, self.subject.workload
        stated = min(stated_limit(each, pod.roles[0]) for each in (pod, workload))
        if stated < math.inf:
            return stated
        return 0 if workload.kind.endless else time_limit(pod, pod.roles, self.policy)

    @property
    def is_in_a_strict_gang(self) -> bool:
        """One that isn't gated: a backend places it, or its nodes don't exist yet."""
        subject, has_label = self.subject, self.pod.roles[0].in_gang
        if self.is_owner_unseen:
            return has_label
        return has_label and bool(subject.gang) and not is_independent(subject, self.policy)

    @property
    def turn(self) -> SinglePlan:
        role = self.pod.roles[0]
        spec = single_spec(self.pod, role, self.policy, self.time_limit)
        return SinglePlan(self.policy, role, spec)

    @property
    def replicas(self) -> Replicas:
        workload = self.subject.workload
        count = sum(role.count for role in working_roles(workload)) * workload.gangs
        # One node's failure should not take a service down.
        return Replicas(count, math.ceil(count / 2) if self.subject.annotations.serving else None)


def mutate_pod(request: Request, context: Context, *, has_leader: bool = True) -> Decision:
    """All that is done to a new pod, in a gang or not."""
    if request.operation == "CREATE" and keys.PLACEMENT not in annotations(request.object):
        request = replace(request, object=_mutate_single(request, context, has_leader))
    return gate(request, context, has_leader=has_leader)


def read_single(pod: Workload, request: Request, context: Context) -> SinglePod | None:
    """None if no policy is enforced for it, or it has opted out."""
    if read_annotations(pod.annotations, context.policies.levels).skip:
        return None
    owner = top_owner(pod.object, request.namespace, context)
    if owner or not request.user:
        subject: Subject = StoredSubject(owner or pod, request.namespace, context)
    else:
        subject = Subject(request, context, pod)
    policy = subject.policy
    if subject.annotations.skip or policy is None or policy.spec.mode == "audit":
        return None
    controller = None if owner else controller_of(pod.object, context)
    is_unseen = controller is not None and controller[0].template != "checked"
    return SinglePod(pod, subject, policy, is_unseen)


def _mutate_single(request: Request, context: Context, has_leader: bool) -> Json:
    pod = POD.read(POD, without_packing(request.object))
    role = pod.roles[0]
    resolve_claims(pod, request.namespace, context)
    if not (role.shape.accelerators or role.in_gang) or _is_a_node_agent(pod.object):
        return pod.object
    single, draft = read_single(pod, request, context), Draft(pod.object)
    if single and single.is_in_a_strict_gang and single.policy.spec.provisioning.do_not_disrupt:
        protect_from_autoscalers(draft)
    if not role.shape.accelerators:
        return draft.object
    if single and (limit := single.time_limit):
        draft.put(_LIMIT, str(math.ceil(limit)))
    else:
        draft.remove(_LIMIT)  # a copied pod still has it
    fleet = context.fresh_fleet
    if single is None or fleet is None or why_not_placed(single.subject, role):
        return draft.object
    setting = single.policy.spec.single_pods
    if setting == "queue" and has_leader and _may_queue(single):
        editor = Editor(draft.object)
        add_single(pod, single.turn, editor)
        return editor.draft.object
    if setting != "ignore" and _may_pack(single):
        kept = context.kept_hosts()
        add_packing(draft, plan_packing(fleet, role, request.namespace, single.replicas, kept))
    return draft.object


def _is_a_node_agent(pod: Json) -> bool:
    owners = sequence(pod, "metadata", "ownerReferences")
    return any(dig(owner, "kind") in _NODE_AGENTS for owner in owners)


def _may_queue(single: SinglePod) -> bool:
    role = single.pod.roles[0]
    return not (
        single.is_owner_unseen
        or role.in_gang  # the label that it has is in its workload's affinity or spread
        or named_backend(single.pod)
        or why_not_queued(single.subject, role)
    )


def _may_pack(single: SinglePod) -> bool:
    pod, subject = single.pod, single.subject
    is_bare = not sequence(pod.object, "metadata", "ownerReferences")
    return not (
        # A gang that is not gated has its own affinity. Serving replicas only share its label.
        (pod.roles[0].in_gang and (subject.gang or not subject.annotations.serving))
        or named_backend(pod)  # Kueue allows the pods of a group only eight different specs
        # The next `kubectl apply` would put its own list back, and a pod's can't be changed.
        or (is_bare and sequence(pod.object, *NODE_PREFERENCES))
    )
