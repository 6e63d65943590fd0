"""The CRDs. Each schema is derived from the structs that are written to it."""

from collections.abc import Mapping, Sequence

from msgspec import inspect

from webhook.cluster import controls, fit_queries, run_logs, share_usage
from webhook.cluster.api import Object
from webhook.cluster.gangs import GROUP, KIND, PLURAL, VERSION
from webhook.scheduler.cache.controls import ControlStatus
from webhook.scheduler.cache.controls import Spec as ControlSpec
from webhook.scheduler.status import Spec, Status
from webhook.scheduler.what_if import query

_SUMMARY = (
    "A Gang is a set of pods that start together, in one network domain. closeranks makes one for "
    "each gang that it schedules, and nobody else writes it. To change a gang, change its workload."
)
# What `kubectl explain gangs` shows.
_DESCRIPTIONS = {
    "spec": "Whose gang this is.",
    "spec.workload": "The workload whose pods these are. For bare Pods, one of them.",
    "spec.workload.apiVersion": "The workload's API group and version.",
    "spec.workload.kind": "The workload's kind.",
    "spec.workload.name": "The workload's name, in the Gang's namespace.",
    "spec.workload.uid": "The workload's UID.",
    "spec.size": "The number of pods in the whole gang.",
    "spec.label": "The value of the label closeranks.dev/gang on its pods.",
    "spec.run": "Which run or replica group of the workload this is, if it can have several.",
    "spec.revision": "Which revision of the workload this is, if it can have several.",
    "status": "Where the gang stands. It may be a few seconds behind the scheduler.",
    "status.phase": (
        "Waiting: it has not started. Provisioning: nodes have been asked for. Running: its pods "
        "have their nodes. Degraded: it has started, and lacks pods. Stuck: it can't go on until "
        "someone acts."
    ),
    "status.message": "Why it is in that phase.",
    "status.domain": "The network domain that it was given: the value of the label in topologyKey.",
    "status.topologyKey": "The node label of the level at which it was released.",
    "status.position": "Its place in the queue, from 1. Only the first hundred have one.",
    "status.expectedStart": (
        "Its latest start, if all work runs to its time limit and no new work goes ahead of it. "
        "Absent where time limits don't tell."
    ),
    "status.accelerators": "The GPUs or other accelerators that its pods hold or wait for.",
    "status.timeLimit": "How long it is expected to run at most, such as 2h30m.",
    "status.priority": "The priority of its pods.",
    "status.waitingPods": "The number of its pods that wait at the scheduling gate.",
    "status.waitingSince": "When those pods began to wait.",
    "status.startTime": "When it was released.",
    "status.hosts": "The node of each rank, in order. Empty for a rank that has none.",
    "status.owed": "Ranks that need a replacement pod. Those pods come before the queue.",
    "status.requeues": "How often it was put back in the queue since it last ran.",
    "status.preempting": "Work of a lower priority is leaving the room that is kept for it.",
    "status.backfilled": "It runs in kept room, and goes back in the queue if it overruns.",
    "status.overran": "It has overrun its time limit in kept room, and is lent none again.",
    "status.reservations": "Room that no other gang is given.",
    "status.reservations.reason": (
        "Released: for pods on their way to their nodes. Replacement: for pods that a started gang "
        "lacks. Queued: for the turn of a gang that waits, as the room drains."
    ),
    "status.reservations.ranks": "The ranks that the room is for.",
    "status.reservations.hosts": "The node of each of those ranks.",
    "status.nodeRequest": "The nodes that an autoscaler has been asked for on its behalf.",
    "status.nodeRequest.name": "The value of closeranks.dev/node-request on the objects that ask.",
    "status.nodeRequest.nodes": "How many it lacked when they were asked for.",
    "status.nodeRequest.since": "When they were asked for.",
    "status.nodeRequest.failures": "How many requests have been withdrawn since it last ran.",
    "status.nodeRequest.retryAt": "When nodes are asked for again.",
    "status.reservations.claimedAccelerators": "What each pod asks for through resource claims.",
    "status.reservations.requests": "What each pod requests. cpu is in thousandths of a core.",
    "status.reservations.ports": "The host ports that each pod needs.",
    "status.reservations.until": "When the room is given up, if it is still unused.",
    "status.nodeRequest.labelsDueAt": "Until when new nodes' topology labels are waited for.",
    "status.nodeRequest.obstacle": "Why no request is open.",
    "status.lifecycle": "The scheduler's own state, from which a new leader goes on.",
    "status.lifecycle.state": (
        "Gathering: its pods are being created. Queued: it waits for room. Starting: its pods are "
        "released, and not all bound. Running: it has been whole. Evicting: it is being stopped."
    ),
    "status.lifecycle.beforeEviction": "The state that it returns to if the eviction is refused.",
    "status.lifecycle.evicting": "Its pods that an eviction names.",
    "status.lifecycle.evicting.reason": "As in eviction.reason.",
    "status.lifecycle.evicting.pods": "The UIDs of those pods.",
    "status.lifecycle.queuedAt": "Its place in the queue, which it keeps through evictions.",
    "status.lifecycle.firstInNamespaceSince": "Since when it is its namespace's oldest gang.",
    "status.lifecycle.recreateUntil": "Until when it keeps its place while it has no pod.",
    "status.lifecycle.quota": "The ResourceQuota that keeps it from being whole.",
    "status.lifecycle.quotaUntil": "When the pods that a quota held back must have come.",
    "status.lifecycle.startTime": "When it was released, to the microsecond.",
    "status.lifecycle.replaceUntil": "Until when each rank that lacks its pod comes first.",
    "status.lifecycle.borrowedUntil": "From when it may be stopped, since it runs in kept room.",
    "status.lifecycle.adopted": "It had started when the scheduler first saw it.",
    "status.lifecycle.evictAfter": "It is neither regrouped nor started afresh before then.",
    "status.lifecycle.podLostAt": "When it last lost a pod.",
    "status.lifecycle.mostPods": "The most pods that it has had at once, if it has fewer now.",
    "status.lifecycle.unreachableSince": "Since when a node of it is not ready.",
    "status.lifecycle.unwantedSince": "Since when its workload is suspended, finished or gone.",
    "status.lifecycle.fittedPods": "Its size when an idle domain of its level last could hold it.",
    "status.lifecycle.tooLargeSince": "Since when no domain of its level could hold it.",
    "status.lifecycle.roomNeededAt": "Until when others may borrow the room that is kept for it.",
    "status.lifecycle.refusal": "Why its last start failed.",
    "status.lifecycle.refusal.message": "What kube-scheduler or the API server said.",
    "status.lifecycle.refusal.nodes": "The nodes that are not tried again for now. Empty for all.",
    "status.lifecycle.refusal.until": "When they are tried again.",
    "status.lifecycle.refusal.digest": "Of those nodes' state. It can't preempt until it changes.",
    "status.eviction": "Work that is being stopped for this gang's sake.",
    "status.eviction.reason": (
        "Preemption, Reclaim, Overrun, Quota, Requeue, FailedStart, Regroup, Maintenance or Move."
    ),
    "status.eviction.message": "What the victims are told.",
    "status.eviction.victims": "Each is a whole gang, or one pod of anything else.",
    "status.eviction.victims.method": (
        "Suspend, for the workload. Evict, for each pod. Replace, for a replica that is evicted "
        "once another is ready."
    ),
    "status.eviction.victims.workload": "The UID of the victim's workload.",
    "status.eviction.victims.pods": "The UIDs of the victim's pods.",
    "status.eviction.victims.places": "In a move: the room that is reserved for its new pods.",
    "status.eviction.victims.places.host": "The node.",
    "status.eviction.victims.places.requests": "What the pod requests.",
    "status.eviction.victims.places.ports": "The host ports that the pod needs.",
    "status.eviction.victims.places.priority": "The pod's priority. No lower one takes its place.",
    "status.eviction.victims.controllers": "Digests of the controllers whose pods may take them.",
    "status.eviction.victims.fellows": "How many other pods of its controller stay where they are.",
    "status.eviction.until": "What has not been stopped by then is left alone.",
    "status.eviction.keepsSuspended": "Victims are resumed only once this gang has started.",
    "status.lastEvent": "The last Event posted on the workload, which a new leader won't repeat.",
    "status.lastEvent.reason": "The Event's reason.",
    "status.lastEvent.message": "The Event's message.",
    "status.lastEvent.time": "When it was posted.",
}
_COLUMNS = [
    {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
    {"name": "Size", "type": "integer", "jsonPath": ".spec.size"},
    {"name": "GPUs", "type": "integer", "jsonPath": ".status.accelerators"},
    {"name": "Limit", "type": "string", "jsonPath": ".status.timeLimit"},
    {"name": "Position", "type": "integer", "jsonPath": ".status.position"},
    # As a date it would be shown as an age, and one in the future as <invalid>.
    {"name": "Starts-By", "type": "string", "jsonPath": ".status.expectedStart"},
    {"name": "Domain", "type": "string", "jsonPath": ".status.domain"},
    {"name": "Kind", "type": "string", "jsonPath": ".spec.workload.kind", "priority": 1},
    {"name": "Workload", "type": "string", "jsonPath": ".spec.workload.name", "priority": 1},
    {"name": "Priority", "type": "integer", "jsonPath": ".status.priority", "priority": 1},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Reason", "type": "string", "jsonPath": ".status.message"},
]
_SCALARS: dict[type[inspect.Type], Object] = {
    inspect.StrType: {"type": "string"},
    inspect.BoolType: {"type": "boolean"},
    inspect.IntType: {"type": "integer", "format": "int64"},
    inspect.FloatType: {"type": "number"},
    inspect.DateTimeType: {"type": "string", "format": "date-time"},
    # Its values aren't listed, so that a newer server may write one that this CRD doesn't know.
    inspect.EnumType: {"type": "string"},
}


def all_crds() -> list[Object]:
    parts: dict[str, type] = {"spec": ControlSpec, "status": ControlStatus}
    control = _root(controls.SUMMARY, parts, controls.DESCRIPTIONS) | {"required": ["spec"]}
    run_log = _root(run_logs.SUMMARY, {"spec": run_logs.Spec}, run_logs.DESCRIPTIONS)
    records = _crd(run_logs.KIND, run_logs.PLURAL, run_log, run_logs.COLUMNS)
    # Nothing could make them again, so `helm uninstall` leaves them.
    records["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    usage = _root(
        share_usage.SUMMARY, {"status": share_usage.ShareUsageStatus}, share_usage.DESCRIPTIONS
    )
    shares = _crd(share_usage.KIND, share_usage.PLURAL, usage, share_usage.COLUMNS)
    shares["spec"]["scope"] = "Cluster"
    holds = _crd(controls.KIND, controls.PLURAL, control, controls.COLUMNS)
    parts = {"spec": query.Spec, "status": query.FitQueryStatus}
    asked = _root(fit_queries.SUMMARY, parts, fit_queries.DESCRIPTIONS) | {"required": ["spec"]}
    queries = _crd(fit_queries.KIND, fit_queries.PLURAL, asked, fit_queries.COLUMNS)
    return [gang_crd(), holds, records, shares, queries]


def gang_crd() -> Object:
    schema = _root(_SUMMARY, {"spec": Spec, "status": Status}, _DESCRIPTIONS)
    return _crd(KIND, PLURAL, schema, _COLUMNS)


def _root(summary: str, parts: Mapping[str, type], texts: Mapping[str, str]) -> Object:
    return {
        "description": summary,
        "type": "object",
        "required": list(parts),
        "properties": {n: _field(n, inspect.type_info(part), texts) for n, part in parts.items()},
    }


def _crd(kind: str, plural: str, schema: Object, columns: Sequence[object]) -> Object:
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{GROUP}",
            "labels": {"app.kubernetes.io/name": "closeranks"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": kind.lower()},
            "versions": [version],
        },
    }


def _field(path: str, kind: inspect.Type, texts: Mapping[str, str]) -> Object:
    described = {"description": texts[path]} if path in texts else {}
    return described | _schema(path, kind, texts)


def _schema(path: str, kind: inspect.Type, texts: Mapping[str, str]) -> Object:
    match kind:
        case inspect.StructType(fields=fields):
            names = {field.encode_name: field for field in fields}
            required = [name for name, field in names.items() if field.required]
            return {
                "type": "object",
                # The API server drops an empty list, which a GitOps tool would take for drift.
                **({"required": required} if required else {}),
                "properties": {
                    n: _field(f"{path}.{n}", field.type, texts) for n, field in names.items()
                },
            }
        case inspect.UnionType(types=(optional, inspect.NoneType())):
            return _schema(path, optional, texts)  # None is left out
        case inspect.CollectionType(item_type=item):
            return {"type": "array", "items": _schema(path, item, texts)}
        case inspect.DictType(value_type=value):
            return {"type": "object", "additionalProperties": _schema(path, value, texts)}
        case _:
            return _SCALARS[type(kind)]
