"""What two sets of policies make of the same workload, and where they differ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.decide import decide
from webhook.admission.findings import Finding, Severity, info
from webhook.admission.plan.requested_spec import own_term, requested_spec
from webhook.admission.plan.single import single_pods
from webhook.admission.request import Request
from webhook.admission.subject import Subject
from webhook.admission.update.undo import without_edits
from webhook.wording import period
from webhook.workloads.objects import Json, Path, dotted

# These say who decided and from what, and not what was decided.
_BOOKKEEPING = (keys.INJECTED, keys.POLICY, keys.PLACEMENT)
_MOST_FIELDS = 3
_IN_SECONDS = ("timeLimit", "minRuntime", "widenAfter")
_ABOUT_WAITING = ("no-room", "deadline")


class Effect(NamedTuple):
    violations: dict[tuple[str, Severity], Finding]
    placement: str
    settings: Json  # that the scheduler follows, which a template shows only with nodes
    object: Json


def outcome_of(request: Request, context: Context, *, is_stored: bool = False) -> Effect:
    """As if it were sent anew, without what closeranks has written into it."""
    workload = context.policies.kinds.read(request.object)
    if workload is None:
        return Effect({}, "", {}, request.object)
    workload = without_edits(workload)
    decision = decide(request := replace(request, object=workload.object), context)
    violations = {
        (each.rule, each.severity): each
        for each in decision.findings
        if each.severity is not Severity.INFO or each.would_deny
        # A stored workload would be told to wait for the room that its own pods hold.
        if not (is_stored and each.rule in _ABOUT_WAITING)
    }
    is_rewritten = decision.object is not request.object
    placed = (each.message for each in decision.findings if each.rule == "placed" and is_rewritten)
    settings = {} if decision.denials else _settings(Subject(request, context, workload))
    return Effect(violations, next(placed, ""), settings, decision.object)


def differences(before: Effect, now: Effect) -> Iterator[Finding]:
    yield from (each for key, each in now.violations.items() if key not in before.violations)
    rules = {rule for rule, _ in now.violations}
    for (rule, severity), each in before.violations.items():
        if rule not in rules:
            was = "denied" if severity is Severity.ERROR else "found"
            yield Finding(rule, Severity.INFO, f"No longer {was}: {each.message}", path=each.path)
    if any(severity is Severity.ERROR for _, severity in (*before.violations, *now.violations)):
        return  # one side places nothing
    if _less_policy(before.placement) != _less_policy(now.placement):
        was, will = (each.placement or "Not placed." for each in (before, now))
        yield info("placement-changed", f"{will} Before: {was}")
    elif before.settings != now.settings:
        names = [
            n
            for n in before.settings | now.settings
            if before.settings.get(n) != now.settings.get(n)
        ]
        told = (
            f"{n} is {_text(n, now.settings.get(n))}, and was {_text(n, before.settings.get(n))}"
            for n in names
        )
        yield info("placement-changed", f"Its {'; '.join(told)}.")
    elif fields := [dotted(path) for path in _differing(before.object, now.object)]:
        yield info(
            "placement-changed",
            f"It is rewritten differently at {', '.join(fields[:_MOST_FIELDS])}.",
        )


def _settings(subject: Subject) -> Json:
    policy, roles = subject.policy, subject.gang
    if policy is None or policy.spec.mode == "audit" or subject.annotations.skip:
        return {}
    if roles:
        spec = requested_spec(subject, policy, roles, own_term(roles, subject.policies.levels))
        settings: Json = msgspec.to_builtins(msgspec.structs.replace(spec, level=""))
        return settings | {"backend": policy.spec.gang.backend, "pin": policy.spec.domain.pin}
    if any(role.shape.accelerators for role in subject.workload.roles):
        return {
            "singlePods": single_pods(subject, policy),
            "timeLimit": policy.spec.gang.time_limit or None,
            "movable": subject.annotations.is_movable(policy) or None,
        }
    return {}


def _less_policy(placement: str) -> str:
    return placement.rpartition(" (policy ")[0]


def _text(name: str, value: object) -> str:
    if name in _IN_SECONDS and isinstance(value, int | float):
        return period(value)
    return "the default" if value is None else msgspec.json.encode(value).decode()


def _differing(before: Any, now: Any, path: Path = ()) -> Iterator[Path]:
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        before, now = dict(enumerate(before)), dict(enumerate(now))
    if isinstance(before, dict) and isinstance(now, dict):
        for key in (key for key in before | now if key not in _BOOKKEEPING):
            yield from _differing(before.get(key), now.get(key), (*path, key))
    elif before != now:
        yield path
