"""Which label key a level stands for: on the nodes that can run the gang, or else by a guess."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from webhook.admission.plan.serving import most_per_node
from webhook.admission.room import open_room, work_of
from webhook.admission.subject import Subject
from webhook.capacity.avoidance import avoided, has_preferences, preferences
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain, Pool
from webhook.fit.avoiding import avoiding, preferring
from webhook.fit.diagnosis import shortfall
from webhook.fit.gang_spec import ANYWHERE, GangSpec
from webhook.fit.request import PodSet, TopologyRequest, partitioned
from webhook.fit.search import find, pools_for
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.topology.families import family_of
from webhook.topology.levels import BOTTOM, Level, depth_of
from webhook.workloads.affinity import PodTerm
from webhook.workloads.selectors import Requirement
from webhook.workloads.shape import PodShape
from webhook.workloads.workload import Role

_MOST_PARTITIONS = 128  # beyond this, packing them would hold up a request
_GROW = "Add nodes or shrink the gang. Where nodes scale from zero, this is expected."


class Weakness(NamedTuple):
    """Why the affinity can't be required."""

    reason: str
    remedy: str


class ResolvedLevel(NamedTuple):
    levels: tuple[Level, ...] = ()  # empty if its nodes report no topology
    level: str = BOTTOM
    corrected: bool = False  # the level that was asked for lies below the bottom
    too_large: str = ""  # why the level is broader than the one that was asked for
    weakness: Weakness | None = None
    is_guess: bool = False  # the weakness is that its nodes may not have the key at all
    families: tuple[str, ...] = ()  # the one that can hold it, or those without topology
    request: TopologyRequest | None = None  # set if a domain could hold it
    domain: Domain | None = None  # set if one has room now


@dataclass(slots=True)
class LevelResolver:
    subject: Subject
    roles: list[Role]
    spec: GangSpec  # as requested
    own: PodTerm | None
    _requests: dict[tuple[str, str], TopologyRequest] = field(default_factory=dict)

    def resolve(self) -> ResolvedLevel:
        fleet, level = self.subject.context.fleet, self.spec.level
        if fleet and (pools := self._pools_with(fleet, level)):
            return self._on_nodes(fleet, pools, level)
        pools = self._pools_with(fleet, BOTTOM) if fleet and level != BOTTOM else []
        if fleet and pools and self._is_below_bottom(pools[0].levels):
            return self._on_nodes(fleet, pools, BOTTOM)._replace(corrected=True)
        return self._by_families(fleet)

    def request(self, level: str, broadest: str) -> TopologyRequest:
        if (level, broadest) not in self._requests:
            self._requests[level, broadest] = self._new_request(level, broadest)
        return self._requests[level, broadest]

    def _pools_with(self, fleet: Fleet, level: str) -> list[Pool]:
        pools = pools_for(fleet, self.request(level, level))[1]
        return [pool for pool in pools if pool.depth_of(level) is not None]

    def _is_below_bottom(self, levels: tuple[Level, ...]) -> bool:
        """Such as layer 4 on three layers."""
        bottom = levels[depth_of(BOTTOM, levels) or 0]
        return self.subject.policies.levels.may_contain(bottom.key, self.spec.level)

    def _on_nodes(self, fleet: Fleet, pools: list[Pool], level: str) -> ResolvedLevel:
        request = self.request(level, level)
        if domain := self._pick_for_a_service(fleet, request) or self._pick(fleet, request):
            return _held(request, domain, domain)
        if home := find(idle := IdleSnapshot(fleet), request):
            return _held(request, None, home)
        too_large, is_fixed = shortfall(idle, request), self.own and self.own.required
        home = None if is_fixed else find(idle, self.request(level, self.spec.widen_to or ANYWHERE))
        if home and home.level:
            wider = self.request(home.level.key, home.level.key)
            return _held(wider, self._pick(fleet, wider), home)._replace(too_large=too_large)
        whose = "the gang" if is_fixed else "no level can hold the gang, which"
        weakness = Weakness(f"{whose} {too_large}", _GROW)
        return ResolvedLevel(pools[0].levels, level, weakness=weakness)

    def _pick_for_a_service(self, fleet: Fleet, request: TopologyRequest) -> Domain | None:
        """One where its replicas needn't share a node."""
        most = most_per_node(self.subject) if self.spec.independent else 0
        shape, pods = request.pod_sets[0]
        if not 0 < most < fleet.ceiling(shape).most_per_node:
            return None
        apart = PodSet(shape._replace(per_node=most), pods)
        return self._pick(fleet, replace(request, groups=((apart,),)))

    def _pick(self, fleet: Fleet, request: TopologyRequest) -> Domain | None:
        subject, context = self.subject, self.subject.context
        workload, now = subject.workload, context.clock()
        own = subject.gang_id if subject.is_unique else None

        def search(room: Snapshot) -> Domain | None:
            unpicked = context.picks and context.picks.taken_from(room, now, apart_from=own)
            return (find(unpicked, request) if unpicked else None) or find(room, request)

        names = workload.gang_label, f"{workload.kind.kind}/{workload.name}"
        last_choices = avoided(fleet, subject.namespace, names, now)
        room = open_room(subject, fleet).snapshot
        if not has_preferences(fleet):
            return avoiding(room, request, last_choices, search)
        liked = preferences(fleet, work_of(subject), now)
        return preferring(room, request, last_choices, liked, search, lambda found: found.depth)

    def _by_families(self, fleet: Fleet | None) -> ResolvedLevel:
        table, asked = self.subject.policies.families, self.spec.level
        each = [table.selected_by(role.shape) for role in self.roles]
        pools = pools_for(fleet, self.request(BOTTOM, BOTTOM))[1] if fleet else []
        families = set[str]().union(*each) or {table.entry_for(p.instance_type) for p in pools}
        by_network = asked == BOTTOM or not self.subject.policies.levels.is_site(asked)
        if by_network and families and all(map(table.lacks_topology, families)):
            return ResolvedLevel(families=tuple(sorted(families)))
        common = table.common_levels(sorted(families)) if by_network and all(each) else ()
        has_it = depth_of(asked, common) is not None
        corrected = bool(common) and not has_it and self._is_below_bottom(common)
        level, known = BOTTOM if corrected else asked, common if has_it or corrected else ()
        some = table.common_levels(sorted(families & table.levels.keys())) if by_network else ()
        guesses = (known, some, *self._likely_levels(fleet))
        levels = next(guess for guess in guesses if depth_of(level, guess) is not None)
        name = self.subject.policies.levels.name(levels[depth_of(level, levels) or 0].key)
        doubt = None
        if fleet and fleet.table.slots and not pools:
            why = shortfall(IdleSnapshot(fleet), self.request(BOTTOM, BOTTOM))
            remedy = "Check what its pods ask for. Where nodes scale from zero, this is expected."
            doubt = Weakness(f"it {why}", remedy)
        elif fleet and (fleet.table.slots or not fleet.stale):
            remedy = "Where nodes scale from zero, or the Region has no topology, this is expected."
            doubt = Weakness(f"no node that it can run on has a {name} label", remedy)
        elif by_network and not known and not self.own:
            reason = f"its instance family is unknown, so its nodes may have no {name} label"
            remedy = "Select an instance type that reports topology, or check it with --nodes."
            doubt = Weakness(reason, remedy)
        return ResolvedLevel(levels, level, corrected, weakness=doubt, is_guess=doubt is not None)

    def _likely_levels(self, fleet: Fleet | None) -> list[tuple[Level, ...]]:
        """Those of other nodes, of the provider that it names, of known families, or of any."""
        pools = sorted(fleet.layout().pools, key=lambda p: -len(p.slots)) if fleet else []
        policies = self.subject.policies
        table, hierarchies = policies.families, policies.levels.hierarchies
        providers = {r.key.partition("/")[0] for o in self.roles for r in o.shape.requirements()}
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

    def _new_request(self, level: str, broadest: str) -> TopologyRequest:
        spec, size = self.spec, self.spec.partition_size
        pod_sets = tuple([PodSet(self._shape(r), r.count) for r in self.roles if r.count])
        pod_sets = pod_sets or (PodSet(self._shape(self.roles[0]), 1),)
        split = size and sum(pod_set.pods for pod_set in pod_sets) // size <= _MOST_PARTITIONS
        widest, levels = spec.widen_to, self.subject.policies.levels
        return TopologyRequest(
            groups=partitioned(pod_sets, size) if split else (pod_sets,),
            level=level,
            broadest=broadest,
            tree=widest if widest and levels.is_site(widest) else level,
            strategy=spec.strategy,
            spare_nodes=spec.spare_nodes,
            partition_level=spec.partition_level if split else "",
        )

    def _shape(self, role: Role) -> PodShape:
        shape = role.shape
        if self.own:
            # Its key may be about to be corrected.
            exists = Requirement(self.own.key, "Exists")
            shape = shape._replace(selector=tuple(r for r in shape.selector if r != exists))
        if role.claims.uncountable:
            shape = shape._replace(devices=None)
            return shape if shape.accelerators else shape._replace(per_node=1)  # the safe guess
        return shape._replace(devices=None) if role.claims.missing else shape


def _held(request: TopologyRequest, domain: Domain | None, when_idle: Domain) -> ResolvedLevel:
    pool = (domain or when_idle).pool
    level, families = request.level, (family_of(pool.instance_type),)
    return ResolvedLevel(pool.levels, level, families=families, request=request, domain=domain)
