"""The CEL rules of a placement policy."""

from collections.abc import Iterator

from webhook.admission.findings import Finding, Severity, in_mode
from webhook.admission.subject import Subject
from webhook.admission.variables import why_accelerators_are_unknown
from webhook.cel import CelError
from webhook.policy.placement import PlacementPolicy
from webhook.workloads.objects import Json


def broken_rules(subject: Subject, stored: Json, policy: PlacementPolicy) -> Iterator[Finding]:
    """Each in its mode."""
    for rule in policy.spec.rules:
        cause = ""
        try:
            derived = rule.require.variables & {"workload", "fleet"}
            bindings = (subject.as_stored(stored) if derived else subject).bindings(rule.require)
            if rule.require.holds({**bindings, "object": stored}, subject.budget):
                continue
        except CelError as failure:
            # Otherwise leaving a field out would get round the rule.
            unknown = why_accelerators_are_unknown(subject.workload)
            is_the_cause = unknown and "no field 'accelerators" in str(failure)
            why = f"its accelerators can't be counted, as {unknown}" if is_the_cause else failure
            cause = f"(The rule could not be evaluated: {why}.)"
        broken = Finding(f"{policy.name}/{rule.name}", Severity.ERROR, rule.message.strip(), cause)
        yield from in_mode(rule.mode or policy.spec.mode, [broken])
