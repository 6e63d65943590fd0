"""A pod, with the workload and the policy that count for it."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from webhook.admission.annotations import read_annotations
from webhook.admission.context import Context
from webhook.admission.gangs import working_roles
from webhook.admission.mutate.hint import hinted_nodes
from webhook.admission.plan.model import SinglePlan
from webhook.admission.plan.packing import Replicas
from webhook.admission.plan.serving import most_per_node
from webhook.admission.plan.single import single_spec
from webhook.admission.request import Request
from webhook.admission.stored import StoredSubject, controller_of, top_owner
from webhook.admission.subject import Subject
from webhook.admission.time_limit import stated_limit, time_limit
from webhook.capacity.windows import Work
from webhook.policy.placement import PlacementPolicy
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.objects import labels
from webhook.workloads.workload import Kind, Workload


class OwnedPod(NamedTuple):
    pod: Workload
    subject: Subject  # its workload, or else the pod itself
    policy: PlacementPolicy
    unseen_owner: Kind | None  # the watches have yet to show it, and it may say otherwise

    @property
    def is_owner_unseen(self) -> bool:
        return self.unseen_owner is not None

    @property
    def kind(self) -> Kind:
        """Of its workload."""
        return self.unseen_owner or self.subject.workload.kind

    @property
    def time_limit(self) -> float:
        pod, workload = self.pod, self.subject.workload
        stated = min(stated_limit(each, pod.roles[0]) for each in (pod, workload))
        if stated < math.inf or self.kind.endless:
            limit = min(stated, self.policy.spec.ends_work_after)
            return limit if limit < math.inf else 0
        return time_limit(pod, pod.roles, self.policy)

    @property
    def work(self) -> Work:
        subject = self.subject
        namespace_labels = labels(subject.namespace_object)
        return Work(subject.namespace, namespace_labels, self.pod.labels, self.time_limit)

    @property
    def is_movable(self) -> bool:
        return not self.is_owner_unseen and self.subject.annotations.is_movable(self.policy)

    @property
    def turn(self) -> SinglePlan:
        role, most = self.pod.roles[0], self.replicas.most_per_node
        spec = single_spec(
            self.pod, role, self.policy, self.time_limit, most, movable=self.is_movable
        )
        is_only = self.subject.workload.kind is JOB and self.replicas.pods == 1
        return SinglePlan(self.policy, role, replace(spec, only_pod=is_only))

    @property
    def replicas(self) -> Replicas:
        workload, kind, hint = self.subject.workload, self.kind, hinted_nodes(self.pod.object)
        names = (*(kind.name_labels[:1] or kind.instance_labels), kind.revision_label)
        shared = {key: value for key, value in self.pod.labels.items() if key in names}
        if self.is_owner_unseen and hint is not None:  # which only two or more pods are given
            return Replicas(2, shared, int(kind.endless), hint)
        count = sum(role.count for role in working_roles(workload)) * workload.gangs
        return Replicas(count, shared, most_per_node(self.subject), hint)


def read_owned(pod: Workload, request: Request, context: Context) -> OwnedPod | None:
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
    unseen = controller[0] if controller and controller[0].template != "checked" else None
    return OwnedPod(pod, subject, policy, unseen)
