"""Whether the replicas' ServiceAccount has the rights that the chart would grant it."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.cluster import webhook_probes
from webhook.cluster.api import Object
from webhook.doctor.model import NAME, REINSTALL, Finding, Install
from webhook.wording import counted
from webhook.workloads.objects import sequence

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_READ = "list watch"
# Resources by API group, and their verbs. A test holds these tables to the chart.
_Rules = Mapping[str, Mapping[str, str]]
_CLUSTER_WIDE: _Rules = {
    "": {
        "nodes namespaces resourcequotas persistentvolumes persistentvolumeclaims": _READ,
        "pods": "list watch patch delete",
        "pods/eviction events": "create",
        "pods/status": "patch",
    },
    "batch": {"jobs/status": "patch"},
    "policy": {"poddisruptionbudgets": _READ},
    "storage.k8s.io": {"storageclasses csidrivers csinodes csistoragecapacities": _READ},
    "scheduling.k8s.io": {"podgroups": _READ},
    "closeranks.dev": {
        "gangs": "list watch create patch delete",
        "controls fitqueries": "list watch patch delete",
        "runlogs": "get list create patch delete",
        "shareusages": "list create patch delete",
    },
    "kubeflow.org": {"notebooks": "patch"},
    "trainer.kubeflow.org": {"clustertrainingruntimes trainingruntimes": _READ},
    "kueue.x-k8s.io": {"localqueues clusterqueues resourceflavors topologies workloads": _READ},
    "topology.volcano.sh": {"hypernodes": _READ},
    "scheduling.volcano.sh": {"podgroups": "list watch patch"},
    "scheduling.x-k8s.io": {"podgroups": "get list watch create patch"},
    "scheduling.run.ai": {"podgroups": "get list watch create patch"},
}
_DEVICES = "resourceslices deviceclasses resourceclaims resourceclaimtemplates"
_ADMISSION = "admissionregistration.k8s.io"


class Right(NamedTuple):
    """The fields of a SubjectAccessReview, but with any subresource after a slash."""

    group: str
    resource: str
    verb: str
    namespace: str = ""
    name: str = ""


async def check_rights(install: Install) -> AsyncIterator[Finding]:
    if (pod := await install.pod_spec()) is None:
        return  # the check of the replicas says so
    account = pod.get("serviceAccountName") or "default"
    webhook = (await install.webhooks("mutating")).get(webhook_probes.WORKLOADS.webhook)
    served = {"", *(each["name"] for each in (await install.api.get("/apis"))["groups"])}
    rights = [each for each in needed(install.namespace, pod, webhook) if each.group in served]
    answers = await asyncio.gather(*(_is_allowed(install, account, each) for each in rights))
    lacking: dict[str, list[str]] = {}
    for right, allowed in zip(rights, answers, strict=True):
        if not allowed:
            lacking.setdefault(_as_kubectl_names(right), []).append(right.verb)
    if lacking:
        listed = "; ".join(f"{', '.join(verbs)} {resource}" for resource, verbs in lacking.items())
        yield Finding("error", f"The ServiceAccount {account} may not: {listed}.", REINSTALL)
    else:
        count = counted(len(rights), "right")
        yield Finding("ok", f"The ServiceAccount {account} has the {count} that it needs.")


def needed(namespace: str, pod: Object, workloads_webhook: Object | None) -> Iterator[Right]:
    """For a replica with this pod spec. Provisioning is left out: only a policy turns it on."""
    arguments = (each for server in pod["containers"] for each in sequence(server, "args"))
    flags = {each.partition("=")[0] for each in arguments}
    yield from _rights(_CLUSTER_WIDE)
    for rule in sequence(workloads_webhook, "rules"):
        yield from _workload_rights(rule["apiGroups"], rule["resources"])
    yield from _rights({_ADMISSION: {"mutatingwebhookconfigurations": _READ}}, name=NAME)
    yield from _rights({"coordination.k8s.io": {"leases": "get update"}}, namespace, NAME)
    yield Right("coordination.k8s.io", "leases", "create", namespace)
    yield from _rights({"": {"configmaps": _READ}}, namespace)
    yield Right("", "configmaps", "patch", namespace, "closeranks-node-failures")
    yield from _rights({"": {"configmaps": _READ}}, "kube-system", "cluster-autoscaler-status")
    if "--cert-secret" in flags:
        both = "mutatingwebhookconfigurations validatingwebhookconfigurations"
        yield from _rights({_ADMISSION: {both: "get patch"}}, name=NAME)
        yield from _rights({"": {"secrets": "get update"}}, namespace, "closeranks-tls")
    if "--label-nodes" in flags:
        yield Right("", "nodes", "patch")
    if "--no-resource-claims" not in flags:
        yield from _rights({"resource.k8s.io": {_DEVICES: _READ}})
    if "--no-capacity-blocks" not in flags:
        yield from _rights({"karpenter.k8s.aws": {"ec2nodeclasses": _READ}})


def _workload_rights(groups: Sequence[str], resources: Sequence[str]) -> Iterator[Right]:
    for group in groups:
        gangs = (each for each in resources if (group, each) != ("batch", "cronjobs"))
        yield from _rights({group: dict.fromkeys(gangs, "list watch patch")})


def _rights(rules: _Rules, namespace: str = "", name: str = "") -> Iterator[Right]:
    for group, verbs_of in rules.items():
        for resources, verbs in verbs_of.items():
            for resource in resources.split():
                yield from (Right(group, resource, verb, namespace, name) for verb in verbs.split())


def _as_kubectl_names(right: Right) -> str:
    resource, slash, subresource = right.resource.partition("/")
    qualified = f"{resource}.{right.group}".rstrip(".") + slash + subresource
    return f"{qualified} {right.name}".rstrip()


async def _is_allowed(install: Install, account: str, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    accounts = "system:serviceaccounts"
    spec = {
        "user": f"system:serviceaccount:{install.namespace}:{account}",
        "groups": [accounts, f"{accounts}:{install.namespace}", "system:authenticated"],
        "resourceAttributes": right._asdict() | {"resource": resource, "subresource": subresource},
    }
    return bool((await install.api.create(_REVIEWS, {"spec": spec}))["status"]["allowed"])
