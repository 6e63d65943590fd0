"""The install's policies, and whether the nodes have the labels that those name."""

from collections.abc import AsyncIterator

import numpy as np

from webhook.capacity.summary import accelerators, bottom_domains
from webhook.cluster.installed import POLICIES, policies_in
from webhook.cluster.snapshot import read_nodes
from webhook.doctor.model import Finding, Install
from webhook.errors import InputError
from webhook.policy.loading import load_policies
from webhook.policy.policy_set import PolicySet
from webhook.wording import counted, some_of
from webhook.workloads.objects import mapping, sequence


async def check_policies(install: Install) -> AsyncIterator[Finding]:
    try:
        policies = await _policies(install)
    except InputError as error:
        remedy = "Fix that. Replicas that run keep their last policies, and no new one can start."
        yield Finding("error", f"The policies don't load: {error}", remedy)
    else:
        yield Finding("ok", f"The policies load, as revision {policies.revision}.")


async def check_nodes(install: Install) -> AsyncIterator[Finding]:
    fleet = await read_nodes(install.api, await _policies(install))
    accelerated = fleet.table.present & (accelerators(fleet)[0] > 0)
    lacking = np.flatnonzero(accelerated & (bottom_domains(fleet) < 0)).tolist()
    if lacking:
        names = some_of(sorted(fleet.table.names[slot] for slot in lacking))
        yield Finding(
            "warning",
            f"No topology labels are on {counted(len(lacking), 'accelerator node')}: {names}.",
            "Label them, or add a Topology policy that names the labels that they have.",
        )
    elif count := int(accelerated.sum()):
        yield Finding(
            "ok", f"Topology labels are on {counted(count, 'accelerator node')} of {count}."
        )
    else:
        yield Finding(
            "warning",
            "No node offers an accelerator.",
            "Unless the cluster has scaled to zero, check the device plugin or the DRA driver.",
        )


async def _policies(install: Install) -> PolicySet:
    """Those that a new replica would mount. Raises InputError."""
    volumes = {each["name"]: each for each in sequence(await install.pod_spec(), "volumes")}
    source = mapping(volumes.get("policies"), "configMap") or {"name": POLICIES, "optional": True}
    path = f"/api/v1/namespaces/{install.namespace}/configmaps/{source['name']}"
    if config_map := await install.find(path):
        return policies_in(config_map)
    if not source.get("optional"):
        raise InputError(f"there is no ConfigMap {source['name']}.")
    return load_policies()
