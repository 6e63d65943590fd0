"""A TrainJob is decided together with its runtime."""

from collections.abc import Iterable
from functools import wraps
from typing import Protocol

from msgspec.structs import replace

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.findings import info
from webhook.admission.request import Decision, Request
from webhook.workloads.draft import Draft
from webhook.workloads.kinds.trainer import PATCHES, TRAIN_JOB, own_patch
from webhook.workloads.kinds.trainer_runtime import GROUP, PLURALS, runtime_key, summary
from webhook.workloads.objects import Json, annotation_path, annotations, api_group, dig, name_of

_NOTE = annotation_path(keys.RUNTIME)
_UNSEEN = "{}"  # a runtime with no Job, which leaves the TrainJob to be placed through its JobSet
_ASSUMED = (
    "Its runtime was not given, so it is assumed to have one Job, named node, that selects no "
    "nodes. In a cluster the runtime is read."
)


class Decider(Protocol):
    def __call__(self, request: Request, context: Context) -> Decision: ...


def runtimes_among(objects: Iterable[Json], namespace: str) -> dict[tuple[str, str], str]:
    found = {}
    for obj in objects:
        if api_group(obj) == GROUP and obj["kind"] in PLURALS:
            own = dig(obj, "metadata", "namespace") or namespace
            found[own if obj["kind"] == "TrainingRuntime" else "", name_of(obj)] = summary(obj)
    return found


def with_runtime(request: Request, context: Context) -> Json:
    """The request's object, and on a TrainJob the note of its runtime, which no user can change."""
    obj = request.object
    if context.policies.kinds.of(obj) is not TRAIN_JOB:
        return obj
    draft, given = Draft(obj), annotations(obj).get(keys.RUNTIME)
    if request.old_object is not None:
        note = annotations(request.old_object).get(keys.RUNTIME)
    else:
        unknown = _UNSEEN if context.has_trainer else given
        note = context.runtimes.get(runtime_key(obj, request.namespace), unknown)
        if note != given and (index := own_patch(obj)) is not None:
            draft.remove((*PATCHES, index))  # it was made for other Jobs
    if note is None:
        draft.remove(_NOTE)
    else:
        draft.put(_NOTE, note)
    return draft.object


def reading_runtimes(decide: Decider) -> Decider:
    """The note is stored only beside our patch, which can't be read without it."""

    @wraps(decide)
    def decide_with_runtime(request: Request, context: Context) -> Decision:
        if context.policies.kinds.of(request.object) is not TRAIN_JOB:
            return decide(request, context)
        decision = decide(replace(request, object=with_runtime(request, context)), context)
        draft, findings = Draft(decision.object), decision.findings
        if own_patch(decision.object) is None:
            draft.remove(_NOTE)
        elif draft.get(_NOTE) is None and request.old_object is None:
            findings = (*findings, info("assumed", _ASSUMED))
        is_same = decision.denials or draft.object == request.object
        return Decision(request.object if is_same else draft.object, findings, decision.audit)

    return decide_with_runtime
