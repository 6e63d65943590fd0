"""All that a gang gets: its label, its affinity or its backend's keys, and the decision."""

from dataclasses import replace

from webhook import keys
from webhook.admission.backend_choice import choose_backend
from webhook.admission.edits.colocation import add_affinity, add_domain, correct_key
from webhook.admission.edits.regroup import allow_evictions
from webhook.admission.findings import Finding, Severity, finding, warning
from webhook.admission.gangs import own_network_term
from webhook.admission.plan import Plan, Planner
from webhook.admission.subject import Subject
from webhook.admission.wishes import annotation_path
from webhook.backends.base import Backend, Order
from webhook.backends.choice import exclusive_placement
from webhook.fit.gang_spec import GangSpec
from webhook.policy.placement import PlacementPolicy
from webhook.topology.levels import BOTTOM, depth_of
from webhook.wording import counted
from webhook.workloads.journal import Editor
from webhook.workloads.kinds.lws import LEADER_WORKER_SET
from webhook.workloads.kinds.pods import POD
from webhook.workloads.workload import Role


class GangEditor:
    def __init__(
        self, subject: Subject, policy: PlacementPolicy, roles: list[Role], editor: Editor
    ) -> None:
        self.findings: list[Finding] = []
        self.decision: dict[str, str] = {}  # the workload's annotations
        self.plan = Plan()
        self._subject = subject
        self._workload = subject.workload
        self._policy = policy
        self._roles = roles
        self._editor = editor

    def edit(self) -> None:
        if annotation := exclusive_placement(self._workload):
            self._inform("left-alone", f"Its operator places it, by {annotation}.")
            return
        backend, notes, stay_out = choose_backend(
            self._subject, self._policy.spec.gang, self._roles
        )
        self.findings += notes
        if stay_out:
            return
        if backend and backend.states_level(self._workload):
            self._ignore(keys.LEVEL, f"it already gives {backend.title} a level")
            self._ignore(keys.PARTITION_SIZE, f"it already gives {backend.title} a level")
        else:
            self.plan = Planner(self._subject, self._roles, self._policy.spec).plan()
        if self.plan.wrong_key:
            correct_key(self._editor, self._roles, self.plan)
        if backend and backend.places(self._workload):
            self.plan = _for_backend(self.plan, backend)
        self.findings += self.plan.findings
        if self.plan.key or backend:
            self._apply(backend)

    def _apply(self, backend: Backend | None) -> None:
        subject, editor, plan, spec = self._subject, self._editor, self.plan, self._policy.spec
        label = self._workload.gang_label
        own = any(own_network_term(role, subject.policies.levels) for role in self._roles)
        for role in self._roles:
            editor.set(role, ("metadata", "labels", keys.GANG), label)
        if self._workload.gangs != 1:
            plan.domain = None  # each replica gets its own, when it is released
        if not (backend and backend.places(self._workload)) and plan.key:
            add_affinity(subject, editor, self._roles, plan)
            if plan.domain:
                plan.domain = plan.domain.up_to(plan.domain.pool.depth_of(plan.key) or 0)
            if spec.domain.pin != "none" and not subject.wishes.pin:
                hard = spec.domain.pin == "required"
                self.findings += add_domain(subject, editor, self._roles, plan, hard=hard)
        if backend:
            self._translate(backend)
        elif plan.demand and spec.gang.backend != "none":
            self._hand_to_placer()
        elif subject.context.fleet:
            self._ignore(keys.PARTITION_SIZE, "the gang is not gated")
            self._ignore(keys.SPREAD_LEVEL, "the gang is not gated")
        if own and plan.key and plan.key_of(subject.wishes.level) != plan.key:
            self._ignore(keys.LEVEL, "its own podAffinity sets the level")
        self._check_ultra_servers()
        self._record(backend)

    def _translate(self, backend: Backend) -> None:
        wishes, plan = self._subject.wishes, self.plan
        partition_key = plan.key_of(wishes.partition_level or BOTTOM)
        order = Order(
            self._workload,
            self._roles,
            self._policy.spec.gang,
            self._editor,
            levels=[level.key for level in plan.levels if not level.on_request],
            key=plan.key,
            required_key=plan.required_key,
            partition_size=wishes.partition_size if partition_key else 0,
            partition_key=partition_key,
            min_partitions=wishes.min_partitions,
            namespace=self._subject.namespace,
        )
        backend.translate(order)
        for message in order.warnings:
            self._warn(message, "")
        if not (partition_key or backend.states_level(self._workload)):
            self._ignore(keys.PARTITION_SIZE, "its nodes are not known to have that level")
        self._ignore(keys.SPREAD_LEVEL, "only the closeranks gate keeps groups apart")
        if self._policy.spec.gang.on_failure == "regroup":
            self._warn(f"It will not be regrouped: {backend.title} schedules it.", "")

    def _hand_to_placer(self) -> None:
        wishes, plan, spec = self._subject.wishes, self.plan, self._policy.spec
        regroup = spec.gang.on_failure == "regroup"
        if regroup and (reason := allow_evictions(self._workload, self._roles, self._editor)):
            self._warn(f"It will not be regrouped: {reason}.", "")
            regroup = False
        partition_key = (
            plan.key_of(wishes.partition_level or BOTTOM) if wishes.partition_size else ""
        )
        spread_key = self._spread_key() or ((partition_key or plan.key) if wishes.serving else "")
        if spread_key:
            self._check_spread(spread_key, partitioned=bool(partition_key))
        widens = plan.required_key != plan.key
        for role in self._roles:
            terms = GangSpec(
                kind=self._workload.kind.resource,
                role=role.name,
                level=plan.key,
                widen_to=plan.required_key if widens else None,
                widen_after=spec.colocate.widen_after if widens and plan.required_key else 0,
                start_when_full=spec.domain.when_full == "start",
                strategy=spec.domain.strategy,
                regroup=regroup,
                partition_size=wishes.partition_size if partition_key else 0,
                partition_level=partition_key,
                min_partitions=wishes.min_partitions,
                spread_level=spread_key,
                size=role.count if self._workload.kind is POD else 0,
                spare_nodes=spec.domain.spare_nodes,
            )
            self._editor.set(role, ("metadata", "annotations", keys.PLACEMENT), terms.encode())

    def _spread_key(self) -> str:
        level = self._subject.wishes.spread_level
        if not level:
            return ""
        everywhere = (each for h in self._subject.policies.levels.hierarchies for each in h.levels)
        named = (each.key for each in everywhere if level in (each.name, each.key))
        return self.plan.key_of(level) or next(named, "")

    def _check_spread(self, key: str, *, partitioned: bool) -> None:
        plan, name = self.plan, self._subject.policies.levels.name
        if partitioned:
            depth = depth_of(key, plan.levels)
            if depth is None or depth <= (depth_of(plan.key, plan.levels) or 0):
                message = (
                    f"Its partitions can't be kept apart at {name(key)}: the whole gang shares "
                    f"one {name(plan.key)} domain."
                )
                remedy = f"Set {keys.LEVEL} to a level above {name(key)}."
                self.findings.append(warning("serving-spread", message, remedy=remedy))
        elif self._workload.kind is not LEADER_WORKER_SET:
            self._ignore(keys.SPREAD_LEVEL, "it has neither partitions nor replica groups")

    def _check_ultra_servers(self) -> None:
        table = self._subject.policies.families
        picked = {self.plan.family} if self.plan.family else set()
        for role in self._roles:
            found = table.ultra_servers & (picked or table.selected_by(role.shape))
            if found and not role.claims_devices:
                message = f"On {min(found)}, NVLink between nodes needs a ComputeDomain claim."
                self.findings.append(warning("no-compute-domain", message, role.path))

    def _record(self, backend: Backend | None) -> None:
        plan = self.plan
        size = sum(role.count for role in self._roles)
        domain = plan.domain.value if plan.domain else self._subject.wishes.pin
        values = {keys.GANG_SIZE: str(size), keys.TOPOLOGY_KEY: plan.key, keys.DOMAIN: domain}
        self.decision = {k: v for k, v in values.items() if v} | {keys.POLICY: self._policy.name}
        gangs = self._workload.gangs
        message = f"{'A gang' if gangs == 1 else f'{gangs} gangs'} of {counted(size, 'pod')}"
        if plan.key:
            strength = "required" if plan.required_key == plan.key else "preferred"
            message += f", {strength} on {plan.key}"
        message += f", in {domain}" if domain else ""
        message += f", through {backend.title}" if backend else ""
        self._inform("placed", f"{message} (policy {self._policy.name}).")

    def _warn(self, message: str, remedy: str) -> None:
        self.findings.append(warning("backend", message, remedy=remedy))

    def _ignore(self, key: str, reason: str) -> None:
        if key in self._subject.wishes.settings:
            message = f"{key} has no effect: {reason}."
            self.findings.append(warning("ignored-setting", message, annotation_path(key), ""))

    def _inform(self, rule: str, message: str) -> None:
        self.findings.append(finding(rule, Severity.INFO, message, remedy=""))


def _for_backend(plan: Plan, backend: Backend) -> Plan:
    """What fits now is the backend's business."""
    if plan.doubt and not plan.required_key and backend.needs_known_level:
        remedy = next(f.remedy for f in plan.findings if f.rule == "weakened-affinity")
        message = f"{backend.title} is given no level: {plan.doubt}."
        return Plan(findings=[warning("weakened-affinity", message, remedy=remedy)])
    kept = [found for found in plan.findings if found.rule not in ("no-room", "not-counted")]
    return replace(plan, domain=None, findings=kept)
