"""A workload is decided once, at its top owner."""

from webhook.admission.request import Request
from webhook.workloads.kinds import Kinds
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.kinds.pods import POD
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.objects import Json, dig, labels, sequence
from webhook.workloads.workload import Kind, Workload

# Each pod of a built-in controller has one of these. The chart has a copy.
CONTROLLER_LABELS = (
    "pod-template-hash",
    "controller-revision-hash",
    "batch.kubernetes.io/controller-uid",
)
_SERVICE_ACCOUNT = "system:serviceaccount:"


def checked_owner(request: Request, kinds: Kinds) -> Kind | None:
    """Anyone can write an owner reference, so it counts only from that owner's controller."""
    owner = kinds.owner(request.object)
    return owner if owner and _is_from_the_controller(request, owner) else None


def was_placed_above(workload: Workload, kinds: Kinds) -> bool:
    owner = kinds.owner(workload.object)
    if owner is TRAIN_JOB:
        return any(role.in_gang for role in workload.roles)
    return owner is not None and owner is not CRON_JOB


def has_a_false_label(pod: Json) -> bool:
    """A controller's, though it has no owner. Such a Pod is not sent to /mutate."""
    is_bare = not sequence(pod, "metadata", "ownerReferences")
    return is_bare and not labels(pod).keys().isdisjoint(CONTROLLER_LABELS)


def _is_from_the_controller(request: Request, owner: Kind) -> bool:
    name = str(request.user.get("username", ""))
    if not name:
        return bool(dig(request.object, "metadata", "uid"))  # an audit of what is stored
    if name == "system:kube-controller-manager" or name.startswith(_accounts_of("kube-system")):
        return True
    if owner.group in ("", "apps", "batch") and owner is not POD:
        # Small control planes run their controllers as an administrator.
        return "system:masters" in sequence(request.user, "groups")
    # An operator's account can have any name, but is not one of the tenant's own.
    return name.startswith(_SERVICE_ACCOUNT) and not name.startswith(
        _accounts_of(request.namespace)
    )


def _accounts_of(namespace: str) -> str:
    return f"{_SERVICE_ACCOUNT}{namespace}:"
