"""What a gang asks of an autoscaler: room for pods like its own, on no particular switch."""

import hashlib
from collections.abc import Iterable
from itertools import product

import numpy as np

from webhook import keys
from webhook.capacity.arrays import Ids
from webhook.fit.gang_spec import Provisioning
from webhook.fit.request import NodeRequest, PodSet
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.gang.info import GangInfo
from webhook.workloads.selectors import NODE_NAME, Requirement, Selector
from webhook.workloads.shape import PodShape


def request_name(gang: GangInfo) -> str:
    """Every leader gives the same, so none asks a second time."""
    identity = "/".join((*gang.key, gang.workload.uid if gang.owner else ""))
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def placeholders_of(cache: Cache, names: Iterable[str]) -> Ids:
    """The index's rows of the bound placeholders of these requests."""
    labels = {(keys.NODE_REQUEST, name) for name in names}
    if not labels:
        return np.zeros(0, np.intp)
    return cache.fleet.pods.matching(
        cache.own_namespace.__eq__, lambda pod: not labels.isdisjoint(pod.labels)
    )


def node_request(
    gang: GangInfo, settings: Provisioning, pod_sets: Iterable[PodSet]
) -> NodeRequest | None:
    """None if its pods name their nodes or their domain, where no new node can be requested."""
    by_shape: dict[PodShape, int] = {}
    for shape, pods in pod_sets:
        if (anywhere := _off_the_network(shape, gang.cache.fleet.levels.network_keys)) is None:
            return None
        by_shape[anywhere] = by_shape.get(anywhere, 0) + pods
    whose = f"{gang.key.namespace}/{gang.workload.kind}/{gang.workload.name}"
    return NodeRequest(
        request_name(gang), whose, settings, tuple(map(PodSet._make, by_shape.items()))
    )


def _off_the_network(shape: PodShape, network_keys: frozenset[str]) -> PodShape | None:
    def is_known_only_later(requirement: Requirement) -> bool:
        return requirement.key in network_keys or requirement.key in (keys.HOSTNAME, NODE_NAME)

    terms: list[Selector] = []
    for alternative in product(*shape.choices):
        term = [*shape.selector, *(each for selector in alternative for each in selector)]
        if not any(is_known_only_later(each) and each.operator == "In" for each in term):
            terms.append(
                tuple(dict.fromkeys(each for each in term if not is_known_only_later(each)))
            )
    return shape._replace(selector=(), choices=(tuple(dict.fromkeys(terms)),)) if terms else None
