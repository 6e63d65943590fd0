"""An autoscaler that moves one pod of a gang ends the whole run, so it is asked not to."""

from webhook import keys
from webhook.workloads.draft import Draft
from webhook.workloads.objects import annotation_path


def protect_from_autoscalers(pod: Draft) -> None:
    """What its owner has said stands."""
    for key, value in keys.DO_NOT_DISRUPT.items():
        if pod.get(path := annotation_path(key)) is None:
            pod.put(path, value)
