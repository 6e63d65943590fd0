"""The WorkloadKind kind: an adapter for one more CRD, as data."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from webhook.policy.base import LabelKey, Model, Resource
from webhook.workloads.objects import Json, Path, dig
from webhook.workloads.workload import Kind, Role, Workload, count_of, few_enough, role_at

FieldPath = Annotated[str, Field(pattern=r"^[\w-]+(\.([\w-]+|\*))*$")]


class RoleSpec(Model):
    template: FieldPath
    """Such as `spec.workers.*.template`, where `*` is each entry of a list or map."""
    replicas: FieldPath | None = None
    """Its `*` is the same entry as the template's. The default is one pod."""
    coordinator: bool = False
    """A launcher or head, which stays out of the gang unless it asks for accelerators."""
    one_by_one: bool = False
    """The operator creates each pod only once the one before is ready."""

    @model_validator(mode="after")
    def _entries_agree(self) -> Self:
        if (self.replicas or "").count("*") > self.template.count("*"):
            raise ValueError("replicas has a * that template lacks")
        return self


class KindSpec(Model):
    group: str = Field(pattern=r"^[a-z0-9.-]+$")
    """The custom resource's API group."""
    version: str = Field(default="v1", pattern=r"^[a-z0-9]+$")
    """The version that the API server serves."""
    kind: str = Field(pattern=r"^[A-Za-z0-9]+$")
    """The custom resource's kind."""
    plural: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    """The default is the kind in lower case, with an s."""
    roles: tuple[RoleSpec, ...] = Field(min_length=1)
    """Where its pod templates are."""
    run_label: LabelKey | None = None
    """A pod label whose value differs from one run to the next."""
    rank_label: LabelKey | None = None
    """A pod label that holds the pod's index in its role."""
    suspend: FieldPath | None = None
    """The field that is true while the workload is suspended."""


class WorkloadKind(Resource):
    """Where a custom resource keeps its pod templates and their counts."""

    kind: Literal["WorkloadKind"]
    spec: KindSpec

    def adapter(self) -> Kind:
        spec = self.spec
        plural = spec.plural or f"{spec.kind.lower()}s"
        run_label = spec.run_label or ""
        return Kind(spec.group, spec.version, spec.kind, plural, self._read, run_label=run_label)

    def _read(self, kind: Kind, obj: Json) -> Workload:
        roles = few_enough(role for spec in self.spec.roles for role in self._roles(spec, obj))
        idle = self.spec.suspend is not None and dig(obj, *self.spec.suspend.split(".")) is True
        return Workload(kind, obj, roles, idle=idle)

    def _roles(self, spec: RoleSpec, obj: Json) -> Iterator[Role]:
        pattern = spec.template.split(".")
        for path in _expand(obj, pattern):
            entries = iter(step for step, part in zip(path, pattern, strict=True) if part == "*")
            parts = spec.replicas.split(".") if spec.replicas else []
            replicas = [next(entries) if part == "*" else part for part in parts]
            yield role_at(
                obj,
                ".".join(map(str, path)),
                path,
                count_of(dig(obj, *replicas)) if replicas else 1,
                coordinator=spec.coordinator,
                one_by_one=spec.one_by_one,
                rank_labels=((self.spec.rank_label, 1),) if self.spec.rank_label else (),
            )


def _expand(value: Any, pattern: list[str], path: Path = ()) -> Iterator[Path]:
    if not pattern:
        if isinstance(value, dict):
            yield path
        return
    steps: list[str] | range = pattern[:1]
    if pattern[0] == "*":
        steps = range(len(value)) if isinstance(value, list) else []
        steps = sorted(value) if isinstance(value, dict) else steps
    for step in steps:
        yield from _expand(dig(value, step), pattern[1:], (*path, step))
