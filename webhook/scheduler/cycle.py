"""One scheduling cycle. Room goes, in this order:

1. to released pods that have lost their host;
2. to ranks that had room: moved work, replacements, and new revisions in their predecessor's place;
3. to the queue, where a gang takes free room, or else borrows kept room, moves or preempts;
4. to work that is moved off a node that is unwell, or whose window is near;
5. to gangs for which nodes have been asked, at whatever level holds them.

A cycle can stop between any two gangs, so that reviews don't wait for it. Room that comes free
meanwhile is left to the next, or it would go to whoever happened to be next in line.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from webhook.fit.diagnosis import shortfall
from webhook.fit.snapshot import Snapshot
from webhook.scheduler.actions.after_outage import put_right
from webhook.scheduler.actions.allocate import allocate
from webhook.scheduler.actions.backfill import backfill
from webhook.scheduler.actions.give_way import give_way
from webhook.scheduler.actions.hand_back import hand_back
from webhook.scheduler.actions.move import Mover, follow_moves
from webhook.scheduler.actions.preempt import end_overruns, lower_priority_replacements, preempt
from webhook.scheduler.actions.provision import provision
from webhook.scheduler.actions.regroup import regroup
from webhook.scheduler.actions.release import release_unpinned
from webhook.scheduler.actions.repair import give_up, leave_failing_node, rehost, retry
from webhook.scheduler.actions.reserve import reserve
from webhook.scheduler.actions.vacate import vacate
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.filters.nodes import open_to_some, would_enter_a_window
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.queue import EquivalenceClass, QueuedGang
from webhook.scheduler.session import Session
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
        self._largest: dict[tuple[Snapshot, EquivalenceClass], int] = {}
        self._relieved: dict[tuple[Snapshot, int], Snapshot] = {}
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
        if gang.key in self._gangs.provisioning:
            provision(self._session, gang)

    def _each(self, keys: list[GangKey], act: Callable[[GangInfo], object]) -> Iterator[None]:
        for key in keys:
            if (gang := self._gangs.infos.get(key)) and not self._gangs.pause(gang):
                with self._session.guarding(key):
                    act(gang)
                yield

    def _give_back(self, gang: GangInfo) -> None:
        gangs = self._gangs
        if leave_failing_node(self._session, gang):
            return
        holders = filter(None, map(gangs.infos.get, gangs.ledger.holders(Reason.QUEUED)))
        ahead = [g.key for g in holders if g.state.turn.preempting and g.priority > gang.priority]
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
        if not (
            gang.is_unmanaged
            or allocate(session, gang, room)
            or backfill(session, gang, room)
            or self._mover.move_for(gang)
        ):
            preempt(session, gang)
        gang = self._gangs.infos[gang.key]
        if gang.key not in self._gangs.queue.gangs or gang.waits_for_room:
            return
        if gang.is_unmanaged or not would_enter_a_window(gang, session.now):
            release_unpinned(session, gang, self._why_it_does_not_wait(gang))

    def _why_it_does_not_wait(self, gang: GangInfo) -> str:
        if gang.is_unmanaged:
            return "neither its annotations nor its policy ask for a gang any longer"
        cause = "the policy says whenFull: start"
        if gang.needs_autoscaler:
            cause = "work that never ends is in its way, so only an autoscaler can help"
        elif gang.spec.single and not gang.spec.start_when_full:
            cause = "an autoscaler may add a node for it"
        if gang.placed:
            return f"there is no room beside the others, and {cause}"
        request = gang.request(next_ranks(gang, self._session.now), self._session.now)
        return f"{cause}, and it {shortfall(self._room(gang), request)}"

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
        states, now = self._gangs.states, self._session.now
        ahead = sorted(
            self._gangs.queue.ahead_of(queued.gang), key=lambda k: states[k].turn.needed_at
        )
        limit = math.inf
        while queued.pods > self._largest_free(queued.equivalence_class, ahead):
            limit = states[ahead.pop()].turn.needed_at - now if ahead else 0
            if limit <= 0:
                break
        return limit

    def _largest_free(
        self, equivalence_class: EquivalenceClass, ahead: Iterable[GangKey] = ()
    ) -> int:
        priority = equivalence_class.preempts_below
        lower = () if priority is None else lower_priority_replacements(self._gangs, priority)
        snapshot = self._session.ledger.snapshot(lower, ahead)
        if (snapshot, equivalence_class) not in self._largest:
            try:
                room, are_gangs = (
                    self._relief(snapshot, equivalence_class),
                    bool(equivalence_class.tree),
                )
                room = open_to_some(room, self._session.now, are_gangs=are_gangs)
                largest = equivalence_class.largest(room)
                largest = max(largest, self._mover.largest(snapshot, equivalence_class))
            except Exception:
                largest = sys.maxsize  # its gangs meet the fault at their turns, and stop no other
            self._largest[snapshot, equivalence_class] = largest
        return self._largest[snapshot, equivalence_class]

    def _relief(self, snapshot: Snapshot, equivalence_class: EquivalenceClass) -> Snapshot:
        if (priority := equivalence_class.preempts_below) is None:
            return snapshot
        if (snapshot, priority) not in self._relieved:
            self._relieved[snapshot, priority] = snapshot.without(
                snapshot.fleet.pods.below(priority)
            )
        return self._relieved[snapshot, priority]
