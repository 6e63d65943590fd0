"""LeaderWorkerSet: each replica is a gang of its own."""

from webhook.workloads.objects import Json, dig
from webhook.workloads.workload import Kind, Workload, count_of, role_at

_LABEL = "leaderworkerset.sigs.k8s.io/"
_GROUP = ("spec", "leaderWorkerTemplate")


def _leader_worker_set(kind: Kind, obj: Json) -> Workload:
    size = count_of(dig(obj, *_GROUP, "size"))
    leader_first = dig(obj, "spec", "startupPolicy") == "LeaderReady"
    ranks = ((_LABEL + "worker-index", 1),)
    workers = role_at(obj, "worker", (*_GROUP, "workerTemplate"), size, rank_labels=ranks)
    roles = [workers]
    if dig(obj, *_GROUP, "leaderTemplate"):
        roles.insert(0, role_at(obj, "leader", (*_GROUP, "leaderTemplate"), 1))
        workers.count = max(size - 1, 0)
        workers.first_index = 1
        workers.after = ("leader",) if leader_first else ()
    else:
        workers.one_by_one = leader_first
    return Workload(kind, obj, roles, gangs=count_of(dig(obj, "spec", "replicas")))


LEADER_WORKER_SET = Kind(
    *("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderworkersets", _leader_worker_set),
    template="rolled",
    run_label=_LABEL + "group-key",
    revision_label=_LABEL + "template-revision-hash",
    scales=True,
    endless=True,
    replaces_evicted_pods=True,
    prefix="lws",
    name_labels=(_LABEL + "name",),
    makes=("StatefulSet",),
)
KINDS = (LEADER_WORKER_SET,)
