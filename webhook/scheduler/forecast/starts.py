"""When the first gangs in the queue will start, if all work runs to its time limit.

The queue is played forward from one end, of work or of a window, to the next. Work with no limit
never ends in it, and nothing new arrives, so a gang may well start sooner, or be overtaken. A gang
that has waited long enough has room kept for it on the way, as it will in the real queue.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from webhook.capacity.usage import Usage
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import config
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.forecast.limits import backfill_limit
from webhook.scheduler.forecast.timeline import Timeline
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.gang.info import GangInfo, Rank
from webhook.scheduler.placement import Placement
from webhook.scheduler.queue.order import EquivalenceClass, QueuedGang
from webhook.scheduler.session import Session
from webhook.scheduler.shares.standing import Tier
from webhook.scheduler.status import Reason

_MOST_ENDINGS = 500
_MOST_PLANS = 32  # for kept room. Each is a search through the endings


class Forecast:
    """It is good until the next change of a node."""

    def __init__(self, session: Session, size: int) -> None:
        gangs = session.gangs
        self.version = gangs.cache.fleet.table.version
        self._gangs, self._began_at, self._guarding = gangs, session.now, session.guarding
        self._waiting = [gangs.queue.gangs[gang.key] for gang in gangs.queue.first(size)]
        if teams := gangs.teams:  # no end of other teams' work helps one that is over its limit
            self._waiting = [q for q in self._waiting if teams.tier(q.gang) is not Tier.OVER_LIMIT]
        self.starts = {queued.gang.key: math.inf for queued in self._waiting}
        self._room = gangs.ledger.snapshot()
        self._kept = {
            key: (gangs.ledger.usage(Reason.QUEUED, [key]), gangs.states[key].turn.needed_at)
            for key in gangs.ledger.holders(Reason.QUEUED)
        }
        self._plan_at: dict[GangKey, float] = {}  # when its room will have come within sight
        self._plans_left = _MOST_PLANS
        self._order = count()
        self._endings: list[tuple[float, int, Usage]] = []  # a heap

    def run(self) -> Iterator[None]:
        """Fills `starts`, and yields wherever it may be paused."""
        if not self._waiting:
            return
        endings, drain = self._endings, self._gangs.drain(self._began_at)
        yield
        timeline = Timeline(drain.usage, drain.ends, ~drain.is_endless)
        endings += [(at, next(self._order), u) for at, u in timeline.endings(_MOST_ENDINGS)]
        for at in self._room.fleet.windows.ends(self._began_at)[:_MOST_ENDINGS]:
            heapq.heappush(endings, (at, next(self._order), Usage.joined([])))
        yield
        while self._waiting and endings:
            moment = endings[0][0]
            while endings and endings[0][0] <= moment:
                self._room = self._room.freeing(heapq.heappop(endings)[2])
            yield from self._take_turns(max(moment, self._began_at))

    def _take_turns(self, moment: float) -> Iterator[None]:
        ahead: list[GangKey] = []
        rooms: dict[tuple[GangKey, ...], Snapshot] = {}
        largest: dict[tuple[Snapshot, EquivalenceClass], int] = {}
        for queued in list(self._waiting):
            gang, alike = queued.gang, queued.equivalence_class
            end = moment + backfill_limit(gang)
            kept = tuple(key for key in ahead if end > self._kept[key][1])
            if kept not in rooms:
                usage = Usage.joined([self._kept[key][0] for key in kept])
                rooms[kept] = self._room.taking(usage)
            room, is_tried = rooms[kept], False
            with self._guarding(gang.key):
                if (room, alike) not in largest:
                    largest[room, alike] = alike.largest(room)
                is_tried = queued.pods <= largest[room, alike]
                if is_tried and self._start(queued, room, moment):
                    rooms.clear()
            if is_tried:
                yield
            if self.starts[gang.key] < math.inf:
                continue
            if self._is_due_room(queued, ahead, moment):
                with self._guarding(gang.key):
                    self._keep_room(gang, ahead, moment)
                yield
            if gang.key in self._kept:
                ahead.append(gang.key)
        yield

    def _is_due_room(self, queued: QueuedGang, ahead: list[GangKey], moment: float) -> bool:
        gang = queued.gang
        if not self._plans_left or gang.key in self._kept or gang.spec.single:
            return False
        due_at = gang.queued_at + self._gangs.options.reserve_after_seconds
        if moment < self._plan_at.get(gang.key, due_at) or not gang.waits_for_room:
            return False
        could = self._room.fleet.ceiling(queued.request.pod_sets[0].shape).could
        rivals = sum(bool(could[self._kept[key][0].slots].any()) for key in ahead)
        return rivals < config.MOST_GANGS_WITH_KEPT_ROOM

    def _keep_room(self, gang: GangInfo, ahead: list[GangKey], moment: float) -> None:
        """The room that comes free first, if that is within sight."""
        self._plans_left -= 1
        if not (ranks := next_ranks(gang, moment)):
            return
        placement = Placement(gang, ranks, self._gangs.ledger, moment, beside=gang.placed)
        room = self._room.taking(Usage.joined([self._kept[key][0] for key in ahead]))
        endings = sorted(self._endings)

        def after(index: int) -> Snapshot:
            return room.freeing(Usage.joined([usage for *_, usage in endings[: index + 1]]))

        first = bisect_left(range(len(endings)), True, key=lambda i: placement.fits(after(i)))
        if first == len(endings):
            # The room of a gang that is ahead may do, once that gang has started.
            self._plan_at[gang.key] = min((self._kept[key][1] for key in ahead), default=math.inf)
            return
        ready_at = endings[first][0]
        self._plan_at[gang.key] = ready_at - config.FORECAST_WINDOW_SECONDS
        if moment >= self._plan_at[gang.key] and (found := placement.on(after(first))):
            self._kept[gang.key] = _usage(gang, ranks, found.hosts), ready_at

    def _start(self, queued: QueuedGang, room: Snapshot, moment: float) -> bool:
        gang, ledger = queued.gang, self._gangs.ledger
        ranks = next_ranks(gang, moment)
        found = ranks and Placement(gang, ranks, ledger, moment, beside=gang.placed).on(room)
        if not found:
            return False
        usage = _usage(gang, ranks, found.hosts)
        self._room = self._room.taking(usage)
        self._waiting.remove(queued)
        self.starts[gang.key] = moment
        if (end := moment + (gang.spec.time_limit or math.inf)) < math.inf:
            heapq.heappush(self._endings, (end, next(self._order), usage))
        return True


def _usage(gang: GangInfo, ranks: Sequence[Rank], hosts: Sequence[str]) -> Usage:
    slots = np.array([gang.cache.fleet.table.slots[host] for host in hosts])
    return Usage([gang.footprint(rank) for rank in ranks], np.arange(len(ranks)), slots)
