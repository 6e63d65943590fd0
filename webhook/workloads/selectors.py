"""Label selectors, node selector terms and tolerations, as hashable values."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from webhook.workloads.objects import Json, mapping, sequence

# Stands for `matchFields` on metadata.name. No label can have this key.
NODE_NAME = "{name}"
_PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]*")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for no label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                try:
                    number, bound = int(value or ""), int(self.values[0])
                except (ValueError, TypeError, IndexError):
                    return False
                return number > bound if self.operator == "Gt" else number < bound
        return False

    def expression(self) -> Json:
        expression: Json = {"key": self.key, "operator": self.operator}
        return {**expression, "values": list(self.values)} if self.values else expression


Selector = tuple[Requirement, ...]


def matches(selector: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)


def are_disjoint(one: Selector, other: Selector) -> bool:
    """Whether they plainly ask for different values of some label, so that nothing meets both."""
    return any(
        a.key == b.key and a.operator == b.operator == "In" and set(a.values).isdisjoint(b.values)
        for a in one
        for b in other
    )


def equalities(labels: Mapping[str, Any]) -> Selector:
    return tuple(Requirement(key, "In", (str(value),)) for key, value in sorted(labels.items()))


def label_selector(selector: Any) -> Selector:
    """A `matchLabels` and `matchExpressions` pair."""
    expressions = sequence(selector, "matchExpressions")
    return equalities(mapping(selector, "matchLabels")) + tuple(map(_requirement, expressions))


def node_term(term: Any) -> Selector:
    """One of a node affinity's `nodeSelectorTerms`. An empty one matches no node."""
    fields = [_requirement(each, NODE_NAME) for each in sequence(term, "matchFields")]
    return (*map(_requirement, sequence(term, "matchExpressions")), *fields)


def _requirement(expression: Any, key: str = "") -> Requirement:
    fields = mapping(expression)
    values = tuple(map(str, sequence(fields, "values")))
    return Requirement(key or str(fields.get("key")), str(fields.get("operator")), values)


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    @classmethod
    def read(cls, toleration: Any) -> "Toleration":
        fields = mapping(toleration)
        return cls(*(str(fields.get(name) or "") for name in cls._fields))

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and self._accepts(taint.value)
        )

    def _accepts(self, value: str) -> bool:
        if self.operator in ("Gt", "Lt"):  # the taint's number is the greater, or the lesser
            comparison = Requirement(self.key, self.operator, (self.value,))
            return bool(_PLAIN_INTEGER.fullmatch(value)) and comparison.accepts(value)
        return self.operator == "Exists" or self.value == value
