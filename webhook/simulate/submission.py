"""From a row of the history to a Job, as admission would store it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from webhook import keys
from webhook.admission.attribution import shares_in, shares_of
from webhook.admission.context import Context
from webhook.admission.current_spec import current_spec
from webhook.admission.decide import decide
from webhook.admission.findings import Finding
from webhook.admission.moves import read_movable
from webhook.admission.request import Decision, Request
from webhook.admission.single_pods import mutate_pod
from webhook.admission.subject import Subject
from webhook.fit.movable import Movable
from webhook.policy.exceptions import PolicyException
from webhook.policy.placement import PlacementPolicy
from webhook.policy.policy_set import PolicySet
from webhook.policy.shares import Share
from webhook.policy.tiers import HardwareTier
from webhook.scheduler.cache.owners import Owner, read_owner
from webhook.simulate.history import Job
from webhook.simulate.nodes import Site
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.objects import Json, labels


class Admitted(NamedTuple):
    namespace: str
    stored: Json  # the Job
    pod: Json  # as the Job controller sends it, or as it is stored if it is gated
    owner: Owner | None  # if closeranks holds its pods
    movable: Movable | None


class Admission:
    """Jobs of one pod that are alike get the first one's answer, unless a policy could tell them
    apart. A gang's answer has a domain, which depends on the moment."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._asks_each_time = _tell_jobs_apart(site.context.policies)
        self._answers: dict[Job, Admitted | Finding] = {}

    def admit(self, job: Job, name: str) -> Admitted | Finding:
        """The finding is the one that denies it."""
        if self._asks_each_time or job.gpus > self._site.hardware.largest_node:
            return self._ask(job, name)
        if (alike := _likeness(job)) not in self._answers:
            self._answers[alike] = self._ask(job, name)
        answer = self._answers[alike]
        return answer if isinstance(answer, Finding) else _as_its_own(answer, job, name)

    def warnings(self, job: Job, name: str) -> list[Finding]:
        """That it would get now."""
        return self._decide(job, name).warnings

    def unmatched_policies(self, jobs: Sequence[Job]) -> list[str]:
        """The user's own that match none of the jobs, as KIND/NAME."""
        context = self._site.context
        named = {f"{type(each).__name__}/{each.name}": each for each in _matching(context.policies)}
        left = {
            name: each.spec.match
            for name, each in named.items()
            if name in context.policies.own
            # What an expression reads from the fleet is not known before the simulation.
            and not (each.spec.match.when and "fleet" in each.spec.match.when.variables)
        }
        asked = jobs if self._asks_each_time else {_likeness(job): job for job in jobs}.values()
        for number, job in enumerate(asked):
            if not left:
                break
            namespace = namespace_of(job.team)
            manifest = self._manifest(job, name_of(number), namespace)
            subject = Subject(Request(manifest, namespace), context, JOB.read(JOB, manifest))
            left = {name: match for name, match in left.items() if not subject.matches(match, name)}
            for share in shares_of_job(job, name_of(number), context):
                left.pop(f"Share/{share.name}", None)
        return sorted(left)

    def create_pod(self, pod: Json, stored: Json) -> Json:
        """The pod webhook looks the pod's Job up."""
        context, metadata = self._site.context, stored["metadata"]
        key = metadata["namespace"], metadata["name"]
        context.workloads[JOB.resource] = {key: msgspec.json.encode(stored)}
        return mutate_pod(Request(pod, metadata["namespace"]), context).object

    def _decide(self, job: Job, name: str) -> Decision:
        namespace = namespace_of(job.team)
        return decide(Request(self._manifest(job, name, namespace), namespace), self._site.context)

    def _ask(self, job: Job, name: str) -> Admitted | Finding:
        context, namespace = self._site.context, namespace_of(job.team)
        decision = self._decide(job, name)
        if decision.denials:
            return decision.denials[0]
        stored = decision.object
        workload = JOB.read(JOB, stored)
        owner = read_owner(workload, current_spec(workload, namespace, context))
        pod = {"apiVersion": "v1", "kind": "Pod", **stored["spec"]["template"]}
        pod = self.create_pod(pod, stored) if owner else pod
        return Admitted(namespace, stored, pod, owner, read_movable(workload, namespace, context))

    def _manifest(self, job: Job, name: str, namespace: str) -> Json:
        hardware = self._site.hardware
        pods, gpus = hardware.pods_for(job.gpus)
        amounts = {hardware.resource: str(gpus)}
        resources = {"requests": amounts, "limits": amounts}
        spec = {
            "restartPolicy": "Never",
            "priority": job.priority,
            "tolerations": self._site.tolerations,
            "containers": [{"name": "main", "image": "job", "resources": resources}],
        }
        notes = _limit_annotation(job)
        if job.movable is not None:
            notes[keys.MOVABLE] = str(job.movable).lower()
        return {
            "apiVersion": "batch/v1",
            "kind": JOB.kind,
            "metadata": {"name": name, "namespace": namespace, "uid": name, "annotations": notes},
            "spec": {
                "completionMode": "Indexed",
                "parallelism": pods,
                "completions": pods,
                "template": {"metadata": {}, "spec": spec},
            },
        }


def namespace_of(team: str) -> str:
    return re.sub(r"[\W_]+", "-", team).strip("-") or "default"


def name_of(number: int) -> str:
    """Names sort in order of submission."""
    return f"job-{number:08}"


def shares_of_job(job: Job, name: str, context: Context) -> tuple[Share, ...]:
    """A history has no labels, so the share that a job was in need only cover its namespace."""
    if not context.policies.shares:
        return ()
    head = {"apiVersion": "batch/v1", "kind": JOB.kind, "metadata": {"name": name}}
    namespace = namespace_of(job.team)
    names = {job.share, *(share.name for share in shares_of(head, namespace, context))}
    return tuple(share for share in shares_in(namespace, context) if share.name in names)


def _matching(
    policies: PolicySet,
) -> list[PlacementPolicy | HardwareTier | PolicyException | Share]:
    return [*policies.placements, *policies.tiers, *policies.exceptions, *policies.shares]


def _tell_jobs_apart(policies: PolicySet) -> bool:
    """By a name, or by an expression, which may read anything."""
    matches = [each.spec.match for each in _matching(policies)]
    has_rules = any(each.spec.rules for each in policies.placements)
    return has_rules or any(match.when or match.names for match in matches)


def _likeness(job: Job) -> Job:
    return job._replace(id="", submitted=0, seconds=0, limit=bool(job.limit), user="")


def _limit_annotation(job: Job) -> dict[str, str]:
    return {keys.TIME_LIMIT: f"{job.limit}s"} if job.limit else {}


def _as_its_own(answer: Admitted, job: Job, name: str) -> Admitted:
    stored, pod, owner = answer.stored, answer.pod, answer.owner
    notes = stored["metadata"].get("annotations", {}) | _limit_annotation(job)
    stored = _with_metadata(stored, name=name, uid=name, annotations=notes)
    if owner and owner.spec:
        pod = _with_metadata(pod, labels=labels(pod) | {keys.GANG: name})
        spec = msgspec.structs.replace(owner.spec, time_limit=job.limit or owner.spec.time_limit)
        reference = owner.reference._replace(name=name, uid=name)
        owner = replace(owner, label=name, reference=reference, spec=spec)
    if movable := answer.movable:
        movable = movable._replace(reference=movable.reference._replace(name=name, uid=name))
    return Admitted(answer.namespace, stored, pod, owner, movable)


def _with_metadata(obj: Json, **fields: object) -> Json:
    return {**obj, "metadata": obj["metadata"] | fields}
