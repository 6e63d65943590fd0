"""A replica's index and cache in this process, fed with bytes as `serve` feeds them."""

from collections.abc import Iterable
from functools import partial

from webhook.admission.attribution import attribute
from webhook.admission.context import Context
from webhook.admission.picks import RecentPicks
from webhook.capacity.fleet import Fleet
from webhook.controllers.index import NodeStore, PodStore
from webhook.policy.loading import load_policies
from webhook.scheduler.cache.cache import Cache


class Informers:
    def __init__(self, nodes: Iterable[bytes], pods: Iterable[bytes] = ()) -> None:
        policies = load_policies(None)
        self.fleet = Fleet(policies.levels)
        self.context = Context(policies, self.fleet, picks=RecentPicks())
        self.cache = Cache(self.fleet)
        self.cache.shares = lambda: self.context.policies.shares
        self.cache.attribute = partial(attribute, context=self.context)
        self.nodes = NodeStore(self.cache, lambda: None)
        self.pods = PodStore(self.context, self.cache, lambda: None)
        for node in nodes:
            self.nodes.upsert(node)
        for pod in pods:
            self.pods.upsert(pod)
