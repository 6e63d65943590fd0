"""What a check is given, and what it finds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from webhook.cluster.api import Api, ApiError, Object, if_installed

NAME = "closeranks"  # of each of the chart's objects
REINSTALL = "Run `helm upgrade`, or apply the manifests again."

Status = Literal["ok", "warning", "error", "unknown"]


class Finding(NamedTuple):
    status: Status
    message: str
    remedy: str = ""


def not_checked(error: Exception) -> Finding:
    is_forbidden = isinstance(error, ApiError) and error.status == 403
    remedy = "Run this as the cluster's admin." if is_forbidden else "Fix that, and run this again."
    return Finding("unknown", f"Not checked: {error}", remedy)


@dataclass(frozen=True, slots=True)
class Install:
    api: Api
    namespace: str

    async def find(self, path: str) -> Object | None:
        with if_installed():
            return await self.api.get(path)
        return None

    async def deployment(self) -> Object | None:
        return await self.find(f"/apis/apps/v1/namespaces/{self.namespace}/deployments/{NAME}")

    async def pod_spec(self) -> Object | None:
        deployment = await self.deployment()
        return deployment and deployment["spec"]["template"]["spec"]

    async def webhooks(self, kind: Literal["mutating", "validating"]) -> dict[str, Object]:
        path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{NAME}"
        return {each["name"]: each for each in (await self.find(path) or {}).get("webhooks", ())}
