"""Dry runs that show whether the API server reaches a webhook.

A webhook that fails open leaves no trace in the answer. So closeranks denies the dry run of a new
object with the label `keys.WEBHOOK_PROBE`, and that denial is the proof. Nothing is ever stored.
"""

from typing import NamedTuple

from webhook import keys
from webhook.cluster.api import Api, ApiError, Object

_LABELS = {keys.WEBHOOK_PROBE: "true"}
_METADATA = {"generateName": "closeranks-probe-", "labels": _LABELS}
_CONTAINERS = [{"name": "probe", "image": "probe"}]


class Probe(NamedTuple):
    webhook: str
    api_version: str
    kind: str
    spec: Object


WORKLOADS = Probe(
    "workloads.closeranks.dev",
    "batch/v1",
    "Job",
    {"template": {"spec": {"containers": _CONTAINERS, "restartPolicy": "Never"}}},
)
# No mutating webhook of ours is asked about a ReplicaSet, so none denies it first.
VALIDATE = Probe(
    "validate.closeranks.dev",
    "apps/v1",
    "ReplicaSet",
    {
        "selector": {"matchLabels": _LABELS},
        "template": {"metadata": {"labels": _LABELS}, "spec": {"containers": _CONTAINERS}},
    },
)
# For our own namespace, where the replicas may create Leases already. This webhook sees nothing
# but probes, so it can fail closed, which makes the API server say why a call failed.
OWN = Probe("probe.closeranks.dev", "coordination.k8s.io/v1", "Lease", {})


async def why_unreached(api: Api, probe: Probe, namespace: str) -> str | None:
    """None if the webhook answered. Raises ApiError if the dry run shows neither."""
    path = f"/apis/{probe.api_version}/namespaces/{namespace}/{probe.kind.lower()}s"
    typed = {"apiVersion": probe.api_version, "kind": probe.kind}
    try:
        await api.create(path, typed | {"metadata": _METADATA, "spec": probe.spec}, dryRun="All")
    except ApiError as error:
        if f'"{probe.webhook}" denied' in error.message:
            return None
        if f'failed calling webhook "{probe.webhook}"' in error.message:
            return error.message.partition(f'"{probe.webhook}": ')[2]
        if '.closeranks.dev" denied' not in error.message:  # or it got past this one, to the next
            raise
    return f"a dry run of a {probe.kind} in {namespace} was admitted without it"
