"""One gang as it stands: which ranks are out, which wait, which are still to come."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice
from typing import NamedTuple

import msgspec

from webhook.capacity.records import Footprint
from webhook.capacity.resolving import resolve, with_devices
from webhook.fit.gang_spec import GangSpec
from webhook.fit.request import PodSet, TopologyRequest
from webhook.scheduler.cache.attribution import workloads_above
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.controls import Action, Control
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import Constraints, GangKey, PodInfo, State
from webhook.scheduler.cache.storage import VolumeClaim
from webhook.scheduler.gang.assumed import AssumedPods
from webhook.scheduler.gang.lifecycle import GangState
from webhook.scheduler.timers import Timers
from webhook.workloads.claims import NO_CLAIMS, PodResourceClaim, ResolvedClaims
from webhook.workloads.reference import Reference
from webhook.workloads.shape import PodShape

MOST_MISSING = 4096  # a workload can claim any size, and must not cost us memory for it


class Rank(NamedTuple):
    number: int
    role: str
    pod: PodInfo | None = None  # None for one that doesn't exist yet
    host: str = ""  # where its pod is bound, or is on its way to


def in_rank_order(*ranks: Iterable[Rank]) -> list[Rank]:
    return sorted(chain(*ranks), key=lambda rank: rank.number)


def pods_of(ranks: Iterable[Rank]) -> list[PodInfo]:
    return [rank.pod for rank in ranks if rank.pod]


def hosts_of(ranks: Iterable[Rank]) -> list[str]:
    return [rank.host for rank in ranks if rank.host]


@dataclass(eq=False)
class GangInfo:
    """Each sync of the gang makes a new one."""

    cache: Cache
    timers: Timers
    state: GangState  # as of its last transition
    assumed: AssumedPods
    workload: Reference
    owner: Owner | None  # None for bare Pods, and for a workload that is gone or can't be read
    spec: GangSpec
    is_unmanaged: bool  # nobody asks for it to be held any longer
    wanted: int
    waiting: list[Rank]  # at the gate
    placed: list[Rank]  # released or bound
    leaving: list[PodInfo]  # terminating, or being evicted
    revisions: list[GangKey]  # other gangs of its workload, whose room it may take over
    fits_nowhere: bool = False  # even if the fleet were idle
    why_widened: str = ""  # it may take any level, though the packaged default chose one
    mixes_types: bool = False  # no one instance type will ever have room for it
    left_to: str = ""  # who alone can help, as all the room that it could use is held for good

    @property
    def key(self) -> GangKey:
        return self.state.key

    def has_passed(self, moment: float, now: float) -> bool:
        """If not, the gang is looked at again at that moment."""
        if now < moment:
            self.timers.set(self.key, moment)
        return now >= moment

    @property
    def waits_for_room(self) -> bool:
        spec = self.spec
        if spec.single and self.cache.has_autoscaler:
            return False  # which doesn't see a gated pod
        return not (self.is_unmanaged or spec.start_when_full or self.left_to)

    @property
    def has_pods_to_evict(self) -> bool:
        return any(pod.state is not State.TERMINATING for pod in self.leaving)

    @cached_property
    def constraints(self) -> list[Constraints]:
        return [pod.constraints for pod in pods_of(self.waiting) if pod.constraints]

    @cached_property
    def unbound(self) -> list[Rank]:
        return [rank for rank in self.placed if rank.pod and not rank.pod.is_bound]

    @cached_property
    def unreachable(self) -> list[PodInfo]:
        """On nodes that are not ready."""
        pods = chain(pods_of(self.placed), self.leaving)
        return [pod for pod in pods if pod.is_bound and not self.cache.is_ready(pod.node)]

    @cached_property
    def old_pods(self) -> list[PodInfo]:
        """Those that a rolling update will replace by this revision's."""
        rolls = self.owner is not None and self.owner.kind.rolls_in_steps
        gangs = (self.cache.gangs.get(key, {}) for key in self.revisions if rolls)
        return [pod for pods in gangs for pod in pods.values()]

    @cached_property
    def staged(self) -> bool:
        """Whether its pods never all exist before some of them run."""
        return bool(self.owner and self.owner.staged) or bool(self.old_pods)

    @cached_property
    def waiting_since(self) -> float:
        """Of its oldest pod at the gate."""
        return min((pod.since for pod in pods_of(self.waiting)), default=math.inf)

    @cached_property
    def queued_at(self) -> float:
        """A gang that was put back in the queue keeps its place."""
        kept = self.state.lifecycle.queued_at
        return self.waiting_since if self.placed or kept == math.inf else kept

    @cached_property
    def priority(self) -> int:
        pods = pods_of(self.waiting or self.placed) or self.leaving
        return min((pod.footprint.priority for pod in pods), default=self.state.pods.priority)

    @cached_property
    def workload_uids(self) -> set[str]:
        """All that a Control may name it by: its workload, those above that, and its pods."""
        pods = pods_of(self.waiting + self.placed)
        above = workloads_above(self.cache, pods[0]) if pods else ()
        return {self.workload.uid, *above, *(pod.uid for pod in pods)}

    @cached_property
    def names(self) -> list[str]:
        """By which its failures are known. Pods that queue one by one each have their own label."""
        pod = next(iter(self.examples.values()), None)
        maker = [f"{pod.controller.kind}/{pod.controller.name}"] if pod and pod.controller else []
        return [self.key.label, *maker]

    def was_just_rejected(self, now: float) -> bool:
        """Whether a kubelet has rejected a pod of it."""
        until = self.cache.fleet.failures.rejected_until(self.key.namespace, self.names)
        return not self.has_passed(until, now)

    @cached_property
    def hold(self) -> Control | None:
        """It keeps every pod that is at the gate there."""
        holds = self._controls(Action.HOLD)
        return max(holds, key=lambda each: (each.spec.administrator, each.created), default=None)

    @cached_property
    def put_first_at(self) -> float:
        """The latest to be put first is first."""
        tops = (each for each in self._controls(Action.TOP) if each.spec.administrator)
        return max((each.created for each in tops), default=-math.inf)

    def _controls(self, action: Action) -> list[Control]:
        controls = self.cache.controls.get(self.key.namespace) if self.waiting else None
        alike = (each for each in (controls or {}).values() if each.spec.action is action)
        return [each for each in alike if each.spec.workload.uid in self.workload_uids]

    @cached_property
    def may_preempt(self) -> bool:
        return all(each.may_preempt for each in self.constraints)

    @cached_property
    def missing(self) -> list[Rank]:
        lacking = self.wanted - len(self.placed) - len(self.waiting)
        if not 0 < lacking <= MOST_MISSING:
            return []
        taken = {rank.number for rank in chain(self.placed, self.waiting)}
        if self.owner:
            ranks = (
                Rank(number, name)
                for name, role in self.owner.roles.items()
                for number in (() if role.is_idle else role.ranks)
                if role.will_run(number)
            )
        else:
            ranks = (Rank(number, self.spec.role) for number in range(self.wanted))
        return list(islice((rank for rank in ranks if rank.number not in taken), lacking))

    def partition(self, rank: Rank) -> int | None:
        return rank.number // self.spec.partition_size if self.spec.partition_size else None

    @property
    def widens_at(self) -> float:
        return self.queued_at + self.spec.widen_after if self.spec.widen_after else -math.inf

    def _may_widen(self, now: float) -> bool:
        """Not while it waits for victims, which would then have been stopped in vain."""
        if (turn := self.state.turn).preempting:
            return self.widens_at <= min(turn.needed_at, now)
        return self.has_passed(self.widens_at, now)

    def request(self, ranks: Sequence[Rank], now: float) -> TopologyRequest:
        """For ranks in rank order."""
        spec = self.spec
        groups = tuple(
            tuple(PodSet(shape, len(list(run))) for shape, run in groupby(map(self.shape, group)))
            for _, group in groupby(ranks, self.partition)
        )
        return TopologyRequest(
            groups=groups,
            level=spec.level,
            broadest=spec.broadest_level if self._may_widen(now) else spec.level,
            tree=spec.broadest_level
            if self.cache.fleet.levels.is_site(spec.broadest_level)
            else spec.level,
            strategy=spec.strategy,
            partition_level=spec.partition_level,
            spread_level=spec.spread_level,
            spare_nodes=spec.spare_nodes,
            mixes_types=self.mixes_types,
        )

    def shape(self, rank: Rank) -> PodShape:
        pod = rank.pod
        is_gated = pod and pod.state is State.GATED
        shape = pod.constraints.shape if pod and pod.constraints and is_gated else self._like(rank)
        shape = with_devices(shape, self.devices(rank, shape))
        if not (claims := self.claims(rank)):
            return shape
        reaches = filter(None, map(self.cache.volumes.reach, claims))
        attachable = self.cache.volumes.could_attach(self.key.namespace, claims)
        return shape._replace(choices=(*shape.choices, *reaches, *attachable))

    @property
    def has_claims(self) -> bool:
        return any(pod.claims or pod.device_claims for pod in pods_of(self.waiting))

    @property
    def awaits_devices(self) -> bool:
        return any(pod.device_claims for pod in pods_of(self.waiting + self.unbound))

    def devices(self, rank: Rank, shape: PodShape) -> ResolvedClaims:
        fleet, role = self.cache.fleet, self.owner.roles.get(rank.role) if self.owner else None
        like = rank.pod or self.examples.get(rank.role) or role
        wanted = like.device_claims if like else ()
        if not (wanted or fleet.devices.nodes):
            return NO_CLAIMS
        # Claims that were made from one template are alike, even if that has gone since.
        key = rank.role, shape, tuple(each.template or each for each in wanted)
        if key not in self._devices:
            pods = max(self._sharers(wanted), 1)
            waiting = sum(each.role == rank.role for each in self.waiting)
            self._devices[key] = resolve(
                fleet.claims, fleet, self.key.namespace, wanted, shape, pods, waiting
            )
        return self._devices[key]

    def _sharers(self, wanted: Sequence[PodResourceClaim]) -> int:
        named = {each for each in wanted if not each.template}
        return sum(not named.isdisjoint(pod.device_claims) for pod in pods_of(self.waiting))

    @cached_property
    def _devices(self) -> dict[object, ResolvedClaims]:
        return {}

    def claims(self, rank: Rank) -> list[VolumeClaim]:
        pod = rank.pod or self.examples.get(rank.role)
        if pod is None or not pod.claims:
            return []
        if rank.pod:
            return self.cache.volumes.claims_of(pod)
        role = self.owner.roles.get(rank.role) if self.owner else None
        index = rank.number - (role.ranks.start - role.first_index if role else 0)
        return list(self.cache.volumes.claims_like(pod, index))

    @cached_property
    def examples(self) -> dict[str, PodInfo]:
        """A pod of each role, and one that waits if there is such."""
        ranks = reversed([*self.waiting, *self.placed])
        return {rank.role: rank.pod for rank in ranks if rank.pod}

    def footprint(self, rank: Rank) -> Footprint:
        """Of a pod that is yet to be given its room."""
        if rank.pod:
            footprint = rank.pod.footprint
            shape = PodShape(footprint.requests, worths=footprint.worths)
        else:
            shape = self._like(rank)
            footprint = Footprint(shape.requests, shape.ports, self.priority, worths=shape.worths)
        needs = self.devices(rank, shape).needs
        return msgspec.structs.replace(footprint, devices=needs) if needs else footprint

    @cached_property
    def _shapes(self) -> dict[str, PodShape]:
        """By role. A gated pod shows what other webhooks add to a template, and no pin of ours."""
        roles = self.owner.roles if self.owner else {}
        gated = {
            rank.role: constraints.shape
            for rank, constraints in reversed(
                list(zip(self.waiting, self.constraints, strict=True))
            )
        }
        by_template = {roles[name].shape: shape for name, shape in gated.items() if name in roles}
        others = {name: by_template.get(role.shape, role.shape) for name, role in roles.items()}
        return others | gated

    def _like(self, rank: Rank) -> PodShape:
        if shape := self._shapes.get(rank.role) or next(iter(self._shapes.values()), None):
            return shape
        return PodShape(rank.pod.footprint.requests) if rank.pod else PodShape()
