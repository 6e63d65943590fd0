"""The one ShareUsage object, in which the leader keeps the figures of every share."""

from collections.abc import Sequence

import msgspec

from webhook.cluster.api import Api, ApiError, Object
from webhook.cluster.gangs import GROUP, VERSION
from webhook.scheduler.shares.usage import ShareUsage

KIND, PLURAL, NAME = "ShareUsage", "shareusages", "cluster"
COLLECTION = f"/apis/{GROUP}/{VERSION}/{PLURAL}"
PATH = f"{COLLECTION}/{NAME}"

SUMMARY = (
    "What each team's share owns, uses and waits for. closeranks keeps one, named cluster, while "
    "its policies define a Share. `closeranks shares` prints it."
)
DESCRIPTIONS = {
    "status": "It may be a second or two behind the scheduler.",
    "status.shares": "One entry for each Share. All figures are in accelerators.",
    "status.shares.name": "The Share's name. Empty for the work that is in no share.",
    "status.shares.owned": "What the share comes to on today's nodes.",
    "status.shares.used": "What its bound pods hold.",
    "status.shares.borrowed": "The part of that which is above what it owns.",
    "status.shares.waiting": "What its work that waits asks for.",
    "status.shares.limit": "The most that it may use, if it has a limit.",
    "status.shares.weight": "Its part of the idle accelerators.",
    "status.shares.instanceTypes": "The fleet's instance types that it covers.",
    "status.shares.namespaces": "The enabled namespaces whose work can be in it.",
}
COLUMNS = [{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}]


class ShareUsageStatus(msgspec.Struct):
    shares: list[ShareUsage]


async def read_share_usage(api: Api) -> list[ShareUsage] | None:
    """Empty while no Share is defined, and None if the CRD is not installed. Raises ApiError."""
    try:
        objects = [obj async for obj in api.items(COLLECTION) if obj["metadata"]["name"] == NAME]
    except ApiError as error:
        if error.status != 404:
            raise
        return None
    return msgspec.convert(objects[0]["status"], ShareUsageStatus).shares if objects else []


async def write_share_usage(api: Api, shares: Sequence[ShareUsage]) -> None:
    """With no share, the object goes. Raises ApiError."""
    entries: list[Object] = msgspec.to_builtins(shares)
    status = {"shares": [{k: v for k, v in each.items() if v is not None} for each in entries]}
    try:
        await (api.patch(PATH, {"status": status}) if shares else api.delete(PATH))
    except ApiError as error:
        if error.status != 404:
            raise
        if shares:
            head = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": NAME}}
            await api.create(COLLECTION, head | {"status": status})
