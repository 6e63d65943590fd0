"""Which workloads a policy, a tier, a share or an exception is about."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, Protocol

from webhook.cel import Budget, Expression
from webhook.policy.base import LabelSelector, Model
from webhook.policy.expressions import Cel
from webhook.workloads.objects import Json, labels
from webhook.workloads.selectors import matches
from webhook.workloads.workload import Workload

Mode = Literal["enforce", "warn", "audit"]


class Selectable(Protocol):
    @property
    def workload(self) -> Workload: ...
    @property
    def namespace(self) -> str: ...
    @property
    def namespace_object(self) -> Json: ...


class Candidate(Selectable, Protocol):
    @property
    def budget(self) -> Budget: ...
    def bindings(self, expression: Expression) -> Mapping[str, Any]: ...


class Match(Model):
    """Every field that is given must match."""

    kinds: tuple[str, ...] = ()
    """Such as Job. `Job.batch.volcano.sh` tells two kinds of one name apart."""
    namespaces: tuple[str, ...] = ()
    """Names, or patterns such as `team-*`."""
    names: tuple[str, ...] = ()
    """The workload's name, or patterns for it."""
    namespace_selector: LabelSelector | None = None
    """On the namespace's labels."""
    selector: LabelSelector | None = None
    """On the workload's own labels."""
    when: Cel | None = None
    """CEL. An expression that can't be evaluated doesn't match, and gives a warning."""

    def accepts(self, candidate: Candidate) -> bool:
        """Raises CelError if `when` can't be evaluated."""
        return self.selects(candidate) and (
            self.when is None or self.when.holds(candidate.bindings(self.when), candidate.budget)
        )

    def selects(self, candidate: Selectable) -> bool:
        """Whether all but `when` matches."""
        workload = candidate.workload
        kind = workload.kind
        if self.kinds and not {kind.kind, f"{kind.kind}.{kind.group}"}.intersection(self.kinds):
            return False
        if self.names and not _any_matches(self.names, workload.name):
            return False
        if self.selector and not matches(self.selector.selector(), workload.labels):
            return False
        is_everywhere = not (self.namespaces or self.namespace_selector)
        return is_everywhere or self.covers(candidate.namespace, candidate.namespace_object)

    def covers(self, namespace: str, namespace_object: Json) -> bool:
        if self.namespaces and not _any_matches(self.namespaces, namespace):
            return False
        return not self.namespace_selector or matches(
            self.namespace_selector.selector(), labels(namespace_object)
        )


def _any_matches(patterns: tuple[str, ...], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
