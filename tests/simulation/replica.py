"""One replica's cache, behind a watch that is late but in order."""

from functools import cache

import msgspec

from tests.builders import Json
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import NodeRecord, PodRecord
from webhook.fit.gang_spec import GangSpec
from webhook.policy.loading import load_policies
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import read_owner
from webhook.scheduler.cache.pods import read_pod

_policies = cache(load_policies)


class Replica:
    def __init__(self) -> None:
        self.cache = Cache(Fleet(_policies().levels))
        self.lag = 0.0  # beyond the usual
        self.watched_until = 0.0  # when the last event that is on its way arrives

    def see_node(self, name: str, manifest: Json | None) -> None:
        if manifest is None:
            self.cache.remove_node(name)
        else:
            self.cache.put_node(msgspec.convert(manifest, NodeRecord))

    def see_workload(self, uid: str, manifest: Json | None, spec: GangSpec | None) -> None:
        workload = _policies().kinds.read(manifest) if manifest else None
        owner = read_owner(workload, spec) if workload else None
        if owner != (old := self.cache.owners.by_uid.get(uid)):
            self.cache.change_owner(old, owner)

    def see_pod(self, manifest: Json, created_at: float) -> None:
        record = msgspec.convert(manifest, PodRecord)
        self.cache.fleet.pods.put(record)
        if pod := read_pod(manifest, record.traits, _policies().kinds, created_at):
            self.cache.put_pod(pod)

    def see_end(self, uid: str, succeeded: bool) -> None:
        self.cache.fleet.pods.remove(uid)
        self.cache.remove_pod(uid, succeeded=succeeded)
