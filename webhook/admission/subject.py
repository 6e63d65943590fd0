"""One workload under admission, with the policies that apply to it."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from msgspec.structs import replace

from webhook.admission.annotations import Annotations, read_annotations
from webhook.admission.context import Context
from webhook.admission.findings import Finding, warning
from webhook.admission.gangs import gang_roles
from webhook.admission.picks import GangId
from webhook.admission.request import Request
from webhook.admission.variables import fleet_variable, workload_variable
from webhook.backends.choice import named_backend
from webhook.capacity.resolving import resolve, with_devices, worths_for
from webhook.cel import Budget, CelError, Expression
from webhook.policy.inheriting import placing_policy
from webhook.policy.match import Match
from webhook.workloads.claims import pod_resource_claims
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.native_groups import NO_GROUP, group_name, group_of
from webhook.workloads.objects import Json, annotations, dig, mapping
from webhook.workloads.workload import Workload


def resolve_claims(workload: Workload, namespace: str, context: Context) -> None:
    """Gives each role's shape the devices that its pods claim, and the worth of its resources."""
    fleet = context.fleet
    for role in workload.roles:
        if (worths := worths_for(role.shape, context.policies.worths, fleet)) != role.shape.worths:
            role.shape = role.shape._replace(worths=worths)
        if role.claims_devices or (fleet and fleet.devices.nodes):
            wanted, pods = pod_resource_claims({"spec": role.spec}), max(role.count, 1)
            role.claims = resolve(context.claims, fleet, namespace, wanted, role.shape, pods)
            role.shape = with_devices(role.shape, role.claims)


class Subject:
    """`workload` is as its owner wrote it, with our earlier edits taken out where that matters."""

    def __init__(self, request: Request, context: Context, workload: Workload) -> None:
        self.request = request
        self.context = context
        self.workload = workload
        self.namespace = request.namespace
        self.policies = context.policies
        self.faults: list[Finding] = []  # in the policies' own expressions
        self.budget = Budget()
        self._variables: dict[str, Any] = {}
        self._stored: Subject | None = None
        resolve_claims(workload, self.namespace, context)
        self.annotations = self._read_annotations()
        self.gang = gang_roles(workload, self.annotations, self.policies)
        self.native_group = NO_GROUP  # the first that binds any of its pods
        self.unseen_group = ""  # the first PodGroup that they name, and that has not been seen
        for role in reversed(workload.roles):
            if (group := group_of(workload, role, self.namespace, context.native_groups)) is None:
                self.unseen_group = group_name(role.spec)
            elif group is not NO_GROUP and group.binds:
                self.native_group = group
        self.named_backend = named_backend(workload)
        self.placements = [
            p for p in self.policies.placements if self.matches(p.spec.match, p.name)
        ]
        self.policy = placing_policy(self.placements)
        self.tiers = [t for t in self.policies.tiers if self.matches(t.spec.match, t.name)]

    def _read_annotations(self) -> Annotations:
        workload, place = self.workload, ("spec", "jobTemplate")
        if workload.kind is not CRON_JOB:
            return read_annotations(workload.annotations, self.policies.levels)
        inner = annotations(mapping(workload.object, *place))
        read = read_annotations(workload.annotations | inner, self.policies.levels)
        read.faults = [
            replace(fault, path=place + fault.path) if fault.path[-1] in inner else fault
            for fault in read.faults
        ]
        return read

    def as_stored(self, stored: Json) -> "Subject":
        """The same workload with our edits in it, as the validating webhook will see it."""
        if stored is self.workload.object:
            return self
        if self._stored is None:
            kind = self.workload.kind
            self._stored = copy(self)
            self._stored.workload, self._stored._variables = kind.read(kind, stored), {}
            resolve_claims(self._stored.workload, self.namespace, self.context)
            self._stored.gang = gang_roles(self._stored.workload, self.annotations, self.policies)
        return self._stored

    @property
    def gang_id(self) -> GangId:
        return self.namespace, self.workload.gang_label

    @property
    def is_new(self) -> bool:
        return self.request.old_object is None and bool(self.request.user)

    @property
    def is_unique(self) -> bool:
        """False with generateName, where other runs may have the same gang id."""
        return bool(self.workload.group or dig(self.workload.object, "metadata", "name"))

    @property
    def namespace_object(self) -> Json:
        return self.context.namespace_object(self.namespace)

    def matches(self, match: Match, owner: str) -> bool:
        try:
            return match.accepts(self)
        except CelError as cause:
            self.faults.append(warning("policy-error", f"The `when` of {owner} failed: {cause}."))
            return False

    def bindings(self, expression: Expression) -> Mapping[str, Any]:
        for name in expression.variables - self._variables.keys():
            self._variables[name] = self._variable(name)
        return self._variables

    def _variable(self, name: str) -> Any:
        request, kind = self.request, self.workload.kind
        match name:
            case "object":
                return self.workload.object
            case "oldObject":
                return request.old_object
            case "namespaceObject":
                return self.namespace_object
            case "workload":
                return workload_variable(self.workload, self.policies.families)
            case "fleet":
                return fleet_variable(self.context.fresh_fleet, self.workload)
        return {
            "operation": request.operation,
            "namespace": request.namespace,
            "name": self.workload.name,
            "kind": {"group": kind.group, "version": kind.version, "kind": kind.kind},
            "userInfo": {"username": "", "groups": [], **request.user},
            "dryRun": request.dry_run,
        }
