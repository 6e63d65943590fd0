"""The real server on loopback, and a caller that does what the API server would."""

import ssl
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import aiohttp
import msgspec

from webhook.admission.context import Context
from webhook.admission.decide import decide, review
from webhook.admission.single_pods import mutate_pod
from webhook.server.admit import Handlers
from webhook.server.metrics import Metrics
from webhook.server.server import Server
from webhook.tls.issuing import issue_authority, issue_leaf
from webhook.tls.serving import ServerCertificate
from webhook.workloads.objects import Json, clone

_HOST = "127.0.0.1"
_CERTIFICATE_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Answer:
    object: Json  # with the patch applied
    denial: str | None
    warnings: list[str]


class Caller:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self.url = url
        self._session = session

    async def create(self, obj: Json) -> Answer:
        """The mutating webhook, then the validating one."""
        mutated = await self._call("mutate-pod" if obj["kind"] == "Pod" else "mutate", obj)
        if mutated.denial:
            return mutated
        checked = await self._call("validate", mutated.object)
        warnings = list(dict.fromkeys(mutated.warnings + checked.warnings))
        return Answer(mutated.object, checked.denial, warnings)

    async def _call(self, route: str, obj: Json) -> Answer:
        request = {
            "uid": str(uuid4()),
            "operation": "CREATE",
            "namespace": "research",
            "object": obj,
        }
        body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
        async with self._session.post(f"{self.url}/{route}", json=body) as reply:
            response = (await reply.json())["response"]
        patch = msgspec.json.decode(b64decode(response.get("patch", "")) or b"[]")
        denial = None if response["allowed"] else response["status"]["message"]
        return Answer(patched(obj, patch), denial, response.get("warnings", []))


@asynccontextmanager
async def serving(context: Context) -> AsyncIterator[Caller]:
    """Its certificate is made for the occasion, and the caller trusts no other."""
    authority = issue_authority(_CERTIFICATE_SECONDS)
    leaf = issue_leaf(authority, [_HOST], _CERTIFICATE_SECONDS)
    certificate = ServerCertificate()
    certificate.load(leaf.cert_pem, leaf.key_pem)
    handlers = Handlers(
        mutate=partial(decide, context=context),
        mutate_pod=partial(mutate_pod, context=context),
        validate=partial(review, context=context),
    )
    server = Server(handlers, Metrics(), not_ready=lambda: None)
    port = await server.start(_HOST, 0, certificate.context)
    try:
        trust = ssl.create_default_context(cadata=authority.cert_pem.decode())
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust),
            timeout=aiohttp.ClientTimeout(total=30),
            raise_for_status=True,
        ) as session:
            yield Caller(session, f"https://{_HOST}:{port}")
    finally:
        await server.drain(0)


def patched(obj: Json, patch: list[Json]) -> Json:
    """Applies the operations that the server writes: add, replace and remove."""
    result: Json = clone(obj)
    for operation in patch:
        steps = (s.replace("~1", "/").replace("~0", "~") for s in operation["path"].split("/")[1:])
        *parents, last = steps
        parent: Any = result
        for step in parents:
            parent = parent[_key(parent, step)]
        if operation["op"] == "remove":
            del parent[_key(parent, last)]
        elif isinstance(parent, list) and operation["op"] == "add":
            parent.insert(_key(parent, last), operation["value"])
        else:
            parent[_key(parent, last)] = operation["value"]
    return result


def _key(parent: Any, step: str) -> Any:
    if isinstance(parent, list):
        return len(parent) if step == "-" else int(step)
    return step
