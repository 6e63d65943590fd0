"""A gang's level, its strength and its domain: the table in docs/placement.md."""

from dataclasses import dataclass, field, replace

from webhook.admission.findings import Finding, error, warning
from webhook.admission.gangs import conflict, own_network_term, strictest, uncountable
from webhook.admission.subject import Subject
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain, Pool
from webhook.fit.diagnosis import shortfall
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.request import PodSet, TopologyRequest, partitioned
from webhook.fit.search import find, pools_for
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.policy.placement import PlacementSpec
from webhook.topology.families import family_of
from webhook.topology.levels import BOTTOM, Level, depth_of
from webhook.workloads.selectors import Requirement
from webhook.workloads.shape import PodShape
from webhook.workloads.workload import Role

_MOST_PARTITIONS = 1024  # beyond this, packing them would hold up a request
_GROW = "Add nodes or shrink the gang. Where nodes scale from zero, this is expected."
_LOOSEN = "Make that term preferred, or remove it and let closeranks add one."


@dataclass(slots=True)
class Plan:
    levels: tuple[Level, ...] = ()  # those of the nodes that it will run on
    key: str = ""  # empty for no affinity at all
    required_key: str = ANYWHERE  # the same key, or a broader one
    domain: Domain | None = None
    demand: TopologyRequest | None = None  # set only where the index can count the gang
    findings: list[Finding] = field(default_factory=list)
    family: str = ""  # of the nodes that can hold it
    wrong_key: str = ""  # in its own podAffinity, and to be replaced
    doubt: str = ""  # why its nodes may not have the key at all

    def key_of(self, level: str) -> str:
        depth = depth_of(level, self.levels)
        return "" if depth is None else self.levels[depth].key


class Planner:
    def __init__(self, subject: Subject, roles: list[Role], spec: PlacementSpec) -> None:
        self._subject = subject
        self._roles = roles
        self._spec = spec
        self._levels = subject.policies.levels
        self._findings: list[Finding] = []
        self._demands: dict[tuple[str, str], TopologyRequest] = {}
        own = [term for role in roles if (term := own_network_term(role, self._levels))]
        self._own = strictest(own, self._levels)
        self._level = self._own.key if self._own else subject.wishes.level or spec.colocate.level
        self._widest: str | None = None  # None where the level may not widen
        if self._own:
            self._widest = None if self._own.required else ANYWHERE
        elif spec.colocate.strength == "preferred" or spec.domain.when_full == "start":
            self._widest = ANYWHERE
        elif (to := spec.colocate.widen_to) and self._levels.may_contain(to, self._level):
            self._widest = to
        # Without a broader level of its own, a gang in partitions is as narrow as it can be.
        self._may_outgrow = not subject.wishes.partition_size or bool(subject.wishes.level)

    def plan(self) -> Plan:
        fleet = self._subject.context.fleet
        pools = self._labelled_pools(fleet) if fleet else []
        plan = self._from_nodes(fleet, pools) if fleet and pools else self._from_families(fleet)
        for role in self._roles if plan.key else ():
            if reason := conflict(role, self._levels):
                self._findings = [f for f in self._findings if f.rule == "corrected-key"]
                plan = self._weakened(plan, reason, "Remove that constraint.")
            elif reason := self._uncounted(role):
                plan = replace(plan, domain=None, demand=None)
                self._findings = [f for f in self._findings if f.rule != "no-room"]
                self._warn(
                    "not-counted", f"It gets no domain, and its pods start one by one: {reason}."
                )
            else:
                continue
            break
        if self._own and any(found.rule == "corrected-key" for found in self._findings):
            plan.wrong_key = self._own.key
        plan.findings = self._findings
        return plan

    def _uncounted(self, role: Role) -> str | None:
        fleet = self._subject.context.fleet
        if fleet is None:
            return uncountable(role, self._levels) if role.claims_devices else None
        return "the capacity index is stale" if fleet.stale else uncountable(role, self._levels)

    def _labelled_pools(self, fleet: Fleet) -> list[Pool]:
        def having(level: str) -> list[Pool]:
            pools = pools_for(fleet, self._demand(level, level))[1]
            return [pool for pool in pools if pool.depth_of(level) is not None]

        if (pools := having(self._level)) or self._level == BOTTOM:
            return pools
        pools = having(BOTTOM)
        return pools if pools and self._corrects_level(pools[0].levels) else []

    def _corrects_level(self, levels: tuple[Level, ...]) -> bool:
        """Takes the bottom in place of a level below it, such as layer 4 on three layers."""
        bottom = levels[depth_of(BOTTOM, levels) or 0]
        if not self._levels.may_contain(bottom.key, self._level):
            return False
        self._warn(
            "corrected-key",
            f"Its nodes have no {self._levels.name(self._level)}, so {bottom.name} is used.",
            None if self._own else "Ask for the level bottom.",
        )
        self._level = BOTTOM
        return True

    def _from_nodes(self, fleet: Fleet, pools: list[Pool]) -> Plan:
        demand = self._demand(self._level, self._level)
        domain = self._pick(fleet, demand)
        home = domain or find(IdleSnapshot(fleet), demand)
        if home is None:
            too_large = shortfall(IdleSnapshot(fleet), demand)
            home = self._broader_home(fleet)
            if home is None or home.level is None:
                plan = self._plan(pools[0].levels)
                fixed = self._own and self._own.required
                whose = "the gang" if fixed else "no level can hold the gang, which"
                return self._weakened(plan, f"{whose} {too_large}", _GROW)
            if self._may_outgrow:
                self._warn("wider-level", f"It is widened to {home.level.name}: it {too_large}.")
            self._level = home.level.key
            demand = self._demand(self._level, self._level)
            domain = self._pick(fleet, demand)
        plan = self._plan((domain or home).pool.levels)
        plan.demand, plan.domain = demand, domain
        plan.family = family_of((domain or home).pool.instance_type)
        if domain is None:
            self._report_wait(fleet)
        return plan

    def _broader_home(self, fleet: Fleet) -> Domain | None:
        if self._own and self._own.required:
            return None
        return find(IdleSnapshot(fleet), self._demand(self._level, self._widest or ANYWHERE))

    def _pick(self, fleet: Fleet, demand: TopologyRequest) -> Domain | None:
        subject, context = self._subject, self._subject.context
        if context.picks:
            own = subject.gang_id if subject.is_unique else None
            snapshot = context.picks.snapshot(fleet, context.clock(), apart_from=own)
            if domain := find(snapshot, demand):
                return domain
        return find(Snapshot(fleet), demand)

    def _report_wait(self, fleet: Fleet) -> None:
        at_once = self._widest is not None and not self._spec.colocate.widen_after
        demand = self._demand(self._level, (self._widest or ANYWHERE) if at_once else self._level)
        if at_once and (self._spec.domain.when_full == "start" or find(Snapshot(fleet), demand)):
            return
        why = shortfall(Snapshot(fleet), demand)
        if self._subject.request.old_object is not None:
            return  # its own old pods are in the way, and will make room
        if self._spec.domain.when_full == "deny" and not self._subject.workload.idle:
            self._findings.append(error("no-room", f"There is no room now: it {why}."))
        elif not self._subject.workload.idle:
            self._warn("no-room", f"The gang will wait: it {why}.", "")

    def _from_families(self, fleet: Fleet | None) -> Plan:
        table = self._subject.policies.families
        each = [table.selected_by(role.shape) for role in self._roles]
        selected = set[str]().union(*each)
        pools = pools_for(fleet, self._demand(BOTTOM, BOTTOM))[1] if fleet else []
        families = selected or {family_of(pool.instance_type) for pool in pools}
        by_network = self._level == BOTTOM or not self._levels.is_site(self._level)
        if by_network and families and all(map(table.lacks_topology, families)):
            if self._subject.wishes.opts_in or self._own:
                names = ", ".join(sorted(families))
                self._warn("no-topology", f"{names} nodes report no network topology.")
            return Plan()
        known = table.common_levels(sorted(families)) if by_network and all(each) else ()
        if known and depth_of(self._level, known) is None and not self._corrects_level(known):
            known = ()
        some = table.common_levels(sorted(families & table.levels.keys())) if by_network else ()
        guesses = (known, some, *self._likely_levels(fleet))
        plan = self._plan(next(g for g in guesses if depth_of(self._level, g) is not None))
        name = self._levels.name(plan.key)
        if fleet and not (fleet.stale and not fleet.table.slots):
            plan.doubt = f"no node that it can run on has a {name} label"
            remedy = "Where nodes scale from zero, or the Region has no topology, this is expected."
        elif known or not by_network or self._own:
            return plan
        else:
            plan.doubt = f"its instance family is unknown, so its nodes may have no {name} label"
            remedy = "Select an instance type that reports topology, or check it with --nodes."
        return self._weakened(plan, plan.doubt, remedy)

    def _likely_levels(self, fleet: Fleet | None) -> list[tuple[Level, ...]]:
        """Those of other nodes, of the provider that it names, of known families, or of any."""
        pools = sorted(fleet.layout().pools, key=lambda p: -len(p.slots)) if fleet else []
        table, hierarchies = self._subject.policies.families, self._levels.hierarchies
        providers = {r.key.partition("/")[0] for o in self._roles for r in o.shape.requirements()}
        named = [
            h.levels
            for h in hierarchies
            # A tree of one level is a vendor's, whose labels are on every provider's nodes.
            if h.use == "automatic" and h.levels[1:]
            if h.levels[0].key.partition("/")[0] in providers
        ]
        everywhere = table.common_levels(table.levels)
        named = [levels for levels in named if levels[:1] != everywhere[:1]]
        claimed = [h.levels for h in hierarchies if h.use == "claimed"]
        rest = [h.levels for h in hierarchies]
        return [*(pool.levels for pool in pools), *claimed, *named, everywhere, *rest]

    def _plan(self, levels: tuple[Level, ...]) -> Plan:
        plan = Plan(levels)
        plan.key = plan.required_key = plan.key_of(self._level)
        widest = depth_of(self._widest, levels) if self._widest else None
        if self._widest == ANYWHERE:
            plan.required_key = ANYWHERE
        elif widest is not None and widest < (depth_of(plan.key, levels) or 0):
            plan.required_key = levels[widest].key
        return plan

    def _weakened(self, plan: Plan, reason: str, remedy: str) -> Plan:
        plan = replace(plan, domain=None, demand=None)
        if self._own and self._own.required:
            message = f"Its own required podAffinity may leave pods Pending: {reason}."
            self._warn("weakened-affinity", message, _LOOSEN)
            return plan
        self._warn("weakened-affinity", f"The affinity is only preferred: {reason}.", remedy)
        return replace(plan, required_key=ANYWHERE)

    def _demand(self, level: str, broadest: str) -> TopologyRequest:
        if (level, broadest) not in self._demands:
            self._demands[level, broadest] = self._new_demand(level, broadest)
        return self._demands[level, broadest]

    def _new_demand(self, level: str, broadest: str) -> TopologyRequest:
        wishes = self._subject.wishes
        parts = tuple(PodSet(self._shape(role), role.count) for role in self._roles if role.count)
        parts = parts or (PodSet(self._shape(self._roles[0]), 1),)
        size = wishes.partition_size
        split = size and sum(part.pods for part in parts) // size <= _MOST_PARTITIONS
        return TopologyRequest(
            groups=partitioned(parts, size) if split else (parts,),
            level=level,
            broadest=broadest,
            tree=self._widest if self._widest and self._levels.is_site(self._widest) else level,
            strategy=self._spec.domain.strategy,
            spare_nodes=self._spec.domain.spare_nodes,
            partition_level=(wishes.partition_level or BOTTOM) if split else "",
        )

    def _shape(self, role: Role) -> PodShape:
        shape = role.shape
        if self._own:
            # Its key may be about to be corrected.
            exists = Requirement(self._own.key, "Exists")
            shape = shape._replace(selector=tuple(r for r in shape.selector if r != exists))
        if role.claims_devices and not shape.accelerators:
            return shape._replace(per_node=1)  # the safe guess
        return shape

    def _warn(self, rule: str, message: str, remedy: str | None = None) -> None:
        self._findings.append(warning(rule, message, remedy=remedy))
