"""The terms that keep serving replicas apart."""

from webhook import keys
from webhook.admission.plan.model import Plan
from webhook.workloads.affinity import SPREADS, terms_path
from webhook.workloads.journal import Editor
from webhook.workloads.objects import mapping
from webhook.workloads.workload import Workload


def keep_apart(workload: Workload, plan: Plan, editor: Editor) -> None:
    selector = mapping(workload.object, "spec", "selector") if workload.kind.group == "apps" else {}
    for role in () if selector else plan.serving:
        editor.label(role, keys.GANG, workload.gang_label)
    peers = {"labelSelector": selector or {"matchLabels": {keys.GANG: workload.gang_label}}}
    # Old pods must not keep a new revision off their nodes, or a rollout could never finish.
    revision = {"matchLabelKeys": [label]} if (label := workload.kind.revision_label) else {}
    for role in plan.one_per_node:
        path = terms_path("podAntiAffinity", required=True)
        editor.add(role, path, {**peers, **revision, "topologyKey": keys.HOSTNAME})
    for role in plan.across_zones:
        spread = {"maxSkew": 1, "topologyKey": keys.ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
        editor.add(role, SPREADS, {**spread, **peers})
