"""Whose a workload's suspension is. The annotation `requeued` says that it is ours to end.

Suspending what is suspended changes no value, so an owner's wish has to be read from how the write
was made. Where that can't tell, the client is asked to send it again: once we have resumed the
workload, the same write shows what it means.
"""

from functools import wraps

import msgspec
from msgspec.structs import replace

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.findings import Finding, error, warning
from webhook.admission.limits import read_within_limits
from webhook.admission.request import Decision, Request
from webhook.admission.runtimes import Decider
from webhook.workloads.draft import Draft
from webhook.workloads.objects import (
    Json,
    Path,
    annotation_path,
    annotations,
    dig,
    mapping,
    sequence,
)

_REQUEUED = annotation_path(keys.REQUEUED)
_LAST_APPLIED = annotation_path("kubectl.kubernetes.io/last-applied-configuration")
_OUR_MANAGER = "closeranks"

_NOW_THEIRS = "closeranks had suspended it. The suspension is now yours: only you will resume it."
_DROPPED = f"Only closeranks sets {keys.REQUEUED}, so it is dropped."
_OTHER_USER = f"Only closeranks sets {keys.REQUEUED}. Run all its replicas as one user."
_AGAIN = replace(
    error(
        "requeued",
        "closeranks has suspended it for a moment, and can't tell whether this write suspends it "
        "too.",
        remedy="Try again shortly. To keep it suspended, first remove the annotation "
        f"{keys.REQUEUED} with kubectl.",
    ),
    retry_seconds=3,
)
# These never set the field, or else show in the object that they do.
_PLAIN_MANAGERS = ("kubectl-label", "kubectl-annotate", "kubectl-edit", "kubectl-client-side-apply")
_CONTROL_PLANE = ("system:kube-", "system:serviceaccount:kube-system:")
_HOUSEKEEPING = ("finalizers", "ownerReferences")


def guarding_requeued(decide: Decider) -> Decider:
    """The object keeps that annotation only while the suspension is ours."""

    @wraps(decide)
    def decide_with_guard(request: Request, context: Context) -> Decision:
        old = request.old_object
        is_marked = dig(request.object, *_REQUEUED) is not None or dig(old, *_REQUEUED) is not None
        if not (is_marked and (kind := context.policies.kinds.of(request.object))):
            return decide(request, context)
        suspend = read_within_limits(kind, request.object)[0].suspend_path
        value, finding = _annotation(request, suspend, context.username)
        draft = Draft(request.object)
        if value is None:
            draft.remove(_REQUEUED)
        else:
            draft.put(_REQUEUED, value)
        decision = decide(replace(request, object=draft.object), context)
        decision = replace(decision, findings=(*decision.findings, *filter(None, [finding])))
        return replace(decision, object=request.object) if decision.denials else decision

    return decide_with_guard


def is_marked_by_us(obj: Json) -> bool:
    """By the API server's record of who wrote the annotation."""
    return any(each.get("manager") == _OUR_MANAGER for each in _managers(obj, _REQUEUED))


def _annotation(request: Request, suspend: Path, ours: str) -> tuple[object, Finding | None]:
    """The value that it is to have, if any, and what there is to say of that."""
    obj, old = request.object, request.old_object
    sent, was = dig(obj, *_REQUEUED), dig(old, *_REQUEUED)
    is_suspended = dig(obj, *suspend) is True
    if old and was is not None:
        if not is_suspended:
            return None, None
        if _suspends_it_too(request, old, suspend):
            return None, warning("requeued", _NOW_THEIRS)
        if _is_from(ours, request):
            return was if sent is None else sent, None
        return was, _AGAIN if _may_suspend_it_too(request, old) else None
    if old and is_suspended and dig(old, *suspend) is not True:
        if _is_from(ours, request):
            return sent, None
        if is_marked_by_us(obj):
            return sent, error("requeued", _OTHER_USER)  # dropping it would strand the workload
    return None, warning("requeued", _DROPPED, _REQUEUED)


def _is_from(ours: str, request: Request) -> bool:
    """`ours` is empty until the API server has told us our name."""
    is_our_user = ours in ("", request.user.get("username"))
    return is_our_user and request.field_manager in ("", _OUR_MANAGER)


def _suspends_it_too(request: Request, old: Json, suspend: Path) -> bool:
    """A manifest that has our annotation was copied from the live object, and says nothing."""
    obj, manager = request.object, request.field_manager
    # Our write took the field from all others, so whoever has applied it did so since.
    appliers = [each for each in _managers(obj, suspend) if each.get("operation") == "Apply"]
    if any(each not in _managers(obj, _REQUEUED) for each in appliers):
        return True
    if (applied := dig(obj, *_LAST_APPLIED)) != dig(old, *_LAST_APPLIED):
        manifest = _decoded(applied)
        if dig(manifest, *suspend) is True and dig(manifest, *_REQUEUED) is None:
            return True
    is_dropped = keys.REQUEUED not in annotations(obj)
    if is_dropped and manager == "kubectl-replace":
        return True
    # Controllers write for no reason. A person's patch that changes nothing was meant to.
    is_a_person = not (manager or str(request.user.get("username")).startswith("system:"))
    is_meant = manager == "kubectl-patch" or (is_dropped and manager.startswith("kubectl"))
    return (is_a_person or is_meant) and _content(obj) == _content(old)


def _may_suspend_it_too(request: Request, old: Json) -> bool:
    """As a patch may, of which a webhook sees only the outcome."""
    own, before = mapping(request.object, "metadata"), mapping(old, "metadata")
    managers = sequence(own, "managedFields")
    appliers = (dig(each, "manager") for each in managers if dig(each, "operation") == "Apply")
    return not (
        request.dry_run
        or request.field_manager in (*_PLAIN_MANAGERS, *appliers)
        or str(request.user.get("username")).startswith(_CONTROL_PLANE)
        or own.get("deletionTimestamp")
        or any(own.get(field) != before.get(field) for field in _HOUSEKEEPING)
    )


def _managers(obj: Json, path: Path) -> list[Json]:
    fields = [f"f:{step}" for step in path]
    entries = sequence(obj, "metadata", "managedFields")
    return [each for each in entries if dig(each, "fieldsV1", *fields) is not None]


def _content(obj: Json) -> Json:
    draft = Draft(obj)
    for path in (_REQUEUED, ("metadata", "managedFields")):
        draft.remove(path)
    return draft.object


def _decoded(text: object) -> object:
    try:
        return msgspec.json.decode(str(text))
    except (ValueError, RecursionError):
        return None
