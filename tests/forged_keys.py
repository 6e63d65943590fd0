"""Values that a tenant may write under our keys."""

import json

from tests.builders import LAYER_3
from webhook import keys

HUGE = "9" * 400


def placement(kind="jobs.batch", **fields):
    return json.dumps({"kind": kind, "role": "pods", "key": LAYER_3, **fields})


def journal(**edit):
    return json.dumps({"edits": [{"op": "set", "value": None, **edit}]})


BUYING = {"method": "placeholders", "whenBusyAfter": -1e308, "maxNodes": 2**40, "timeout": 1e308}
BAD = {
    keys.ENABLED: ["true"],
    keys.LEVEL: ["", "kubernetes.io/hostname"],
    keys.PIN: ["\n", "nowhere"],
    keys.RESERVATION: [":"],
    keys.PARTITION_SIZE: ["-1", "999999999"],
    keys.PARTITION_LEVEL: ["NaN"],
    keys.MIN_PARTITIONS: [HUGE],
    keys.SPREAD_LEVEL: ["zone"],
    keys.ROLE: ["[]"],
    keys.TIME_LIMIT: ["NaN", "999999999d"],
    keys.MOVABLE: ["1e308"],
    keys.SKIP: ["maybe"],
    keys.IGNORE: ["," * 100_000],
    keys.GROUP: ["", "../\u202e"],
    keys.GROUP_SIZE: ["0", "999999999"],
    keys.GANG_SIZE: ["NaN"],
    keys.TOPOLOGY_KEY: ["{name}"],
    keys.DOMAIN: ["theirs"],
    keys.POLICY: ["no-such"],
    keys.RUNTIME: ['{"replicatedJobs": 1}'],
    keys.REQUEUED: ["true"],
    keys.LOOSENING: ['{"partition": -1}'],
    keys.SUBMITTER: ["\n", "x" * 100_000],
    keys.GANG: ["", "job-train"],  # the other tenant's
    keys.PLACEMENT: [
        "null",
        "[" * 100_000,
        '{"kind": "pods", "role": "pods", "key": "", "timeLimit": NaN}',
        placement("deployments.apps"),
        placement("no-such", size=2**31 - 1, key="{name}", widenTo="?", widenAfter=1e308),
        placement("no-such", partitionSize=2**31 - 1, minPartitions=2**31 - 1, spreadKey="?"),
        placement("no-such", timeLimit=1e308, minRuntime=1e308, provisioning=BUYING),
        placement(timeLimit=-1),
        placement("pods", single=True, size=2**31 - 1, mostPerNode=2**31 - 1),
    ],
    keys.INJECTED: [
        '{"edits": 1}',
        journal(path=["spec", "containers"], value=[], was=1),
        journal(path=["metadata", "annotations", "scheduling.volcano.sh/group-min-member"]),
    ],
    keys.LIMIT_SECONDS: ["-1", HUGE],
    keys.PACKED: ["true"],
    keys.MOVED: ["true"],
    keys.DETACHED: ["no-such"],
    keys.HOST: ["theirs-00", "nowhere"],
    keys.WEBHOOK_PROBE: ["true"],
    keys.DOMAINS: ["//\n"],
    keys.PARTITION: ["-1", "999999"],
    keys.CAPACITY_ENDS: ["0000-00-00"],
    keys.NODE_REQUEST: ["0123456789ab"],
    keys.REQUESTED_FOR: ["/"],
}
LABELS = (
    keys.ENABLED,
    keys.GANG,
    keys.PACKED,
    keys.DETACHED,
    keys.NODE_REQUEST,
    keys.WEBHOOK_PROBE,
)
