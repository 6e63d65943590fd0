"""Only the workloads that a hardware tier names may tolerate its taint."""

from collections.abc import Iterator

from webhook.admission.findings import Finding, error
from webhook.admission.subject import Subject
from webhook.policy.tiers import HardwareTier
from webhook.workloads.kinds.apps import DAEMON_SET
from webhook.workloads.objects import Json, dig, sequence
from webhook.workloads.selectors import Toleration


def trespasses(subject: Subject, stored: Json, tier: HardwareTier) -> Iterator[Finding]:
    # Node agents must reach every node. Two tiers may also share one taint.
    if subject.workload.kind is DAEMON_SET or any(t.taint == tier.taint for t in subject.tiers):
        return
    workload, fleet = subject.workload, subject.context.fleet
    specs = dict.fromkeys(workload.overrides, "")
    for role in workload.roles:
        specs[(*role.path, "spec")] = f" in {role.name!r}" if len(workload.roles) > 1 else ""
    for spec, whose in specs.items():
        closed = f"{whose} opens tier {tier.name}, which is not for this workload."
        path = (*spec, "tolerations")
        for index, toleration in enumerate(map(Toleration.read, sequence(stored, *path))):
            if toleration.tolerates(tier.taint):
                which = f"The toleration of {tier.spelled_taint}"
                which = which if toleration.key else "A catch-all toleration"
                yield error("tier-not-allowed", which + closed, (*path, index))
        # A pod that names its node never meets the scheduler, which is what honours the taint.
        node = dig(stored, *spec, "nodeName")
        wanted = tier.spec.node_labels.items()
        if fleet and node and all(fleet.label(str(node), key) == value for key, value in wanted):
            path = (*spec, "nodeName")
            yield error("tier-not-allowed", f"The nodeName{closed}", path, "Remove it.")
