"""What a pod must have, and must not have, for an autoscaler to treat it rightly."""

from webhook import keys
from webhook.capacity.fleet import Fleet
from webhook.workloads.affinity import NODE_TERMS
from webhook.workloads.draft import Draft
from webhook.workloads.objects import annotation_path, sequence
from webhook.workloads.workload import Role

_OF_KARPENTER = "karpenter.sh/nodepool"
_SINCE_KARPENTER_1_5 = "karpenter.sh/do-not-sync-taints"  # on all its nodes but custom AMIs


def protect_from_autoscalers(pod: Draft) -> None:
    """An autoscaler that moves one pod of a gang ends the whole run. What its owner said stands."""
    for key, value in keys.DO_NOT_DISRUPT.items():
        if pod.get(path := annotation_path(key)) is None:
            pod.put(path, value)


def may_prefer_hosts(fleet: Fleet) -> bool:
    """Karpenter before 1.5 launches nothing for a pod that names a host, even as a preference."""
    return fleet.has_label(_SINCE_KARPENTER_1_5) or not fleet.has_label(_OF_KARPENTER)


def would_lose_its_first_choice(fleet: Fleet, pod: Role) -> bool:
    """Karpenter takes a preference for a requirement, and no new node meets one of ours. It then
    gives up all of a pod's required node terms but the last, and only after that the preference.

    It may be there with no node to show for it, if the pod has none to run on.
    """
    has_choices = len(sequence(pod.template, *NODE_TERMS)) > 1
    return has_choices and (fleet.has_label(_OF_KARPENTER) or not fleet.room(pod.shape).could.any())
