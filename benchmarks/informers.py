"""A replica's index and placer in this process, fed with bytes as `serve` feeds them."""

from collections.abc import Iterable

from webhook.admission.context import Context
from webhook.admission.picks import RecentPicks
from webhook.capacity.fleet import Fleet
from webhook.controllers.index import NodeStore, PodStore
from webhook.placement.placer import Placer
from webhook.policy.loading import load_policies


class Informers:
    def __init__(self, nodes: Iterable[bytes], pods: Iterable[bytes] = ()) -> None:
        policies = load_policies(None)
        self.fleet = Fleet(policies.levels)
        self.context = Context(policies, self.fleet, picks=RecentPicks())
        self.placer = Placer(self.fleet)
        self.nodes = NodeStore(self.fleet, lambda: None)
        self.pods = PodStore(self.context, self.placer, lambda: None)
        for node in nodes:
            self.nodes.upsert(node)
        for pod in pods:
            self.pods.upsert(pod)
