"""Plays LeaderWorkerSet's pod webhook, which gives a pod its group and index after ours has run."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager

from tests import builders
from tests.harness.client import Client, Object
from tests.harness.operators import LWS
from tests.harness.waiting import wait_for
from tests.harness.webhooks import mutating_webhooks


@contextmanager
def lws_webhook(cluster: Client) -> Iterator[None]:
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    webhook = {
        "name": "pods.lws.example.com",
        "objectSelector": {"matchExpressions": [{"key": LWS + "name", "operator": "Exists"}]},
        "rules": [pods | {"operations": ["CREATE"]}],
    }
    with mutating_webhooks(cluster, "lws", [webhook], _respond):
        probe = builders.pod("probe-1", labels={LWS + "name": "probe"})
        wait_for(
            lambda: (
                LWS + "worker-index" in cluster.create(probe, dryRun="All")["metadata"]["labels"]
            ),
            "the API server to call LeaderWorkerSet's webhook",
        )
        yield


def _labels(pod: Object) -> Object:
    name, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
    ordinal = name.rpartition("-")[2]
    if labels.get(LWS + "worker-index") != "0":
        return {**labels, LWS + "worker-index": ordinal}
    key = hashlib.sha256(name.encode()).hexdigest()[:40]
    return {**labels, LWS + "group-index": ordinal, LWS + "group-key": key}


def _respond(request: Object) -> Object:
    patch = [{"op": "add", "path": "/metadata/labels", "value": _labels(request["object"])}]
    return {"patchType": "JSONPatch", "patch": b64encode(json.dumps(patch).encode()).decode()}
