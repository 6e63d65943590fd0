"""One review, from its bytes to its answer: decided, counted and logged."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from webhook import keys
from webhook.admission.audit import OUTCOMES
from webhook.admission.findings import Finding, Severity
from webhook.admission.request import Decision, Request
from webhook.server.logs import describe_fault, write_line
from webhook.server.metrics import Metrics
from webhook.server.patch import diff
from webhook.server.review import encode_response, parse_review
from webhook.workloads.objects import Json, labels, name_of

Handler: TypeAlias = Callable[[Request], Decision]

_FAULT = Finding(
    "internal-error",
    Severity.WARNING,
    "closeranks failed on this object, and admitted it unchanged and unchecked.",
    "Its log has the details.",
)
_REACHED = Finding("probe", Severity.ERROR, "This dry run has reached closeranks.")

log = logging.getLogger("webhook.admission")


@dataclass(frozen=True, slots=True)
class Handlers:
    mutate: Handler
    mutate_pod: Handler
    validate: Handler


def admit(
    route: str, handler: Handler, body: bytes | bytearray, metrics: Metrics
) -> tuple[str | None, bytes]:
    """The outcome, which a probe hasn't, and the answer. Raises Refusal if it is not a review."""
    review = parse_review(body)
    request = review.request(len(body))
    mutating = route != "validate"
    if request is None or (mutating and (request.scale_of or _updates_a_pod(request))):
        return "unchanged", encode_response(review.uid)
    if _is_a_probe(request):
        return None, encode_response(review.uid, Decision(request.object, (_REACHED,)))
    try:
        decision = handler(request)
        denials = decision.denials
        patch = diff(request.object, decision.object) if mutating and not denials else []
        answer = encode_response(review.uid, decision, patch)
    except Exception as error:
        # A denial would block users even under `failurePolicy: Ignore`.
        fields = _subject(route, review.uid, request) | describe_fault(error)
        log.error("admitted unchanged after a fault", extra=fields)
        return "fault", encode_response(review.uid, Decision(request.object, (_FAULT,)))

    outcome = "denied" if denials else "patched" if patch else "unchanged"
    if denials:
        for rule in {finding.rule for finding in denials}:
            metrics.denied(rule)
    would = OUTCOMES.keys() & decision.audit if mutating else ()
    for rule in () if request.dry_run else would:
        metrics.audited(OUTCOMES[rule])
    if (denials or patch or would or decision.warnings) and log.isEnabledFor(logging.INFO):
        fields = _subject(route, review.uid, request)
        fields["outcome"] = outcome
        fields["rules"] = [finding.rule for finding in decision.findings]
        fields["audit"] = decision.audit
        write_line("info", log.name, "admission", fields)
    return outcome, answer


def _is_a_probe(request: Request) -> bool:
    """Never an update: an eviction tries those as dry runs, and a denial would call it off."""
    is_tried = request.dry_run and request.operation == "CREATE"
    return is_tried and keys.WEBHOOK_PROBE in labels(request.object)


def _updates_a_pod(request: Request) -> bool:
    """A Pod's spec is frozen: a patch would fail every update, a finalizer's removal too."""
    return request.operation == "UPDATE" and request.object.get("kind") == "Pod"


def _subject(route: str, uid: str, request: Request) -> Json:
    # Cut to the lengths that Kubernetes allows, as anyone who can connect chooses these.
    return {
        "route": route,
        "uid": uid[:63],
        "operation": request.operation,
        "kind": str(request.object.get("kind"))[:63],
        "namespace": request.namespace[:63],
        "object": name_of(request.object)[:253],
        "dry_run": request.dry_run,
    }
