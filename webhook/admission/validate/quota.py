"""A gang that a ResourceQuota, or the limit of its share, could never hold."""

from collections.abc import Iterator

from webhook.admission.attribution import shares_of
from webhook.admission.findings import Finding, warning
from webhook.admission.gating import stored_spec
from webhook.admission.subject import Subject
from webhook.policy.shares import Share
from webhook.wording import counted
from webhook.workloads.objects import Json
from webhook.workloads.quotas import ResourceQuota
from webhook.workloads.workload import Role


def over_quota(subject: Subject, stored: Json) -> Iterator[Finding]:
    quotas = subject.context.quotas.get(subject.namespace, {})
    if not ((quotas or subject.policies.shares) and subject.gang):
        return
    share = _limiting_share(subject, stored)
    if not (quotas or share):
        return
    # A stage that is created later may find that the pods before it have ended.
    roles = [role for role in subject.as_stored(stored).workload.roles if _starts_whole(role)]
    spare = _pods_to_spare(subject, roles)
    if share and share.spec.limit:
        needed = _fewest([(role.shape.accelerators, role.count) for role in roles], spare)[1]
        if needed > share.spec.limit.value:
            message = (
                f"The gang can never start: it needs {counted(needed, 'accelerator')}, and its "
                f"share {share.name} has a limit of {share.spec.limit.value}."
            )
            yield warning("over-quota", message)
    for quota in quotas.values():
        for limit in quota.limits:
            each_pod = _charges(quota, limit.resource, roles)
            pods, needed = _fewest(each_pod, spare)
            if needed > limit.amount:
                message = (
                    f"The gang can never start whole: the ResourceQuota {quota.name} allows "
                    f"{limit.written} of {limit.name}, which is too little for its "
                    f"{counted(pods, 'pod')}."
                )
                yield warning("over-quota", message)
                break


def _limiting_share(subject: Subject, stored: Json) -> Share | None:
    """One whose limit is the same whatever the nodes, and whichever of them the gang gets."""
    share = next(iter(shares_of(stored, subject.namespace, subject.context)), None)
    limit = share.spec.limit if share and not share.spec.instance_types else None
    return share if limit and not limit.is_percentage else None


def _starts_whole(role: Role) -> bool:
    spec = stored_spec(role.template)
    return role.in_gang and not (role.after or (spec and spec.independent))


def _pods_to_spare(subject: Subject, roles: list[Role]) -> int:
    """Those that it may start without."""
    asked, workload = subject.annotations, subject.workload
    if in_partitions := asked.min_partitions * asked.partition_size:
        return max(sum(role.count for role in roles) - in_partitions, 0)
    size = sum(role.count for role in workload.roles)
    return max(size - (workload.minimum or size), 0)


def _charges(quota: ResourceQuota, resource: str, roles: list[Role]) -> list[tuple[int, int]]:
    """For each role in its scope: what one pod is charged, and how many there are."""
    return [
        (dict(role.shape.requests).get(resource, 0), role.count)
        for role in roles
        if quota.applies_to({"spec": role.spec})
    ]


def _fewest(charges: list[tuple[int, int]], spare: int) -> tuple[int, int]:
    """The pods that it needs and their total, if it does without the dearest."""
    pods = total = 0
    for each, count in sorted(charges, reverse=True):
        left_out = min(spare, count)
        spare -= left_out
        pods, total = pods + count - left_out, total + each * (count - left_out)
    return pods, total
