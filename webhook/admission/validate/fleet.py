"""What is wrong with the nodes themselves, as the policies see them."""

import numpy as np

from webhook.admission.context import Context
from webhook.admission.findings import Finding, warning
from webhook.admission.validate.shares import check_shares
from webhook.wording import counted
from webhook.workloads.selectors import equalities

_NAMES_SHOWN = 3


def check_fleet(context: Context) -> list[Finding]:
    if context.fleet is None:
        return []
    table, findings = context.fleet.table, []
    for tier in context.policies.tiers:
        members = table.present & table.labels.selecting(equalities(tier.spec.node_labels))
        tainted = np.array([tier.taint in taints for taints in table.taint_sets])[table.taint_ids]
        bare = sorted(table.names[slot] for slot in np.flatnonzero(members & ~tainted))
        if not members.any():
            findings.append(warning("tier-nodes", f"No node has the labels of tier {tier.name}."))
        elif bare:
            names = ", ".join(bare[:_NAMES_SHOWN]) + (", ..." if bare[_NAMES_SHOWN:] else "")
            message = (
                f"Any pod can run on {counted(len(bare), 'node')} of tier {tier.name}: {names}."
            )
            findings.append(
                warning("tier-nodes", message, remedy=f"Add the taint {tier.spelled_taint}.")
            )
    return [*findings, *check_shares(context)]
