"""Someone with every right in one namespace, and none outside it."""

from pathlib import Path

from tests.builders import Json
from tests.harness.client import Client
from tests.harness.control_plane import ControlPlane

_RBAC = "rbac.authorization.k8s.io"


def edit_role(cluster: ControlPlane) -> list[Json]:
    """Its rules, which no controller gathers here."""
    marks = {f"{_RBAC}/aggregate-to-{name}" for name in ("edit", "view")}
    roles = (
        r for r in cluster.list("ClusterRole") if marks & r["metadata"].get("labels", {}).keys()
    )
    return [rule for role in roles for rule in role.get("rules") or ()]


def tenant(
    cluster: ControlPlane, namespace: str, name: str, rules: list[Json] | None = None
) -> tuple[Path, Client]:
    """Their kubeconfig, and a client. With `rules`, they have only those."""
    typed = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": name}}
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    binding = {
        "kind": "RoleBinding",
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    cluster.create(typed | {"apiVersion": "v1", "kind": "ServiceAccount"}, namespace)
    cluster.create(typed | {"kind": "Role", "rules": rules or everything}, namespace)
    cluster.create(typed | binding, namespace)
    token = cluster.token_for(name, namespace)
    client = Client(cluster.port, token)
    client.tls = cluster.tls
    return cluster.write_kubeconfig({"token": token}), client
