"""All that decides how many copies of a pod fit on a node, as one hashable value."""

from collections.abc import Callable
from itertools import product, starmap
from typing import NamedTuple

from webhook import keys
from webhook.workloads.accelerators import Worths, requested_accelerators, worth_of
from webhook.workloads.affinity import NODE_TERMS, PodTerm, PodTerms, read_pod_terms
from webhook.workloads.claims import DeviceNeeds
from webhook.workloads.objects import Json, dig, labels, mapping, sequence
from webhook.workloads.ports import clashing, host_ports
from webhook.workloads.resources import (
    POD_SLOTS,
    is_fabric,
    pod_requests,
)
from webhook.workloads.selectors import (
    NODE_NAME,
    Requirement,
    Selector,
    Toleration,
    are_disjoint,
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
    apart_from: tuple[Selector, ...] = ()  # the pods that its required terms count on its node
    worths: Worths = ()  # what policy counts as accelerators

    @property
    def accelerators(self) -> int:
        """Rounded up."""
        return requested_accelerators(self.requests, self.worths) + self._claimed

    @property
    def exact_accelerators(self) -> float:
        return worth_of(self.requests, self.worths) + self._claimed

    @property
    def _claimed(self) -> int:
        return self.devices.accelerators if self.devices else 0

    @property
    def has_fabric(self) -> bool:
        is_claimed = self.devices is not None and self.devices.has_fabric
        return is_claimed or any(is_fabric(name) for name, _ in self.requests)

    @property
    def wants_network(self) -> bool:
        return bool(self.accelerators) or self.has_fabric

    def is_limited_by(self, other: "PodShape") -> bool:
        """Whether the other's pods count against `per_node`, if both have such a limit."""
        if self == other or clashing(self.ports, other.ports):
            return True
        if self.apart_from and other.apart_from:
            return not all(starmap(are_disjoint, product(self.apart_from, other.apart_from)))
        return not all(each.ports and not each.apart_from for each in (self, other))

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
    by_host = (term for term in pod_terms.parting if term.required and term.key == keys.HOSTNAME)
    apart_from = tuple(term.selector for term in by_host if term.selector is not None)
    return PodShape(
        sorted_requests, selector, choices, tuple(tolerations), ports, per_node, None, apart_from
    )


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
