"""The pod affinity, anti-affinity and spread constraints of a pod spec."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from webhook.workloads.objects import Json, Path, labels, mapping, sequence
from webhook.workloads.selectors import Selector, equalities, label_selector, matches

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

# Paths inside a pod or a pod template.
NODE_TERMS: Path = ("spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
NODE_PREFERENCES: Path = ("spec", "affinity", "nodeAffinity", PREFERRED)
SPREADS: Path = ("spec", "topologySpreadConstraints")

Relation = Literal["podAffinity", "podAntiAffinity"]


class PodTerm(NamedTuple):
    key: str
    required: bool
    selector: Selector | None  # None selects no pod
    path: Path  # inside the template

    def selects(self, pod_labels: Json) -> bool:
        return self.selector is not None and matches(self.selector, pod_labels)


class PodTerms(NamedTuple):
    """Of each affinity, the required terms come first."""

    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spreads: tuple[PodTerm, ...] = ()

    @property
    def all(self) -> tuple[PodTerm, ...]:
        return self.affinity + self.anti_affinity + self.spreads

    @property
    def parting(self) -> tuple[PodTerm, ...]:
        return self.spreads + self.anti_affinity


_NO_TERMS = PodTerms()


def terms_path(relation: Relation, *, required: bool) -> Path:
    return ("spec", "affinity", relation, REQUIRED if required else PREFERRED)


def read_pod_terms(template: Json) -> PodTerms:
    spec = mapping(template, "spec")
    if not (spec.get("affinity") or spec.get("topologySpreadConstraints")):
        return _NO_TERMS
    return PodTerms(
        tuple(_related(template, "podAffinity")),
        tuple(_related(template, "podAntiAffinity")),
        tuple(_spreads(template)),
    )


def _related(template: Json, relation: Relation) -> Iterator[PodTerm]:
    for required in (True, False):
        terms = terms_path(relation, required=required)
        for index in range(len(sequence(template, *terms))):
            path = (*terms, index) if required else (*terms, index, "podAffinityTerm")
            yield _term(mapping(template, *path), required, path)


def _spreads(template: Json) -> Iterator[PodTerm]:
    for index, spread in enumerate(map(mapping, sequence(template, *SPREADS))):
        required = spread.get("whenUnsatisfiable") != "ScheduleAnyway"
        yield _term(spread, required, (*SPREADS, index))


def _term(fields: Json, required: bool, path: Path) -> PodTerm:
    selector = fields.get("labelSelector")
    parsed = None if selector is None else label_selector(selector)
    return PodTerm(str(fields.get("topologyKey")), required, parsed, path)


class RequiredTerm(NamedTuple):
    """A required term of a real pod, with the namespaces that it looks in."""

    key: str
    selector: Selector
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None

    def covers(self, own: str, namespace: str, namespace_labels: Json) -> bool:
        """Whether it looks in `namespace`, when its pod is in `own`."""
        if self.namespace_selector is None:
            return namespace in (self.namespaces or (own,))
        return namespace in self.namespaces or matches(self.namespace_selector, namespace_labels)


def required_terms(spec: Json, relation: Relation) -> tuple[RequiredTerm, ...]:
    return tuple(
        RequiredTerm(
            term["topologyKey"],
            label_selector(term["labelSelector"]),
            tuple(term.get("namespaces") or ()),
            None
            if term.get("namespaceSelector") is None
            else label_selector(term["namespaceSelector"]),
        )
        for term in sequence(spec, "affinity", relation, REQUIRED)
        if term.get("labelSelector") is not None
    )


class RequiredSpread(NamedTuple):
    """A `DoNotSchedule` constraint of a real pod."""

    key: str
    selector: Selector
    max_skew: int
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


def required_spreads(pod: Json) -> tuple[RequiredSpread, ...]:
    def selector(spread: Json) -> Selector:
        own, keys = labels(pod), sequence(spread, "matchLabelKeys")
        same = equalities({key: own[key] for key in keys if key in own})
        return label_selector(spread.get("labelSelector")) + same

    return tuple(
        RequiredSpread(
            spread["topologyKey"],
            selector(spread),
            spread["maxSkew"],
            spread.get("minDomains") or 1,
            honors_affinity=spread.get("nodeAffinityPolicy") != "Ignore",
            honors_taints=spread.get("nodeTaintsPolicy") == "Honor",
        )
        for spread in sequence(pod, *SPREADS)
        if spread.get("whenUnsatisfiable") != "ScheduleAnyway"
    )
