"""The CEL rules of a placement policy."""

from collections.abc import Iterator

from webhook.admission.findings import Finding, Severity
from webhook.admission.subject import Subject
from webhook.policy.cel import CelError
from webhook.policy.placement import PlacementPolicy
from webhook.workloads.objects import Json


def broken_rules(subject: Subject, stored: Json, policy: PlacementPolicy) -> Iterator[Finding]:
    for rule in policy.spec.rules:
        cause = ""
        try:
            derived = rule.require.variables & {"workload", "fleet"}
            bindings = (subject.as_stored(stored) if derived else subject).bindings(rule.require)
            if rule.require.holds({**bindings, "object": stored}):
                continue
        except CelError as failure:
            # Otherwise leaving a field out would get round the rule.
            cause = f"(The rule could not be evaluated: {failure}.)"
        yield Finding(f"{policy.name}/{rule.name}", Severity.ERROR, rule.message.strip(), cause)
