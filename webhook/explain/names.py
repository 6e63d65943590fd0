"""A kind's name, as kubectl reads it."""

from webhook.errors import InputError
from webhook.policy.files import suggestion
from webhook.workloads.kinds import Kinds
from webhook.workloads.workload import Kind

_SHORT_NAMES = {
    "cj": "cronjobs.batch",
    "deploy": "deployments.apps",
    "ds": "daemonsets.apps",
    "lws": "leaderworkersets.leaderworkerset.x-k8s.io",
    "po": "pods",
    "rs": "replicasets.apps",
    "sts": "statefulsets.apps",
    "vcjob": "jobs.batch.volcano.sh",
}


def kind_called(noun: str, kinds: Kinds) -> Kind:
    """`job`, `jobs`, `Job` or `job.batch`. The first kind of a name wins."""
    names = {short: kinds.by_resource[resource] for short, resource in _SHORT_NAMES.items()}
    for kind in kinds.by_resource.values():
        for name in (kind.kind.lower(), kind.plural):
            names.setdefault(name, kind)
            names.setdefault(f"{name}.{kind.group}".rstrip("."), kind)
    if found := names.get(noun.lower()):
        return found
    hint = suggestion(noun.lower(), names) or ". For a kind of your own, give --policies."
    raise InputError(f"{noun!r} is not a kind of workload{hint}")
