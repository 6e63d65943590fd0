"""All that decides how many copies of a pod fit on a node, as one hashable value."""

from collections.abc import Callable
from typing import NamedTuple

from webhook import keys
from webhook.workloads.affinity import NODE_TERMS, PodTerm, PodTerms, read_pod_terms
from webhook.workloads.claims import DeviceNeeds
from webhook.workloads.objects import Json, dig, labels, mapping, sequence
from webhook.workloads.resources import (
    POD_SLOTS,
    host_ports,
    is_fabric,
    pod_requests,
    requested_accelerators,
)
from webhook.workloads.selectors import (
    NODE_NAME,
    Requirement,
    Selector,
    Toleration,
    equalities,
    node_term,
)

NO_LIMIT = 2**15 - 1  # counts of pods on a node are int16


class PodShape(NamedTuple):
    requests: tuple[tuple[str, int], ...] = ((POD_SLOTS, 1),)
    selector: Selector = ()  # a node must match all of these
    choices: tuple[tuple[Selector, ...], ...] = ()  # and one selector of each of these
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[str, ...] = ()
    per_node: int = NO_LIMIT
    devices: DeviceNeeds | None = None

    @property
    def accelerators(self) -> int:
        return requested_accelerators(self.requests) + (
            self.devices.accelerators if self.devices else 0
        )

    @property
    def has_fabric(self) -> bool:
        is_claimed = self.devices is not None and self.devices.has_fabric
        return is_claimed or any(is_fabric(name) for name, _ in self.requests)

    @property
    def wants_network(self) -> bool:
        return bool(self.accelerators) or self.has_fabric

    def requiring(self, *requirements: Requirement) -> "PodShape":
        return self._replace(selector=self.selector + requirements)

    def tolerating(self, *tolerations: Toleration) -> "PodShape":
        return self._replace(tolerations=self.tolerations + tolerations)

    def requirements(self) -> list[Requirement]:
        """Every requirement that is written anywhere, whether or not it must hold."""
        return [*self.selector, *(r for terms in self.choices for term in terms for r in term)]


def shape_of(template: Json, *, is_template: bool = True) -> PodShape:
    """Raises ValueError for a bad quantity."""
    spec = mapping(template, "spec")
    requests = pod_requests(spec)
    selector = equalities(mapping(spec, "nodeSelector"))
    if spec.get("nodeName"):
        selector += (Requirement(NODE_NAME, "In", (str(spec["nodeName"]),)),)
    tolerations = [Toleration.read(t) for t in sequence(spec, "tolerations")]
    if is_template:
        # EKS and GKE add these to pods, through the ExtendedResourceToleration plugin.
        tolerations += [Toleration(r, "Exists", "", "NoSchedule") for r in requests if "/" in r]
    ports = host_ports(spec)
    choices: tuple[tuple[Selector, ...], ...] = ()
    pod_terms = read_pod_terms(template)
    if spec.get("affinity"):
        if terms := sequence(template, *NODE_TERMS):
            choices = (tuple(filter(None, map(node_term, terms))),)
        # A node that lacks the key of a required term never passes it.
        needed = {term.key for term in pod_terms.affinity if term.required}
        selector += tuple(Requirement(key, "Exists") for key in sorted(needed))
    per_node = (
        1 if ports else most_per_node(template, pod_terms, lambda t: t.selects(labels(template)))
    )
    sorted_requests = tuple(sorted(requests.items()))
    return PodShape(sorted_requests, selector, choices, tuple(tolerations), ports, per_node)


def most_per_node(
    template: Json, terms: PodTerms, selects_itself: Callable[[PodTerm], bool]
) -> int:
    for term in terms.anti_affinity:
        if term.required and term.key == keys.HOSTNAME and selects_itself(term):
            return 1
    for term in terms.spreads:
        # One full node in the domain counts as zero pods, and caps all others at the skew.
        skew = dig(template, *term.path, "maxSkew")
        if term.required and term.key == keys.HOSTNAME and selects_itself(term):
            return min(skew, NO_LIMIT) if isinstance(skew, int) and skew > 0 else 1
    return NO_LIMIT
