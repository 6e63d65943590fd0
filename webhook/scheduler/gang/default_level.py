"""A level that only the packaged default chose is not worth waiting for ever."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec

from webhook.backends.choice import BACKENDS
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain
from webhook.capacity.records import RESIDENT
from webhook.fit.search import find, pools_for
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import config
from webhook.scheduler.forecast.occupancy import GangPods, Occupancy
from webhook.scheduler.gang.gathering import least
from webhook.scheduler.gang.info import GangInfo, hosts_of, in_rank_order
from webhook.scheduler.gang.levels import required_level

_BATCH_SCHEDULERS = {backend.scheduler for backend in BACKENDS.values() if backend.scheduler}


class EventualRoom:
    """The room that there will be once all has ended that ever ends."""

    def __init__(self, fleet: Fleet, gang_pods: GangPods) -> None:
        self._fleet, self._gang_pods = fleet, gang_pods
        self._cached: tuple[int, float, Snapshot] | None = None

    @property
    def is_limited(self) -> bool:
        """By a pod that may never end, or by a node that is out of service or unwell."""
        fleet, table = self._fleet, self._fleet.table
        lacks_nodes = (table.present & ~table.usable).any() or len(fleet.health.slots)
        return bool(fleet.pods.lifetimes["restarts"].any() or lacks_nodes)

    def snapshot(self, now: float) -> Snapshot:
        """Every node counts as in service. It may be a moment old, as it reads every pod."""
        table, pods = self._fleet.table, self._fleet.pods
        version, at, room = self._cached or (-1, -math.inf, None)
        if room is None or version != table.version or now > at + config.MOMENT_SECONDS:
            rows = pods.below(RESIDENT)
            ending = rows[~Occupancy(pods, self._gang_pods, rows, now).is_endless]
            room = Snapshot(self._fleet).frozen().without(ending).all_in_service()
            self._cached = table.version, now, room
        return room


def widened(
    gang: GangInfo, eventual: EventualRoom, now: float, kept: Sequence[str] = ()
) -> GangInfo:
    """With leave to take the narrowest level that has room, if its own is not worth its wait.
    `kept` are the hosts that are reserved for it."""
    is_open = gang.spec.level_is_default and gang.waiting and gang.waits_for_room
    if not is_open or gang.fits_nowhere:
        return gang
    anywhere = partial(msgspec.structs.replace, gang.spec, widen_to=required_level(gang))
    if gang.state.turn.preempting and not (gang.placed and gang.was_just_rejected(now)):
        # It stays with the room that is being cleared, at whatever level that was chosen.
        fleet, hosts = gang.cache.fleet, [*hosts_of(gang.placed), *kept]
        if len({fleet.label(host, gang.spec.level) for host in hosts}) < 2:
            return gang
        types = {pool.instance_type for pool, _ in filter(None, map(fleet.layout().locate, hosts))}
        return replace(gang, spec=anywhere(widen_after=0), mixes_types=len(types) > 1)
    if gang.placed:
        if any(pod not in gang.unreachable for pod in gang.leaving):
            return gang  # room is coming free beside the others
        spec, why = anywhere(widen_after=config.JOIN_SECONDS), ""
    elif why := _why_not_worth_it(gang, eventual, now):
        spec = anywhere(widen_after=0)
    else:
        return gang
    gang = replace(gang, spec=spec, why_widened=why)
    # With `provisioning`, nodes are asked for.
    return gang if spec.provisioning or now < gang.widens_at else _last_resort(gang, eventual, now)


def _last_resort(gang: GangInfo, eventual: EventualRoom, now: float) -> GangInfo:
    """For a gang that will never have room on one instance type, at any level."""
    helper, has_other_types = _who_could_make_room(gang), len(gang.cache.fleet.layout().pools) > 1
    if not ((helper or has_other_types) and _never_has_room(gang, eventual, now)):
        return gang
    mixed = replace(gang, mixes_types=True)
    if has_other_types and not _never_has_room(mixed, eventual, now):
        return mixed
    return replace(gang, left_to=helper)


def _who_could_make_room(gang: GangInfo) -> str:
    """Neither does so for a gated pod. A batch scheduler may reclaim room for its queue."""
    if gang.cache.has_autoscaler:
        return "an autoscaler"
    is_theirs = any(each.scheduler_name in _BATCH_SCHEDULERS for each in gang.constraints)
    return "its own scheduler" if is_theirs else ""


def _why_not_worth_it(gang: GangInfo, eventual: EventualRoom, now: float) -> str:
    owner = gang.owner
    if gang.workload.uid in gang.cache.kueue_preemptors:
        return "Kueue has preempted work for it, which it chose without regard to domains"
    deadline = owner.deadline_seconds if owner else 0
    if deadline and gang.has_passed(gang.queued_at + deadline / 2, now):
        return "half of its deadline has gone"
    if _never_has_room(gang, eventual, now):
        return "no domain of its level will ever come free"
    return ""


def _never_has_room(gang: GangInfo, eventual: EventualRoom, now: float) -> bool:
    fleet, since = gang.cache.fleet, gang.waiting_since
    is_limited = eventual.is_limited or fleet.windows or gang.placed
    if not (is_limited and gang.has_passed(since + config.ENDLESS_WAIT_SECONDS, now)):
        return False
    room = eventual.snapshot(now)
    own = (uid for key in (gang.key, *gang.revisions) for uid in gang.cache.gangs.get(key, ()))
    rows = fleet.pods.rows_of(own)
    room = room.without(rows[fleet.pods.lifetimes["restarts"][rows]])
    if gang.has_passed(since + config.OUT_OF_SERVICE_SECONDS, now):
        room = room.only(fleet.in_service(now))
    request = gang.request(in_rank_order(gang.placed, least(gang)), now)
    homes = filter(None, map(pools_for(fleet, request)[0].locate, hosts_of(gang.placed)))
    if pools := {pool for pool, _ in homes}:  # its other pods stay on their instance type
        return not any(find(room, request, Domain(pool, 0, 0)) for pool in pools)
    return find(room, request) is None
