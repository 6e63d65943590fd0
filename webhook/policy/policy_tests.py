"""The PolicyTest kind."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, StrictBool, Tag, model_validator

from webhook.policy.base import LabelKey, LabelValue, Model, Moment, Resource
from webhook.policy.tiers import TaintSpec

_FILE_OR_INLINE = Discriminator(lambda value: "[file]" if isinstance(value, str) else "[inline]")
_File = Annotated[str, Field(min_length=1), Tag("[file]")]


class NodeGroup(Model):
    count: int = Field(default=1, ge=1, le=10_000)
    """How many such nodes there are. All are ready and empty."""
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    """Each node gets its hostname label as well."""
    allocatable: dict[str, Any] = Field(default_factory=dict)
    """Such as `nvidia.com/gpu: 8`. The defaults are 192 CPUs, 2Ti of memory and 110 pods."""
    taints: tuple[TaintSpec, ...] = ()
    """The taints of each."""


ObjectSource = Annotated[_File | Annotated[dict[str, Any], Tag("[inline]")], _FILE_OR_INLINE]
NodeSource = Annotated[_File | Annotated[tuple[NodeGroup, ...], Tag("[inline]")], _FILE_OR_INLINE]


class User(Model):
    username: str = ""
    """As in `request.userInfo.username`."""
    groups: tuple[str, ...] = ()
    """As in `request.userInfo.groups`."""


class Given(Model):
    input: ObjectSource | None = None
    """The workload, or a file that holds it. A path starts at this file's folder."""
    old_object: ObjectSource | None = None
    """The stored workload, or a file that holds it. With it, the request is an update."""
    nodes: NodeSource | None = None
    """Groups of like nodes, or a file as for `--nodes`."""
    namespace: str = "default"
    """The namespace of an input that names none."""
    namespace_labels: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    """The labels of the input's namespace."""
    user: User = Field(default_factory=User)
    """Who makes the request."""
    now: Moment | None = None
    """The clock, by which exceptions expire. The default is the real one."""


class ExpectedFinding(Model):
    rule: str
    """A built-in rule's id, or POLICY/RULE."""
    severity: Literal["error", "warning", "info"] | None = None
    """An error denies. What `audit` records or an exception excuses is info."""
    message: str = ""
    """Text that its message or its remedy holds."""


class Expectation(Model):
    denied: StrictBool | None = None
    """Whether admission denies. A denial that is not expected always fails the case."""
    denied_by: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The ids of exactly the rules that deny."""
    warnings: tuple[str, ...] | None = None
    """The ids of exactly the rules that warn. `[]` means that none does."""
    findings: tuple[ExpectedFinding, ...] = ()
    """Findings that must be among those made."""
    changed: StrictBool | None = None
    """Whether admission changes the object at all."""
    share: str | None = None
    """The name of a Share that the workload is in. `""` means that it is in none."""
    fields: dict[str, Any] = Field(default_factory=dict)
    """Part of the admitted object. `null` means absent, and a list's items may be in any place."""

    @property
    def wants_denial(self) -> bool:
        errors = (finding.severity == "error" for finding in self.findings)
        return bool(self.denied or self.denied_by or any(errors))

    @model_validator(mode="after")
    def _can_fail_and_can_pass(self) -> Self:
        said = (self.denied, self.denied_by, self.warnings, self.changed, self.share)
        if all(each is None for each in said) and not (self.findings or self.fields):
            raise ValueError(
                "expects nothing; give denied, deniedBy, warnings, findings, changed, share "
                "or fields"
            )
        if self.denied is False and self.wants_denial:
            raise ValueError("expects a denial, but has denied: false")
        return self


class Case(Given):
    name: str = Field(min_length=1)
    """What the case shows."""
    patch: dict[str, Any] = Field(default_factory=dict)
    """A JSON merge patch for the input: maps merge, lists replace and `null` removes."""
    expect: Expectation
    """What admission must do."""


class PolicyTestSpec(Given):
    cases: tuple[Case, ...] = Field(min_length=1)
    """Each is one request. It takes the fields beside `cases`, unless it has its own."""

    @model_validator(mode="after")
    def _cases_are_complete(self) -> Self:
        for case in self.cases:
            if self.given(case).input is None:
                raise ValueError(f"the case {case.name!r} has no input")
        return self

    def given(self, case: Case) -> Case:
        shared = Given.model_fields.keys() - case.model_fields_set
        return case.model_copy(update={name: getattr(self, name) for name in shared})


class PolicyTest(Resource):
    """Requests, and what the folder's policies must make of them."""

    kind: Literal["PolicyTest"]
    spec: PolicyTestSpec
