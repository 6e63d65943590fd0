"""What the rest of closeranks sees of any kind of workload."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, TypeVar

from webhook import keys
from webhook.workloads.affinity import PodTerm, PodTerms, read_pod_terms
from webhook.workloads.claims import CLASS_RESOURCE_PREFIX, NO_CLAIMS, ResolvedClaims
from webhook.workloads.objects import Json, Path, annotations, dig, labels, mapping, name_of
from webhook.workloads.resources import POD_SLOTS
from webhook.workloads.shape import PodShape, most_per_node, shape_of

T = TypeVar("T")

# A count that is a `${VAR}` is taken for the smallest gang.
ASSUMED_COUNT = 2
LARGEST_COUNT = 2**31 - 1
MOST_ROLES = 128
# A longer time limit is taken as this one, so that the end of a queue of them is still a date.
LONGEST_LIMIT_SECONDS = 10 * 365 * 86_400.0

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DEADLINES = ("activeDeadlineSeconds", "preRunningDeadlineSeconds")
_COUNT_FIELDS = ("replicas", "parallelism", "completions", "size")


@dataclass(slots=True)
class Role:
    """The pods that one template gives to one gang."""

    name: str
    path: Path  # of the template, inside the workload
    template: Json
    count: int  # pods that run at once
    grows_to: int = 0  # the most that it says it may have, if it says so
    coordinator: bool = False  # a launcher or head
    one_by_one: bool = False  # each pod is created only once the one before is ready
    after: tuple[str, ...] = ()  # roles that must start before this one is created
    after_end_of: tuple[str, ...] = ()  # those of them that must have completed by then
    rank_labels: tuple[tuple[str, int], ...] = ()  # a pod's index is the sum of label x factor
    first_index: int = 0
    left: int | None = None  # pods still to run, where the workload's status tells
    over: frozenset[int] = frozenset()  # indexes below `count` that will never run again
    # Where `template` only patches the real one: the list entry to create if `path` is missing.
    scaffold: Json | None = None
    unreadable: bool = field(init=False, default=False)  # a quantity is a `${VAR}`, or wrong
    claims: ResolvedClaims = field(init=False, default=NO_CLAIMS)  # admission fills this in
    spec: Json = field(init=False)  # this and what follows are of the real template
    labels: Json = field(init=False)
    annotations: Json = field(init=False)
    terms: PodTerms = field(init=False)
    shape: PodShape = field(init=False)
    # Labels that the controller adds to each pod. None stands for a value that we can't know.
    given_labels: dict[str, str | None] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.spec = mapping(self.template, "spec")
        self.labels, self.annotations = labels(self.template), annotations(self.template)
        self.terms = read_pod_terms(self.template)
        try:
            self.shape = shape_of(self.template)
        except ValueError:
            self.unreadable = True
            self.shape = _shape_without_quantities(self.template)

    @property
    def largest_count(self) -> int:
        return max(self.count, self.grows_to)

    @property
    def claims_devices(self) -> bool:
        for name, _ in self.shape.requests:
            if name.startswith(CLASS_RESOURCE_PREFIX):
                return True
        return bool(self.spec.get("resourceClaims"))

    @property
    def is_equipped(self) -> bool:
        """With accelerators or fabric, or a claim that may be for either."""
        claims = self.claims
        return bool(
            self.shape.wants_network or claims.shared_accelerators or claims.unknown_accelerators
        )

    @property
    def in_gang(self) -> bool:
        """Whether admission has made this role part of a gang."""
        return keys.GANG in self.labels

    def is_selected_by(self, term: PodTerm) -> bool:
        """Whether a term will match the role's own pods, once the controller has labelled them."""
        known = self.given_labels | self.labels
        return term.selector is not None and all(
            requirement.accepts(known.get(requirement.key))
            for requirement in term.selector
            if known.get(requirement.key, "") is not None
        )


@dataclass(frozen=True, slots=True)
class Kind:
    """An adapter: all that differs between kinds of workload."""

    group: str
    version: str
    kind: str
    plural: str
    read: Callable[["Kind", Json], "Workload"]
    # `kept`: the first decision stands. `rolled`: a new template replaces the pods, so it is
    # decided anew. `checked`: never rewritten.
    template: Literal["kept", "rolled", "checked"] = "kept"
    run_label: str = ""  # tells apart the runs, or the replica groups, that share a gang label
    revision_label: str = ""
    rolls_in_steps: bool = False  # a new revision's pods never all exist at once
    scales: bool = False  # its replicas are expected to change, also from 0 or 1
    endless: bool = False  # it runs until it is deleted
    replaces_evicted_pods: bool = False  # and counts no failure for them
    other_versions: tuple[str, ...] = ()  # that another operator serves in place of `version`
    prefix: str = ""  # of the gang label, where the kind's name would be ambiguous
    name_labels: tuple[str, ...] = ()  # pod labels that hold the workload's name
    role_labels: tuple[str, ...] = ()  # other labels that its controller gives to pods
    makes: tuple[str, ...] | None = None  # the kinds that its controller creates; None for any

    @property
    def resource(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def instance_labels(self) -> list[str]:
        return [label for label in (self.run_label, self.revision_label) if label]

    @property
    def versions(self) -> list["Kind"]:
        """Itself, and the same kind at each other version."""
        return [self, *(replace(self, version=version) for version in self.other_versions)]

    def url(self, namespace: str | None = None) -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}{scope}/{self.plural}"


@dataclass(slots=True)
class Workload:
    kind: Kind
    object: Json
    roles: list[Role]
    gangs: int = 1  # how many separate copies of the roles there are
    minimum: int | None = None  # pods, of all roles, that are enough to start
    work_queue: bool = False
    idle: bool = False  # suspended or finished
    # Where `true` makes its controller delete the pods, count no failure, and make them again on
    # `false`. Empty if it has no such field.
    suspend_path: Path = ()
    group: str = ""  # stands for the name in the gang label
    overrides: tuple[Path, ...] = ()  # parts of pod specs that belong to no role
    name: str = field(init=False)
    labels: Json = field(init=False)
    annotations: Json = field(init=False)
    scheduler_names: set[str] = field(init=False)
    # Derived from the name, so that a dry run and a real write agree.
    gang_label: str = field(init=False)

    def __post_init__(self) -> None:
        self.name = name_of(self.object)
        self.labels, self.annotations = labels(self.object), annotations(self.object)
        prefix = self.kind.prefix or self.kind.kind.lower()
        self.gang_label = label_value(f"{prefix}-{(self.group or self.name).rstrip('-.')}")
        self.scheduler_names = {str(role.spec.get("schedulerName")) for role in self.roles}
        for role in self.roles:
            if any(role.terms):
                self._expect_labels(role)

    def _expect_labels(self, role: Role) -> None:
        kind, name = self.kind, mapping(self.object, "metadata").get("name")
        role.given_labels = dict.fromkeys((*kind.instance_labels, *kind.role_labels))
        role.given_labels |= dict.fromkeys(kind.name_labels, name)
        pod = {"spec": role.spec}
        limit = min(role.shape.per_node, most_per_node(pod, role.terms, role.is_selected_by))
        role.shape = role.shape._replace(per_node=limit)

    @property
    def deadline_path(self) -> Path:
        """Of its shortest deadline that runs while its pods wait. Empty if it has none."""
        if self.kind.kind == "Pod":
            return ()  # a pod's own runs from its start on a node
        holders = {("spec",), ("spec", "runPolicy"), *(role.path[:-1] for role in self.roles)}
        paths = sorted(((*holder, name) for holder in holders for name in _DEADLINES), key=str)
        seconds = {path: n for path in paths if (n := count_of(dig(self.object, *path), 0))}
        return min(seconds, key=seconds.__getitem__, default=())

    @property
    def deadline_seconds(self) -> int:
        """Of that deadline, or 0."""
        return count_of(dig(self.object, *path), 0) if (path := self.deadline_path) else 0

    @property
    def size_is_assumed(self) -> bool:
        """Whether a count is still a `${VAR}`."""
        holders = {role.path[:depth] for role in self.roles for depth in range(len(role.path))}
        counts = [mapping(self.object, *h).get(name) for h in holders for name in _COUNT_FIELDS]
        counts.append(mapping(self.object, "spec", "trainer").get("numNodes"))
        return any(isinstance(count, str) and "$" in count for count in counts)


def label_value(text: str) -> str:
    """The text itself if a label can hold it, or else its start and a digest."""
    if _LABEL_VALUE.fullmatch(text):
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', text)[:54].strip('-')}-{digest}"


def few_enough(entries: Iterable[T]) -> list[T]:
    """No more are read than it takes to see that a workload has too many roles."""
    return list(islice(entries, MOST_ROLES + 1))


def role_at(obj: Json, name: str, path: Path, count: int, **traits: Any) -> Role:
    return Role(name, path, mapping(obj, *path), count, **traits)


def count_of(value: Any, default: int = 1) -> int:
    if value is None:
        return default
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,10}", value):
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return min(max(value, 0), LARGEST_COUNT) if isinstance(value, int) else ASSUMED_COUNT


def _shape_without_quantities(template: Json) -> PodShape:
    """Where the pod may run, and one of each device that it names."""
    spec = mapping(template, "spec")
    containers = spec.get("containers")
    named = {
        resource
        for container in (containers if isinstance(containers, list) else ())
        for side in ("limits", "requests")
        for resource in mapping(container, "resources", side)
        if "/" in resource
    }
    counted = ("containers", "initContainers", "resources", "overhead")
    shape = shape_of({**template, "spec": {k: v for k, v in spec.items() if k not in counted}})
    return shape._replace(requests=tuple((name, 1) for name in sorted({*named, POD_SLOTS})))
