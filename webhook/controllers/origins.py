"""Whose a bound pod is, for the record of its run."""

from functools import lru_cache

from webhook.admission.attribution import attribute, parents
from webhook.admission.context import Context
from webhook.admission.stored import controller_of
from webhook.capacity.records import PodTraits
from webhook.runs.pods import Origin
from webhook.scheduler.cache.attribution import pod_head
from webhook.workloads.objects import dig

_shared = lru_cache(maxsize=1024)(Origin)


def origin(context: Context, name: str, traits: PodTraits, instance_type: str) -> Origin:
    namespace, labels = traits.namespace, dict(traits.labels)
    pod = pod_head(name, labels, traits.owner, traits.submitter)
    whose, top = attribute(pod, namespace, context), [pod, *parents(pod, namespace, context)][-1]
    kind, workload = top["kind"], top["metadata"]["name"]
    if unseen := controller_of(top, context):
        kind, workload = unseen[0].kind, unseen[1]
    elif top is pod and traits.owner:
        kind, workload = traits.owner.kind, traits.owner.name
    share = whose.share_on(instance_type)
    return _shared(
        kind,
        workload,
        dig(top, "metadata", "uid") or "",
        whose.submitter,
        share.name if share else "",
        whose.is_final,
    )
