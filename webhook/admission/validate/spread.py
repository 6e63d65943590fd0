"""A spread constraint on a network key does the opposite of what its author wants."""

from collections.abc import Iterator

from webhook.admission.findings import Finding, error
from webhook.admission.subject import Subject
from webhook.workloads.affinity import read_pod_terms
from webhook.workloads.objects import Json, mapping


def network_spreads(subject: Subject, stored: Json) -> Iterator[Finding]:
    for role in subject.workload.roles:
        for term in read_pod_terms(mapping(stored, *role.path)).spreads:
            if term.key in subject.policies.levels.network_keys:
                whose = f" of {role.name!r}" if len(subject.workload.roles) > 1 else ""
                yield error(
                    "network-spread",
                    f"topologySpreadConstraints{whose} on {term.key} scatters the pods across "
                    "the network instead of packing them.",
                    (*role.path, *term.path, "topologyKey"),
                )
