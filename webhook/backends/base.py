"""What a backend is given, and what it must offer."""

from collections.abc import Callable
from dataclasses import dataclass, field

from webhook.policy.placement import GangSettings
from webhook.workloads.journal import Editor
from webhook.workloads.kinds import BUILT_IN
from webhook.workloads.kinds.apps import DEPLOYMENT, STATEFUL_SET
from webhook.workloads.objects import Json, dig
from webhook.workloads.workload import Role, Workload


@dataclass(slots=True)
class Order:
    """A gang, and the placement that is wanted for it."""

    workload: Workload
    roles: list[Role]
    settings: GangSettings
    editor: Editor
    levels: list[str]  # the keys of the nodes' levels, from broad to narrow
    key: str  # empty if the nodes have no topology, or the backend is to be given no level
    required_key: str  # the same, broader, or empty for a mere preference
    partition_size: int = 0
    partition_key: str = ""
    min_partitions: int = 0
    namespace: str = ""
    known_keys: frozenset[str] | None = None  # these two are the backend's
    confines_all_roles: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(role.count for role in self.roles)

    @property
    def kind(self) -> str:
        return self.workload.kind.kind

    def schedule_with(self, usual_name: str) -> None:
        """Launchers too: every pod of a group needs the same scheduler."""
        for role in self.workload.roles:
            if role.spec.get("schedulerName") in (None, "default-scheduler"):
                name = self.settings.scheduler_name or usual_name
                self.editor.set(role, ("spec", "schedulerName"), name)

    def create_all_pods_at_once(self, scheduler: str) -> None:
        """These schedulers wait until the whole gang exists."""
        spec = self.workload.object.get("spec")
        if self.workload.kind is STATEFUL_SET and self.roles[0].one_by_one:
            self.editor.set(None, ("spec", "podManagementPolicy"), "Parallel")
            self.warnings.append(
                f"podManagementPolicy is set to Parallel, since {scheduler} waits for every pod."
            )
        elif self.workload.kind is DEPLOYMENT and dig(spec, "strategy", "type") != "Recreate":
            self.warnings.append(
                f"A rolling update never creates the whole gang at once, so {scheduler} may hold "
                "it for ever. Use strategy Recreate."
            )

    def ask_for_all_partitions(self, why: str) -> None:
        if self.partition_size and self.min_partitions:
            self.warnings.append(f"It waits for all its partitions: {why}.")

    def no_partitions(self, why: str) -> None:
        if self.partition_size:
            self.warnings.append(f"The partitions are not kept: {why}.")


@dataclass(frozen=True, slots=True)
class Backend:
    name: str
    # If so we only translate. Or else the gate picks the domain: left to podAffinity, a batch
    # scheduler takes the first pod's at every try, even one that is too small.
    has_topology: bool
    is_named_by: Callable[[Workload], bool]
    translate: Callable[[Order], None]
    # Why it can't make this workload a gang, or None if it can.
    obstacle: Callable[[Workload], str | None] = lambda workload: None
    # The PodGroup that a stored workload needs from us, with no metadata.
    pod_group: Callable[[Workload], tuple[str, Json] | None] = lambda workload: None
    # The workload's annotation that holds the gang's size.
    size_annotation: str = ""
    # Whether the workload already asks the backend for a level.
    states_level: Callable[[Workload], bool] = lambda workload: False
    # Whether no pod is scheduled until all exist.
    waits_for_all: Callable[[Workload], bool] = lambda workload: False
    # Whether the level binds a launcher or head too, and whether one role can have its own.
    confines_all_roles: bool = False
    takes_level_of_role: Callable[[Workload, Role], bool] = lambda workload, role: False
    # Whether the kind's operator keeps the level from a backend that has topology.
    loses_level: Callable[[Workload], bool] = lambda workload: False
    # Whether a level that no node has keeps the gang waiting, even as a preference.
    needs_known_level: bool = False
    known_keys: frozenset[str] | None = None  # the levels that it has, if that has been seen
    scheduler: str = ""  # its usual schedulerName
    title: str = ""  # its name in messages


def names_scheduler(workload: Workload, *names: str) -> bool:
    return not workload.scheduler_names.isdisjoint(names)


def least_pods(workload: Workload, roles: list[Role]) -> int:
    """Of these roles, those that are enough to start."""
    size = sum(role.count for role in roles)
    spare = sum(role.count for role in workload.roles) - (workload.minimum or 0)
    return max(size - spare if workload.minimum else size, 1)


def is_custom(workload: Workload) -> bool:
    return all(workload.kind.resource != kind.resource for kind in BUILT_IN)


def needs_a_name(workload: Workload) -> str | None:
    if workload.group or dig(workload.object, "metadata", "name"):
        return None
    return "every run made from one generateName would share one group"
