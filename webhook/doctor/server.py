"""The replicas, their leader, and the CRDs that they write to."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from webhook import __version__
from webhook.cluster.api import Object
from webhook.cluster.crds import all_crds
from webhook.doctor.model import NAME, Finding, Install
from webhook.workloads.objects import dig, labels, mapping, name_of

_TAKEOVER_SECONDS = 3  # from the end of a Lease until another replica has it
_APPLY_CRDS = "Run `helm upgrade`, or `closeranks crds | kubectl apply -f -`."


async def check_replicas(install: Install) -> AsyncIterator[Finding]:
    if (deployment := await install.deployment()) is None:
        yield Finding(
            "warning",
            f"There is no Deployment {NAME} in {install.namespace}, so its rights aren't checked.",
            "Unless closeranks runs outside the cluster, install it, or give --namespace.",
        )
        return
    ready, wanted = dig(deployment, "status", "readyReplicas") or 0, deployment["spec"]["replicas"]
    message = f"Replicas that are ready: {ready} of {wanted}."
    if ready >= max(wanted, 1):
        yield Finding("ok", message)
    else:
        remedy = f"Read the pods' Events and `kubectl -n {install.namespace} logs deploy/{NAME}`."
        yield Finding("warning" if ready else "error", message, remedy)
    if (installed := labels(deployment).get("app.kubernetes.io/version")) not in (
        None,
        __version__,
    ):
        yield Finding(
            "warning",
            f"The install is version {installed}, and this command is {__version__}.",
            "Use the command of the install's version, since the checks differ.",
        )


async def check_leader(install: Install) -> AsyncIterator[Finding]:
    if holder := await _renewing_holder(install):
        yield Finding("ok", f"{holder} holds the Lease, and renews it.")
    else:
        yield Finding(
            "error",
            f"No replica renews the Lease {install.namespace}/{NAME}, so no gang is released.",
            "Look for \"can't read or write the Lease\" in the logs. If gangs can't wait, run "
            "`closeranks release --all`.",
        )


async def _renewing_holder(install: Install) -> str | None:
    """Waits for a renewal, since this machine's clock may differ from the holder's."""
    path = f"/apis/coordination.k8s.io/v1/namespaces/{install.namespace}/leases/{NAME}"
    if not (first := mapping(await install.find(path), "spec")):
        return None
    for _ in range(first.get("leaseDurationSeconds", 0) + _TAKEOVER_SECONDS):
        await asyncio.sleep(1)
        spec = mapping(await install.find(path), "spec")
        if spec.get("holderIdentity") and spec.get("renewTime") != first.get("renewTime"):
            return str(spec["holderIdentity"])
    return None


async def check_crds(install: Install) -> AsyncIterator[Finding]:
    sound = []
    for crd in all_crds():
        name = name_of(crd)
        found = await install.find(
            f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"
        )
        if found is None:
            yield Finding("error", f"The CRD {name} is not installed.", _APPLY_CRDS)
        elif lacking := _fields(crd) - _fields(found):
            message = f"The CRD {name} is outdated: the API server drops {min(lacking)}."
            yield Finding("error", message, _APPLY_CRDS)
        else:
            sound.append(crd["spec"]["names"]["plural"])
    if sound:
        yield Finding("ok", f"Up to date: {', '.join(sound)}.")


def _fields(crd: Object) -> set[str]:
    def paths(schema: Object, prefix: str) -> Iterator[str]:
        for name, inner in mapping(schema, "properties").items():
            yield f"{prefix}.{name}"
            yield from paths(inner, f"{prefix}.{name}")
        for keyword in ("items", "additionalProperties"):
            if inner := mapping(schema, keyword):
                yield from paths(inner, prefix)

    served = (each for each in crd["spec"]["versions"] if each["served"])
    return {
        path for each in served for path in paths(each["schema"]["openAPIV3Schema"], each["name"])
    }
