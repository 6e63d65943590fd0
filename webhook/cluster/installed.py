"""What a command can read from the namespace that closeranks is installed in."""

from pathlib import Path
from tempfile import TemporaryDirectory

from webhook.cluster.api import Api, ApiError, Object
from webhook.errors import InputError
from webhook.policy.loading import load_policies
from webhook.policy.policy_set import PolicySet
from webhook.workloads.objects import name_of

POLICIES = "closeranks-policies"  # the chart's ConfigMap


async def read_config_map(api: Api, namespace: str, name: str) -> Object | None:
    """None if there is none, or it may not be read."""
    try:
        return await api.get(f"/api/v1/namespaces/{namespace}/configmaps/{name}")
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None


async def read_policies(api: Api, namespace: str) -> PolicySet | None:
    config_map = await read_config_map(api, namespace, POLICIES)
    return None if config_map is None else policies_in(config_map)


def policies_in(config_map: Object) -> PolicySet:
    """As a replica that mounts it would load them. Raises InputError."""
    with TemporaryDirectory() as folder:
        for name, text in (config_map.get("data") or {}).items():
            Path(folder, Path(name).name).write_text(text, "utf-8")
        try:
            return load_policies(Path(folder))
        except InputError as error:
            source = f"configmap/{name_of(config_map)}"
            raise InputError(str(error).replace(folder, source)) from None
