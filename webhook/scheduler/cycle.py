"""One scheduling cycle. Room goes, in this order:

1. to released pods that have lost their host;
2. to ranks that had room: moved work, replacements, and new revisions in their predecessor's place;
3. to the queue, where a gang takes free room, or else borrows kept room, moves, reclaims or
   preempts;
4. to work that is moved off a node that is unwell, or whose window is near;
5. to gangs for which nodes have been asked, at whatever level holds them.

A cycle can stop between any two gangs, so that reviews don't wait for it. Room that comes free
meanwhile is left to the next, or it would go to whoever happened to be next in line.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

from webhook.capacity.records import RESIDENT
from webhook.fit.snapshot import Snapshot
from webhook.scheduler.actions.after_outage import put_right
from webhook.scheduler.actions.allocate import allocate
from webhook.scheduler.actions.backfill import backfill
from webhook.scheduler.actions.give_way import give_way
from webhook.scheduler.actions.hand_back import hand_back
from webhook.scheduler.actions.move import Mover, awaits_its_place, follow_moves
from webhook.scheduler.actions.preempt import end_overruns, preempt, preempt_after_rejection
from webhook.scheduler.actions.provision import provision
from webhook.scheduler.actions.regroup import regroup
from webhook.scheduler.actions.release import leave_to_kube_scheduler
from webhook.scheduler.actions.repair import (
    give_up,
    leave_failing_node,
    rehost,
    retry,
)
from webhook.scheduler.actions.reserve import reserve
from webhook.scheduler.actions.vacate import vacate
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.diagnosis.waiting import why_no_room
from webhook.scheduler.filters.nodes import open_to_some, would_enter_a_window
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.placement import Placement
from webhook.scheduler.queue.displacing import (
    borrowed_replacements,
    lower_priority_replacements,
    outranks_another_team,
    preemptors_ahead,
    reclaimable,
)
from webhook.scheduler.queue.order import EquivalenceClass, QueuedGang
from webhook.scheduler.session import Session
from webhook.scheduler.shares.standing import Tier
from webhook.scheduler.status import Reason


class Cycle:
    """It is good until the next change of a node."""

    def __init__(self, session: Session) -> None:
        self.version = session.cache.fleet.table.version
        self._session = session
        self._gangs = session.gangs
        self._at_start = session.ledger.snapshot()
        self._was_paused = False
        self._limited: dict[Snapshot, Snapshot] = {}
        self._largest: dict[tuple[Snapshot, EquivalenceClass, bool], int] = {}
        self._relieved: dict[tuple[Snapshot, int | None, bool], Snapshot] = {}
        self._mover = Mover(session)
        self._steps = self._run()

    def run(self, out_of_time: Callable[[], bool]) -> bool:
        """Returns whether it has ended."""
        for _ in self._steps:
            if out_of_time():
                self._was_paused = True
                return False
        return True

    def _run(self) -> Iterator[None]:
        session, gangs, queue = self._session, self._gangs, self._gangs.queue
        session.synced.update(dict.fromkeys(queue.age(session.now)))
        yield from self._each(list(session.to_repair), partial(rehost, session))
        yield from follow_moves(session)
        replacing = sorted(gangs.replacing.values(), key=queue.key)
        yield from self._each([gang.key for gang in replacing], self._give_back)
        yield from self._each(list(session.to_repair), self._mend)
        give_way(session)
        session.operations += session.evictions.resume(session.now)
        if queue.gangs:
            yield from gangs.movable.catch_up()
        while True:
            yield from reserve(session)
            yield from end_overruns(session)
            holders = len(session.ledger.holders(Reason.QUEUED))
            yield
            for queued in queue.candidates(self._largest_free, self._longest_limit):
                if queued is None:
                    yield
                    continue
                yield from self._each([queued.gang.key], self._take_turn)
                if len(session.ledger.holders(Reason.QUEUED)) < holders:
                    break  # the next in line has room kept before those behind it get any
            else:
                break
        yield from vacate(session)
        yield from hand_back(session)
        asking = sorted(gangs.provisioning.values(), key=queue.key)
        yield from self._each([gang.key for gang in asking], self._provision)

    def _provision(self, gang: GangInfo) -> None:
        teams = self._gangs.teams
        if teams and teams.tier(gang) is Tier.OVER_LIMIT:
            self._session.withdraw_node_request(gang)
        elif gang.key in self._gangs.provisioning:
            provision(self._session, gang)

    def _each(self, keys: list[GangKey], act: Callable[[GangInfo], object]) -> Iterator[None]:
        for key in keys:
            if (gang := self._gangs.infos.get(key)) and not self._gangs.pause(gang):
                with self._session.guarding(key):
                    act(gang)
                yield

    def _give_back(self, gang: GangInfo) -> None:
        gangs = self._gangs
        if leave_failing_node(self._session, gang) or preempt_after_rejection(self._session, gang):
            return
        ahead = preemptors_ahead(gangs, gang)
        room = partial(gangs.ledger.snapshot, (gang.key, *gang.revisions), ahead)
        # A new revision starts with the pods that fit, and then the others may join.
        while gang.key in gangs.replacing and not gang.is_unmanaged:
            if not allocate(self._session, gang, room, only_replacements=True):
                return
            gang = gangs.infos[gang.key]

    def _mend(self, gang: GangInfo) -> None:
        if gang.hold:
            return
        session = self._session
        if not (give_up(session, gang) or put_right(session, gang) or retry(session, gang)):
            regroup(session, gang)

    def _take_turn(self, gang: GangInfo) -> None:
        session, room = self._session, partial(self._room, gang)
        if awaits_its_place(session, gang):
            return
        if not (
            gang.is_unmanaged
            or preempt_after_rejection(session, gang)
            or allocate(session, gang, room)
            or backfill(session, gang, room)
            or self._mover.move_for(gang)
        ):
            preempt(session, gang)
        gang = self._gangs.infos[gang.key]
        if gang.key not in self._gangs.queue.gangs or gang.waits_for_room:
            return
        if gang.is_unmanaged or not (
            would_enter_a_window(gang, session.now)
            or self._races_a_preemptor(gang)
            or self._is_held(gang)
        ):
            leave_to_kube_scheduler(session, gang, self._why_it_does_not_wait(gang))

    def _races_a_preemptor(self, gang: GangInfo) -> bool:
        """A single pod that an autoscaler should see would take the devices as they come free."""
        if not (gang.spec.single and gang.awaits_devices):
            return False
        others = (self._gangs.infos.get(key) for key in self._gangs.evictions if key != gang.key)
        return any(
            each and each.priority >= gang.priority and each.awaits_devices for each in others
        )

    def _is_held(self, gang: GangInfo) -> bool:
        """For the sake of a share, though it would else be left to kube-scheduler."""
        if (teams := self._gangs.teams) is None:
            return False
        count, nodes = teams.within_limit(gang, gang.waiting)
        is_limited = count < len(gang.waiting) or nodes is not None
        return is_limited or gang.state.turn.preempting or outranks_another_team(teams, gang)

    def _why_it_does_not_wait(self, gang: GangInfo) -> str:
        if gang.is_unmanaged:
            return "neither its annotations nor its policy ask for a gang any longer"
        cause = "the policy says whenFull: start"
        if gang.left_to:
            cause = f"work that never ends is in its way, so only {gang.left_to} can help"
        elif gang.spec.single and not gang.spec.start_when_full:
            cause = "an autoscaler may add a node for it"
        if gang.placed:
            return f"there is no room beside the others, and {cause}"
        now = self._session.now
        placement = Placement(gang, next_ranks(gang, now), self._session.ledger, now)
        return f"{cause}, and it {why_no_room(placement, self._room(gang))}"

    def _room(self, gang: GangInfo, ahead: Iterable[GangKey] | None = None) -> Snapshot:
        snapshot = self._gangs.snapshot(gang, ahead)
        return snapshot if gang.key in self._gangs.replacing else self._as_at_start(snapshot)

    def _as_at_start(self, snapshot: Snapshot) -> Snapshot:
        if self._was_paused and snapshot not in self._limited:
            self._limited[snapshot] = snapshot.within(self._at_start)
        return self._limited.get(snapshot, snapshot)

    def _longest_limit(self, queued: QueuedGang) -> float:
        """Each gang's kept room may be borrowed until that gang needs it."""
        if not queued.pods:
            return math.inf
        alike, teams = queued.equivalence_class, self._gangs.teams
        if teams and teams.tier(queued.gang) is Tier.OVER_LIMIT and not self._outranks_any(alike):
            return 0
        is_owner = teams is not None and teams.tier(queued.gang) is Tier.WITHIN
        if queued.pods > self._largest_free(alike, is_owner):
            return 0
        states, now = self._gangs.states, self._session.now
        ahead = sorted(
            self._gangs.queue.ahead_of(queued.gang), key=lambda k: states[k].turn.needed_at
        )
        limit = math.inf
        while queued.pods > self._largest_free(alike, is_owner, ahead):
            limit = states[ahead.pop()].turn.needed_at - now if ahead else 0
            if limit <= 0:
                break
        return limit

    def _outranks_any(self, alike: EquivalenceClass) -> bool:
        return alike.preempts_below is not None and alike.preempts_below > self._lowest_priority

    @cached_property
    def _lowest_priority(self) -> int:
        return int(self._session.cache.fleet.pods.priorities.min())

    def _largest_free(
        self, equivalence_class: EquivalenceClass, is_owner: bool, ahead: Iterable[GangKey] = ()
    ) -> int:
        # Work that outranks its own team's may be within the share once that has gone.
        reclaims = is_owner or bool(self._gangs.teams and self._outranks_any(equivalence_class))
        priority = equivalence_class.preempts_below
        lower = [] if priority is None else lower_priority_replacements(self._gangs, priority)
        if reclaims and (teams := self._gangs.teams):
            lower += borrowed_replacements(self._gangs, teams)
        snapshot = self._session.ledger.snapshot(lower, ahead)
        if (key := (snapshot, equivalence_class, reclaims)) not in self._largest:
            try:
                room = self._relief(snapshot, priority, reclaims)
                room = open_to_some(room, self._session.now, are_gangs=bool(equivalence_class.tree))
                largest = equivalence_class.largest(room)
                largest = max(largest, self._mover.largest(snapshot, equivalence_class))
            except Exception:
                largest = sys.maxsize  # its gangs meet the fault at their turns, and stop no other
            self._largest[key] = largest
        return self._largest[key]

    def _relief(self, snapshot: Snapshot, priority: int | None, reclaims: bool) -> Snapshot:
        """Without all that such a gang might displace."""
        if (key := (snapshot, priority, reclaims)) not in self._relieved:
            rows = snapshot.fleet.pods.below(-RESIDENT if priority is None else priority)
            if reclaims and (teams := self._gangs.teams):
                rows = reclaimable(self._gangs, teams, rows)
            self._relieved[key] = snapshot.without(rows)
        return self._relieved[key]
