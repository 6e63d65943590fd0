"""Unwell nodes, pods that have failed, and maintenance windows."""

from datetime import UTC, datetime
from itertools import count

from tests.admission.site import NEW_YEAR_2030 as NOW
from tests.builders import LAYER_3

MINUTE = 60
REJECTED = {"reason": "UnexpectedAdmissionError", "message": "Pod was rejected: Allocate failed"}
_numbers = count()


def failed(node, at=NOW, job="train", metadata=None, **status):
    time = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    owner = {"kind": "Job", "name": job, "controller": True}
    own = {"namespace": "team", "uid": f"pod-{next(_numbers)}", "ownerReferences": [owner]}
    return {
        "metadata": own | (metadata or {}),
        "spec": {"nodeName": node},
        "status": {"phase": "Failed", "startTime": time, **status},
    }


HOUR, DAY = 3600, 86_400


def rfc3339(moment):
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"


def resource(kind, name, **spec):
    head = {"apiVersion": "closeranks.dev/v1alpha1", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": spec}


PROBATION = resource("NodeHealth", "probation", probation="7d")


def marked(manifest, kind="KernelReady", status="False", at=None):
    others = [each for each in manifest["status"]["conditions"] if each["type"] != kind]
    since = {"lastTransitionTime": rfc3339(at)} if at else {}
    manifest["status"]["conditions"] = [*others, {"type": kind, "status": status, **since}]
    return manifest


def came_back(manifest, at, kind="Ready", created=1):
    manifest["metadata"]["creationTimestamp"] = rfc3339(created)
    return marked(manifest, kind, "True", at)


def window(leaf="a", start=NOW + 2 * HOUR, duration="4h", name="firmware", **more):
    nodes = {"matchLabels": {LAYER_3: leaf} if leaf else {}}
    start = start if isinstance(start, str) else rfc3339(start)
    return resource(
        "MaintenanceWindow", name, nodeSelector=nodes, start=start, duration=duration, **more
    )
