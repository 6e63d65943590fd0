"""Where a pod's volumes let it run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook import keys
from webhook.workloads.objects import Json, dig, labels, sequence
from webhook.workloads.selectors import Requirement, Selector, node_term

Choice = tuple[Selector, ...]  # a node must match one of these; empty for no limit
_Name = tuple[str, str]  # a namespace, or "", and a name


class Claim(NamedTuple):
    volume: str
    storage_class: str


@dataclass(slots=True)
class Volumes:
    claims: Mapping[_Name, Claim] = field(default_factory=dict)
    volumes: Mapping[_Name, Choice] = field(default_factory=dict)
    late_classes: Mapping[_Name, Choice] = field(default_factory=dict)
    known: bool = False  # until then no claim limits or holds a pod

    def reach(self, namespace: str, name: str) -> Choice | None:
        """None while the claim keeps its pod from being scheduled at all."""
        if not self.known:
            return ()
        claim = self.claims.get((namespace, name))
        if claim is None:
            return None
        if claim.volume:
            return self.volumes.get(("", claim.volume))
        return self.late_classes.get(("", claim.storage_class))


def read_claim(claim: Json) -> Claim:
    spec = claim.get("spec") or {}
    return Claim(spec.get("volumeName") or "", spec.get("storageClassName") or "")


def read_volume(volume: Json) -> Choice:
    terms = sequence(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
    own = labels(volume)
    # Volumes from before CSI name their zones in a label.
    sites = tuple(
        Requirement(key, "In", tuple(own[key].split("__")))
        for key in (keys.ZONE, keys.REGION)
        if own.get(key)
    )
    return tuple(node_term(term) + sites for term in terms) or ((sites,) if sites else ())


def read_late_class(storage_class: Json) -> Choice | None:
    """None unless it makes each volume where its first pod is scheduled."""
    if dig(storage_class, "volumeBindingMode") != "WaitForFirstConsumer":
        return None
    return tuple(
        tuple(
            Requirement(expression["key"], "In", tuple(expression["values"]))
            for expression in sequence(term, "matchLabelExpressions")
        )
        for term in sequence(storage_class, "allowedTopologies")
    )
