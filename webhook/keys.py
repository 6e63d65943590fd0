"""Every label, annotation and gate that closeranks reads or writes.

What users write and what we write never share a key, because people copy live objects into git.
"""

PREFIX = "closeranks.dev/"

# Written by users, on a namespace.
ENABLED = PREFIX + "enabled"

# Written by users, as annotations on a workload.
LEVEL = PREFIX + "level"
PIN = PREFIX + "pin"
RESERVATION = PREFIX + "reservation"
PARTITION_SIZE = PREFIX + "partition-size"
PARTITION_LEVEL = PREFIX + "partition-level"
MIN_PARTITIONS = PREFIX + "min-partitions"
SPREAD_LEVEL = PREFIX + "spread-level"
ROLE = PREFIX + "role"
TIME_LIMIT = PREFIX + "time-limit"
MOVABLE = PREFIX + "movable"
SKIP = PREFIX + "skip"
IGNORE = PREFIX + "ignore"  # comma-separated rule ids whose warnings are not wanted
GROUP = PREFIX + "group"  # bare Pods with the same value are one gang
GROUP_SIZE = PREFIX + "group-size"

# Written by us, as annotations on a workload.
GANG_SIZE = PREFIX + "gang-size"
TOPOLOGY_KEY = PREFIX + "topology-key"
DOMAIN = PREFIX + "domain"
POLICY = PREFIX + "policy"
RUNTIME = PREFIX + "runtime"  # on a TrainJob: what its runtime says about placement
SUBMITTER = PREFIX + "submitter"  # as the API server named them; on its children and pods too
REQUEUED = PREFIX + "requeued"  # we have suspended it, and will resume it
LOOSENING = PREFIX + "loosening"  # an uninstall holds its rollout, and will put this back

# Written by us, on pod templates and pods.
GANG = PREFIX + "gang"  # a label, and the name of the scheduling gate
PLACEMENT = PREFIX + "placement"  # what the scheduler needs to know about this pod's gang
INJECTED = PREFIX + "injected"  # the edits that we made, so that they can be undone
LIMIT_SECONDS = PREFIX + "limit-seconds"  # its time limit; a gang's pod gets it on release
PACKED = PREFIX + "packed"  # no node has this label: it marks the preferences of `singlePods`
MOVED = PREFIX + "moved"  # it replaces a pod that was moved
DETACHED = PREFIX + "detached"  # a label: the revision of a replica that is being replaced
HOST = PREFIX + "host"  # the node assigned to a released pod
DOMAINS = PREFIX + "domains"  # of a released pod's node, from the top down, between slashes
PARTITION = PREFIX + "partition"  # the partition that a released pod was counted in

# Written by users, as an annotation on a node.
CAPACITY_ENDS = PREFIX + "capacity-ends"  # the end of its Capacity Block, in RFC 3339

# Written by us, on the objects that ask an autoscaler for nodes.
NODE_REQUEST = PREFIX + "node-request"  # a label
REQUESTED_FOR = PREFIX + "requested-for"

# Written by us, as a label on dry runs that test whether the API server reaches the webhooks.
WEBHOOK_PROBE = PREFIX + "webhook-probe"

# The autoscalers' own, as we write them on a gang's pods.
DO_NOT_DISRUPT = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}

# Kubernetes' own.
DEFAULT_SCHEDULER = "default-scheduler"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
