"""The pod webhook. A pod that is in no gang gets its time limit, and what `singlePods` says."""

import math

from msgspec.structs import replace

from webhook import keys
from webhook.admission.autoscalers import protect_from_autoscalers, would_lose_its_first_choice
from webhook.admission.context import Context
from webhook.admission.gang_pods import (
    has_the_default_level,
    is_no_gang_any_longer,
    needs_protection,
)
from webhook.admission.gating import gate, stored_spec
from webhook.admission.moves import as_a_replacement, could_take_a_place, own_hosts
from webhook.admission.mutate.colocation import prefer_our_affinity
from webhook.admission.mutate.hint import (
    with_only_a_hint,
    without_pod_preference,
    without_preferences,
)
from webhook.admission.mutate.single import add_packing, add_single, without_packing
from webhook.admission.owned_pod import OwnedPod, read_owned
from webhook.admission.plan.packing import is_drawn_to, plan_packing
from webhook.admission.plan.single import single_pods, why_not_placed, why_not_queued
from webhook.admission.request import Decision, Request
from webhook.admission.subject import resolve_claims
from webhook.backends.choice import named_backend
from webhook.capacity.avoidance import Preferences, avoided, has_preferences, in_order, preferences
from webhook.capacity.failures import workload_names
from webhook.capacity.fleet import Fleet
from webhook.capacity.windows import DAY, Occurrence
from webhook.workloads.affinity import NODE_PREFERENCES
from webhook.workloads.draft import Draft
from webhook.workloads.journal import Editor
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotation_path, annotations, dig, sequence
from webhook.workloads.workload import Workload

_LIMIT = annotation_path(keys.LIMIT_SECONDS)
_NODE_AGENTS = ("DaemonSet", "Node")  # a static pod's mirror is owned by its Node


def mutate_pod(request: Request, context: Context, *, has_leader: bool = True) -> Decision:
    """All that is done to a new pod, in a gang or not."""
    if request.operation != "CREATE":
        return Decision(request.object)
    request = replace(request, object=_before_the_gate(request, context, has_leader))
    gated = gate(request, context, has_leader=has_leader)
    return Decision(as_a_replacement(gated.object, request.namespace, context), gated.findings)


def _before_the_gate(request: Request, context: Context, has_leader: bool) -> Json:
    stored, fleet = stored_spec(request.object), context.fresh_fleet
    if stored and stored.single:
        return request.object
    pod = _read(without_packing(request.object), request.namespace, context)
    role = pod.roles[0]
    if not (role.shape.accelerators or role.in_gang) or _is_a_node_agent(pod.object):
        return pod.object
    owned, draft = read_owned(pod, request, context), Draft(pod.object)
    if role.in_gang and is_no_gang_any_longer(owned, stored):
        draft = Draft(with_only_a_hint(pod.object))
    elif role.in_gang:
        if needs_protection(owned, stored):
            protect_from_autoscalers(draft)
        # It may get no gate, and a term that nobody asked for must not then strand it.
        if has_the_default_level(owned, stored, context.policies.kinds):
            prefer_our_affinity(draft)
    obj = draft.object
    if fleet and would_lose_its_first_choice(fleet, role):
        obj = without_preferences(obj)
    if keys.PLACEMENT in annotations(obj) or not role.shape.accelerators:
        return obj
    if owned and obj is not pod.object:
        owned = owned._replace(pod=_read(obj, request.namespace, context))
    return _as_a_single_pod(obj, owned, fleet, has_leader, request.dry_run)


def _read(obj: Json, namespace: str, context: Context) -> Workload:
    pod = POD.read(POD, obj)
    resolve_claims(pod, namespace, context)
    return pod


def _as_a_single_pod(
    obj: Json, owned: OwnedPod | None, fleet: Fleet | None, has_leader: bool, dry_run: bool
) -> Json:
    draft = Draft(obj)
    if owned and (limit := owned.time_limit):
        draft.put(_LIMIT, str(math.ceil(limit)))
    else:
        draft.remove(_LIMIT)  # a copied pod still has it
    if owned is None or fleet is None or why_not_placed(owned.subject, owned.pod.roles[0]):
        return draft.object
    setting = single_pods(owned.subject, owned.policy)
    namespace, now = owned.subject.namespace, owned.subject.context.clock()
    # A preference would not bind it, and a required term would outlast its cause.
    is_closed_out = bool(closing_window(owned, fleet))
    despite_pack = (setting != "queue" and is_closed_out) or (
        setting == "pack" and (could_take_a_place(owned) or _races_a_preemptor(owned))
    )
    behind_a_gang = (
        setting == "pack" and not despite_pack and _is_in_a_gangs_way(owned, fleet, dry_run)
    )
    # A hint shows that its workload has not opted out. A window or a share can't wait to see.
    is_known = not owned.is_owner_unseen or owned.replicas.hint is not None
    is_ours = has_leader and (is_known or is_closed_out or owned.subject.policies.shares)
    if (setting == "queue" or despite_pack or behind_a_gang) and is_ours and may_queue(owned):
        # The scheduler picks its host, and the pull of its fellows would outweigh that.
        editor = Editor(without_pod_preference(draft.object))
        spec = replace(owned.turn.spec, despite_pack=despite_pack, behind_a_gang=behind_a_gang)
        add_single(owned.pod, owned.turn._replace(spec=spec), editor)
        return editor.draft.object
    obj, last_choices = draft.object, avoided(fleet, namespace, workload_names(obj), now)
    liked = preferences(fleet, owned.work, now) if has_preferences(fleet) else Preferences()
    if len(liked.last):
        last_choices = in_order(liked.last, last_choices)
    if len(last_choices) and is_drawn_to(
        fleet, owned.pod.roles[0], namespace, owned.replicas, last_choices
    ):
        obj = without_preferences(obj)  # which would send it there once the other nodes are full
    if setting != "ignore" and _may_pack(owned, fleet):
        return _packed(obj, owned, fleet, liked._replace(last=last_choices))
    return obj


def closing_window(owned: OwnedPod, fleet: Fleet) -> Occurrence | None:
    """One that closes to the pod a node that could run it, or will while it is Pending."""
    if not fleet.windows:
        return None
    room = fleet.room(owned.pod.roles[0].shape)
    # A workload that has yet to be seen may give it any time limit.
    within = math.inf if owned.is_owner_unseen else 0 if room.fits.any() else DAY
    closed = fleet.windows.closed_to(owned.work, owned.subject.context.clock(), within)
    return next((each for each in closed if room.could[each.slots].any()), None)


def _packed(obj: Json, owned: OwnedPod, fleet: Fleet, choices: Preferences) -> Json:
    namespace, context, replicas = owned.subject.namespace, owned.subject.context, owned.replicas
    # A hint only orders the hosts, where the owner's own preferences would narrow them.
    pod = (
        owned.pod if replicas.hint is None else _read(without_preferences(obj), namespace, context)
    )
    kept, now = context.kept_hosts(), context.clock()
    packing = plan_packing(fleet, pod.roles[0], namespace, replicas, kept, choices, now)
    # Its fellows' domain may hold only the host that they are on, or hosts that are kept.
    draft = Draft(without_pod_preference(obj) if packing.spread or packing.elsewhere else obj)
    add_packing(draft, packing)
    return draft.object


def _is_a_node_agent(pod: Json) -> bool:
    owners = sequence(pod, "metadata", "ownerReferences")
    return any(dig(owner, "kind") in _NODE_AGENTS for owner in owners)


def _races_a_preemptor(owned: OwnedPod) -> bool:
    """It would else take the devices that a victim frees, which no nomination keeps."""
    role, priorities = owned.pod.roles[0], owned.subject.context.preemptor_priorities
    return role.claims_devices and any((role.spec.get("priority") or 0) <= p for p in priorities)


def _is_in_a_gangs_way(owned: OwnedPod, fleet: Fleet, dry_run: bool) -> bool:
    """Whether it could start nowhere but in the way of a gang that waits."""
    role, context = owned.pod.roles[0], owned.subject.context
    # A service's lost replica must not have to wait for closeranks, and services come in no stream.
    if owned.kind.endless or (role.in_gang and owned.subject.gang):
        return False
    has_rival = context.has_rival(role.shape, role.spec.get("priority") or 0)
    if not has_rival or own_hosts(owned.pod.object, owned.subject.namespace, context):
        return False
    has_room = context.recent_pods.has_room(
        fleet, role.shape, context.kept_hosts(), context.clock()
    )
    if has_room and not dry_run:
        context.recent_pods.note(role.shape, context.clock())
    return not has_room


def may_queue(owned: OwnedPod) -> bool:
    subject, role = owned.subject, owned.pod.roles[0]
    # A pod gets a label of its own, so no term that it keeps may rest on the one that it has.
    needs_its_label = role.in_gang and (
        subject.annotations.serving
        or owned.policy.spec.gang.backend not in ("auto", "gate")
        or any(term.required for term in role.terms.affinity)
    )
    return not (needs_its_label or named_backend(owned.pod) or why_not_queued(subject, role))


def _may_pack(owned: OwnedPod, fleet: Fleet) -> bool:
    pod, subject = owned.pod, owned.subject
    is_bare = not sequence(pod.object, "metadata", "ownerReferences")
    return not (
        # A gang that is not gated has its own affinity. Serving replicas only share its label.
        (pod.roles[0].in_gang and (subject.gang or not subject.annotations.serving))
        or named_backend(pod)  # Kueue allows the pods of a group only eight different specs
        # The next `kubectl apply` would put its own list back, and a pod's can't be changed.
        or (is_bare and sequence(pod.object, *NODE_PREFERENCES))
        or would_lose_its_first_choice(fleet, pod.roles[0])
    )
