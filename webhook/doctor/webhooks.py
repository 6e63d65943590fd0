"""Whether the API server really calls the webhooks."""

from collections.abc import AsyncIterator

from webhook import keys
from webhook.cluster import webhook_probes
from webhook.cluster.api import ApiError, Object
from webhook.doctor.model import REINSTALL, Finding, Install, not_checked
from webhook.workloads.objects import dig, labels, name_of
from webhook.workloads.selectors import label_selector, matches

_REMEDY = (
    "Check that a replica is ready and of this version, that firewalls and NetworkPolicies let the "
    "control plane reach port 8443 of the pods, and that the webhook's caBundle is filled in."
)


async def check_webhooks(install: Install) -> AsyncIterator[Finding]:
    registered = await install.webhooks("mutating") | await install.webhooks("validating")
    namespaces = [each async for each in install.api.items("/api/v1/namespaces")]
    for probe in (webhook_probes.WORKLOADS, webhook_probes.VALIDATE):
        if probe.webhook not in registered:
            yield Finding("error", f"The webhook {probe.webhook} is not registered.", REINSTALL)
        elif namespace := _first_enabled(registered[probe.webhook], namespaces):
            yield await _probed(install, probe, namespace)
        else:
            yield Finding(
                "warning",
                f"No namespace is enabled, so {probe.webhook} is never called.",
                f"Run `kubectl label namespace NAME {keys.ENABLED}=true`.",
            )
    if own := registered.get(webhook_probes.OWN.webhook):  # `webhook-config` has none
        namespace = dig(own, "clientConfig", "service", "namespace") or install.namespace
        yield await _probed(install, webhook_probes.OWN, namespace)


def _first_enabled(webhook: Object, namespaces: list[Object]) -> str | None:
    selector = label_selector(webhook.get("namespaceSelector"))
    active = (each for each in namespaces if dig(each, "status", "phase") != "Terminating")
    return next((name_of(each) for each in active if matches(selector, labels(each))), None)


async def _probed(install: Install, probe: webhook_probes.Probe, namespace: str) -> Finding:
    try:
        cause = await webhook_probes.why_unreached(install.api, probe, namespace)
    except ApiError as error:  # such as another webhook's denial, which may spare the next probe
        return not_checked(error)
    if cause:
        return Finding("error", f"The API server doesn't reach {probe.webhook}: {cause}.", _REMEDY)
    return Finding("ok", f"The API server reaches {probe.webhook}.")
