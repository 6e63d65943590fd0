"""From a FitQuery to the Job that it stands for, as admission would store it in that namespace."""

import math
from collections import Counter
from dataclasses import replace

import msgspec
import numpy as np

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.current_spec import current_spec
from webhook.admission.decide import decide
from webhook.admission.findings import Finding
from webhook.admission.gating import stored_spec
from webhook.admission.owned_pod import read_owned
from webhook.admission.request import Request
from webhook.admission.single_pods import mutate_pod
from webhook.backends.choice import named_backend
from webhook.capacity.fleet import Fleet
from webhook.capacity.hardware import Hardware
from webhook.capacity.records import pod_record
from webhook.capacity.summary import accelerator_resources
from webhook.errors import InputError
from webhook.fit.gang_spec import ANYWHERE, GangSpec
from webhook.scheduler.cache.owners import read_owner
from webhook.scheduler.cache.pods import GangKey, PodInfo, State, read_constraints
from webhook.scheduler.what_if.probe import Probe
from webhook.scheduler.what_if.query import MOST_PODS, Spec
from webhook.topology.families import INSTANCE_TYPE_KEYS
from webhook.wording import some_of
from webhook.workloads.accelerators import worth
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, labels
from webhook.workloads.workload import Workload

_NAME = "closeranks-fits"
_KEY = "/fits"  # which no label can be, so it is no real gang's


class Probes:
    """Raises InputError, with words for whoever asked."""

    def __init__(self, asked: Spec, namespace: str, context: Context, fleet: Fleet) -> None:
        if not context.is_enabled(namespace):
            raise InputError(
                f"closeranks doesn't place work in the namespace {namespace!r}. An administrator "
                f"enables it with the label {keys.ENABLED}=true."
            )
        self._asked, self._namespace, self._fleet = asked, namespace, fleet
        self._context = replace(context, picks=None)
        self._selector, nodes = _of_type(fleet, asked.instance_type)
        whole = (name for name in accelerator_resources(fleet) if worth(name, fleet.worths) == 1)
        offered = {name: fleet.table.allocatable[name][nodes] for name in sorted(whole)}
        self._resource = max(offered, key=lambda name: offered[name].sum(), default="")
        sizes = Counter(filter(None, offered[self._resource].tolist() if offered else ()))
        if not sizes:
            raise InputError("no node offers an accelerator that a pod can request by a count.")
        self._largest_pod = asked.gpus_per_pod or max(sizes)
        self.pod_size: int = asked.gpus_per_pod or max(sizes, key=lambda n: (n * sizes[n], n))
        self.most_gpus = min(int(offered[self._resource].sum()), MOST_PODS * self.pod_size)

    def split(self, gpus: int) -> tuple[int, int]:
        """The fewest equal pods, and the GPUs of each."""
        pods = 1 if gpus <= self._largest_pod else -(-gpus // self.pod_size)
        if pods > MOST_PODS:
            raise InputError(f"{gpus} GPUs would be {pods} pods, and the most is {MOST_PODS}.")
        return pods, self._asked.gpus_per_pod or -(-gpus // pods)

    def admit(self, gpus: int) -> Probe | Finding:
        """The finding is the one that denies it."""
        namespace, (pods, each) = self._namespace, self.split(gpus)
        user = {"username": self._asked.user, "groups": list(self._asked.groups)}
        request = Request(self._job(pods, each), namespace, dry_run=True, user=user)
        decision = decide(request, self._context)
        if decision.denials:
            return decision.denials[0]
        job = JOB.read(JOB, decision.object)
        if backend := named_backend(job):
            raise InputError(f"{backend.title} would give this Job its turn, so ask it instead.")
        stored = {(namespace, _NAME): msgspec.json.encode(decision.object)}
        context = replace(self._context, workloads={JOB.resource: stored})
        created = mutate_pod(Request(_pod_of(job), namespace, dry_run=True), context).object
        pod = POD.read(POD, created)
        owned = read_owned(pod, Request(created, namespace), context)
        owner = read_owner(job, current_spec(job, namespace, context))
        gated = (owner.spec if owner else None) or stored_spec(created)
        limit = owned.time_limit if owned else self._asked.time_limit_seconds
        spec = gated or GangSpec(JOB.resource, "pods", ANYWHERE, time_limit=limit, single=pods == 1)
        longest = owned.policy.spec.ends_work_after if owned else math.inf
        return Probe(self._info(created, spec), pods, spec, owner, gated is not None, longest)

    def _job(self, pods: int, gpus: int) -> Json:
        asked, amounts = self._asked, {self._resource: str(gpus)}
        limit = asked.time_limit_seconds and f"{asked.time_limit_seconds}s"
        notes = {keys.LEVEL: asked.level, keys.TIME_LIMIT: limit}
        tolerated = (self._resource, *asked.tolerations)
        container = {"name": "main", "image": "job"}
        spec = {
            "restartPolicy": "Never",
            "priority": asked.priority,
            "priorityClassName": asked.priority_class_name,
            "preemptionPolicy": asked.preemption_policy,
            "nodeSelector": self._selector,
            "tolerations": [{"key": key, "operator": "Exists"} for key in tolerated],
            "containers": [container | {"resources": {"requests": amounts, "limits": amounts}}],
        }
        return {
            "apiVersion": "batch/v1",
            "kind": JOB.kind,
            "metadata": {
                "name": _NAME,
                "namespace": self._namespace,
                "uid": _KEY,
                "labels": dict(asked.labels),
                "annotations": {key: value for key, value in notes.items() if value},
            },
            "spec": {
                "completionMode": "Indexed",
                "parallelism": pods,
                "completions": pods,
                "template": {"metadata": {"labels": dict(asked.labels)}, "spec": spec},
            },
        }

    def _info(self, pod: Json, spec: GangSpec) -> PodInfo:
        traits = self._fleet.pods.counted(pod_record(pod).traits)
        return PodInfo(
            uid=_KEY,
            name=_NAME,
            gang=GangKey(self._namespace, _KEY),
            spec=spec,
            state=State.GATED,
            footprint=traits.footprint,
            since=0,
            constraints=read_constraints(pod, traits),
            controller=traits.owner,
            submitter=self._asked.user,
            shared_labels=labels(pod),
        )


def _of_type(fleet: Fleet, name: str) -> tuple[Json, np.ndarray]:
    """A nodeSelector, and its nodes."""
    if not name:
        return {}, fleet.table.present
    hardware = Hardware(fleet)
    if name not in hardware.accelerators:
        known = some_of([each for each in hardware.accelerators if each]) or "none"
        raise InputError(f"no node with accelerators is of the type {name!r}. There are: {known}.")
    key = next(key for key in INSTANCE_TYPE_KEYS if fleet.has_label(key, name))
    return {key: name}, fleet.table.present & hardware.nodes((name,))


def _pod_of(job: Workload) -> Json:
    template = job.object["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": JOB.kind, "name": _NAME, "uid": _KEY}
    named = {"name": f"{_NAME}-0", "namespace": job.object["metadata"]["namespace"]}
    metadata = template["metadata"] | named | {"ownerReferences": [owner | {"controller": True}]}
    return {"apiVersion": "v1", "kind": POD.kind, "metadata": metadata, "spec": template["spec"]}
