"""Other people's mutating webhooks, on loopback."""

import json
import ssl
import tempfile
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.harness.client import Client, Object
from tests.harness.waiting import wait_for
from webhook.tls.files import generate_folder


@contextmanager
def mutating_webhooks(
    cluster: Client, name: str, webhooks: Sequence[Object], respond: Callable[[Object], Object]
) -> Iterator[None]:
    """`respond` turns a review's request into what its response has besides `allowed`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            review["response"] = {"uid": request["uid"], "allowed": True, **respond(request)}
            body = json.dumps(review).encode()
            with suppress(OSError):  # The API server may have given up.
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Quiet."""

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as temporary:
        generate_folder(folder := Path(temporary, "certs"), ["127.0.0.1"])
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        authority = b64encode((folder / "ca.crt").read_bytes()).decode()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        common = {
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": authority},
        }
        configuration = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [common | webhook for webhook in webhooks],
        }
        cluster.create(configuration)
        try:
            yield
        finally:
            cluster.delete(configuration)
            server.shutdown()


@dataclass
class Slowness:
    calls: int = 0
    over: threading.Event = field(default_factory=threading.Event)
    """Once it is set, every call is answered at once, those under way included."""


@contextmanager
def slow_webhooks(
    cluster: Client, resource: str, *, seconds: float, in_a_row: int = 1
) -> Iterator[Slowness]:
    """They allow each update of that resource outside `kube-system`, after that long."""
    slowness = Slowness()

    def respond(request: Object) -> Object:
        if request["dryRun"]:
            return {"warnings": ["in force"]}
        slowness.calls += 1
        slowness.over.wait(seconds)
        return {}

    def rule(operation: str, resource: str) -> Object:
        everywhere = {"apiGroups": ["*"], "apiVersions": ["*"]}
        return everywhere | {"operations": [operation], "resources": [resource]}

    def is_in_force() -> bool:
        probe = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "probe"}}
        cluster.create(probe, dryRun="All")
        return bool(cluster.warnings)

    webhook = {
        "rules": [rule("UPDATE", resource), rule("CREATE", "serviceaccounts")],
        "matchConditions": [{"name": "ours", "expression": "request.namespace != 'kube-system'"}],
        "timeoutSeconds": 30,
    }
    webhooks = [{"name": f"slow-{n}.example.com", **webhook} for n in range(in_a_row)]
    with mutating_webhooks(cluster, "slow", webhooks, respond):
        try:
            wait_for(is_in_force, "the API server to call the slow webhooks")
            yield slowness
        finally:
            slowness.over.set()
