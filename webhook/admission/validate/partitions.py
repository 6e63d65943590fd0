"""Partitions must divide the gang, and lie inside it."""

from collections.abc import Iterator

from webhook import keys
from webhook.admission.findings import Finding, error
from webhook.admission.gangs import working_roles
from webhook.admission.subject import Subject
from webhook.topology.levels import BOTTOM
from webhook.wording import counted
from webhook.workloads.objects import annotation_path


def partition_faults(subject: Subject) -> Iterator[Finding]:
    annotations = subject.annotations
    size = annotations.partition_size

    def fault(key: str, reason: str, remedy: str | None = None) -> Finding:
        return error("invalid-partitions", f"{key}: {reason}.", annotation_path(key), remedy)

    if keys.PARTITION_SIZE not in annotations.settings:
        for key in (keys.PARTITION_LEVEL, keys.MIN_PARTITIONS):
            if key in annotations.settings:
                yield fault(key, "it means nothing alone", f"Add {keys.PARTITION_SIZE}.")
    if not size:
        return
    workload = subject.workload
    pods = sum(role.count for role in subject.gang or working_roles(workload))
    # One that is paused, or has yet to be scaled up, has no partitions to form.
    fewest = 2 if workload.kind.scales else 1
    if pods >= fewest and not workload.size_is_assumed:
        if pods % size:
            reason = f"{size} does not divide the gang's {counted(pods, 'pod')}"
            yield fault(keys.PARTITION_SIZE, reason, "Change one of the two.")
        elif annotations.min_partitions > pods // size:
            reason = f"the gang has only {counted(pods // size, 'partition')}"
            yield fault(keys.MIN_PARTITIONS, reason, "Lower it.")
    level = annotations.level or (subject.policy.spec.colocate.level if subject.policy else BOTTOM)
    inner = annotations.partition_level or BOTTOM
    if level != BOTTOM and not subject.policies.levels.may_contain(level, inner):
        reason = f"no Topology has {inner} at or below the gang's level, {level}"
        yield fault(keys.PARTITION_LEVEL, reason, "Choose a narrower network level.")
