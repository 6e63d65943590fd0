"""The built-in rules. Their ids are stable: exceptions, annotations and dashboards name them."""

from typing import NamedTuple


class Rule(NamedTuple):
    id: str
    summary: str
    remedy: str


_AS_MEANT = "Check that this is meant."
_RULES = (
    # These deny.
    Rule(
        "network-spread",
        "A topology spread constraint on a network key scatters the gang.",
        "Remove it and use podAffinity, which closeranks adds; spread on zone or hostname only.",
    ),
    Rule(
        "unknown-level",
        "An annotation names a level that no Topology has.",
        "Use bottom, or a level's name or label key.",
    ),
    Rule(
        "invalid-annotation",
        "A closeranks.dev/ annotation has a value that means nothing.",
        "Correct the value, or remove the annotation.",
    ),
    Rule(
        "invalid-partitions",
        "The partitions can't be formed as asked.",
        "Choose a partition size that divides the gang, at a level no broader than the gang's.",
    ),
    Rule(
        "invalid-pin",
        "The pinned domain doesn't exist, or can never hold the gang.",
        "Take a domain from `closeranks capacity`, or remove the pin.",
    ),
    Rule(
        "no-room",
        "No domain has room for the gang now.",
        "Wait, shrink the gang, or set closeranks.dev/level to a broader level.",
    ),
    Rule(
        "tier-not-allowed",
        "The workload tolerates the taint of a hardware tier that it may not use.",
        "Remove the toleration, or ask the platform team for access.",
    ),
    Rule(
        "too-large",
        "The workload is past one of the limits that keep a review short.",
        "Split it into several workloads.",
    ),
    Rule(
        "too-costly",
        "The policies' expressions together cost more on this workload than a review may spend.",
        "Shrink the workload, or ask the platform team to simplify the rules.",
    ),
    # These warn.
    Rule(
        "audit-turns-placement-off",
        "A policy in audit mode outranks one that would place the gang. Only `lint` says this.",
        "To try a rule, set `mode: audit` on that rule alone, or lower its policy's priority.",
    ),
    Rule(
        "unknown-annotation",
        "A closeranks.dev/ annotation is misspelt or in the wrong place, and has no effect.",
        "Correct its name, and put it on the workload's own metadata.",
    ),
    Rule(
        "ignored-setting",
        "A closeranks.dev/ annotation is valid, but something else overrules it.",
        "Remove the annotation, or what overrules it.",
    ),
    Rule(
        "hardcoded-domain",
        "A network node id holds in one account only, and goes stale.",
        "Remove it and let closeranks pick the domain.",
    ),
    Rule(
        "lost-domain",
        "The template requires a domain that no node is in any more.",
        "Remove the pin; `kubectl rollout restart` then picks again, or create the workload anew.",
    ),
    Rule(
        "wider-level",
        "The gang is larger than every domain at its level, so a broader level is used.",
        "Shrink the gang, or set closeranks.dev/level to that level to accept this.",
    ),
    Rule(
        "weakened-affinity",
        "The affinity is only preferred, and the gang is not held until it is whole.",
        "Add labelled nodes that can hold it, or select an instance type that reports topology.",
    ),
    Rule(
        "no-topology",
        "The workload asks for a network level, but its nodes report no topology.",
        "Select an instance type that reports topology.",
    ),
    Rule(
        "not-counted",
        "Free room can't be counted for this gang, so it gets no domain, and may get no gate.",
        "If its pods stay Pending, set closeranks.dev/level to a broader level.",
    ),
    Rule(
        "corrected-key",
        "The workload names a level that its nodes don't have, so their bottom level is used.",
        "Remove the term and let closeranks add it.",
    ),
    Rule(
        "unchecked-pin",
        "The pin could not be checked, or could not be made binding.",
        "Check the domain with `closeranks capacity`.",
    ),
    Rule(
        "reservation",
        "No node shows the reservation yet, or its nodes can't be told from others.",
        "Check the id, and put karpenter:, auto-mode: or node-group: before it.",
    ),
    Rule(
        "no-compute-domain",
        "Multi-node NVLink on an UltraServer needs a ComputeDomain.",
        "Create a ComputeDomain, and name its claim template in the pods' resourceClaims.",
    ),
    Rule(
        "serving-spread",
        "The serving replicas can't be spread as their role asks.",
        "Add nodes in more than one zone, or lower the replicas.",
    ),
    Rule(
        "tier-nodes",
        "A hardware tier has no node for the workload, or its nodes lack their taint.",
        "Label and taint the tier's nodes.",
    ),
    Rule("window-past", "A MaintenanceWindow is over.", "Remove it, or correct its start."),
    Rule(
        "window-nodes",
        "A MaintenanceWindow matches no node.",
        "Check its nodeSelector. Where nodes scale from zero, this is expected.",
    ),
    Rule(
        "share-too-large",
        "Shares promise more accelerators than the nodes have.",
        "Make them smaller, or write them as percentages.",
    ),
    Rule(
        "share-overlap",
        "One workload can be in two shares, for the same hardware.",
        "Narrow the `match` or the `instanceTypes` of one of them.",
    ),
    Rule(
        "share-mixed-hardware",
        "A share's count covers several instance types.",
        "Give it `instanceTypes`, or a percentage, which holds for each type.",
    ),
    Rule(
        "backend",
        "The gang backend can't do all that is asked, or needs something set up.",
        "See the table of kinds and backends in docs/kinds.md.",
    ),
    Rule(
        "assumed",
        "The decision rests on an object of the cluster that was not given.",
        "Put that object among the files, or use `explain --cluster`.",
    ),
    Rule(
        "not-read",
        "An object asks for accelerators where closeranks doesn't look. Only `lint` says this.",
        "If it has pod templates, describe its kind in a WorkloadKind.",
    ),
    Rule(
        "not-rolled",
        "A change of settings has no effect on the pod template that is stored.",
        "Roll the workload out again, or create it anew.",
    ),
    Rule(
        "outdated-term",
        "An independent workload's stored template has an old required podAffinity. Only `lint "
        "--cluster` says this.",
        "Run `kubectl rollout restart` on it, while closeranks is up.",
    ),
    Rule(
        "requeued",
        "A write takes over closeranks' suspension, may mean to, or sets the annotation for it.",
        "",
    ),
    Rule(
        "over-quota",
        "The gang needs more than a ResourceQuota or its share's limit allows.",
        "Shrink the gang, or ask for a larger quota.",
    ),
    Rule(
        "deadline",
        "The gang has to wait, and its deadline runs meanwhile.",
        "Allow for the wait in it, or set closeranks.dev/level to a broader level.",
    ),
    Rule(
        "blocked-rollout",
        "A rolling update needs more room than the gang's level leaves it.",
        "Let an old pod or group go first: raise maxUnavailable, and set maxSurge to 0.",
    ),
    Rule(
        "policy-error",
        "A policy's `when` could not be evaluated, so it counts as not matching.",
        "Guard fields that may be absent with `.?` or has().",
    ),
    # These inform.
    Rule("placed", "What admission changes.", 'Set closeranks.dev/skip to "true" to opt out.'),
    Rule(
        "independent",
        "Nothing asks for a strict gang, so its pods prefer one domain but never wait for it.",
        "To make them wait for one, set closeranks.dev/level.",
    ),
    Rule("left-alone", "Something else places this workload.", "Nothing needs doing."),
    Rule("would-be-gang", "It is no gang now, and enforcing would make it one.", _AS_MEANT),
    Rule("would-wait", "As a gang, it would wait for a domain.", _AS_MEANT),
    Rule("would-be-denied", "Enforcing would deny it.", _AS_MEANT),
    Rule("scattered", "Its pods run in several bottom domains.", "Restart it to have it placed."),
    Rule("placement-changed", "The policies of `--against` place it differently.", _AS_MEANT),
)
RULES = {rule.id: rule for rule in _RULES}
