"""Workloads that the cluster has already stored, put to the policies as they are now."""

import msgspec

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.request import Request
from webhook.admission.subject import Subject
from webhook.admission.update.undo import without_edits
from webhook.policy.match import Match
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.objects import Json, dig, labels, sequence
from webhook.workloads.workload import Kind, Workload

_KNOWN_ONLY_AT_ADMISSION = frozenset({"request", "oldObject", "fleet"})
MOST_OWNERS = 4  # above one pod. Anyone can write owner references that go round in a circle.


class StoredSubject(Subject):
    """With no request to go by, a `when` that needs one holds as it did at admission."""

    def __init__(self, stored: Workload, namespace: str, context: Context) -> None:
        self._admitted_by = stored.annotations.get(keys.POLICY)
        written = without_edits(stored)
        super().__init__(Request(written.object, namespace), context, written)

    def matches(self, match: Match, owner: str) -> bool:
        if match.when and match.when.variables & _KNOWN_ONLY_AT_ADMISSION:
            return owner == self._admitted_by and match.selects(self)
        return super().matches(match, owner)


def top_owner(pod: Json, namespace: str, context: Context) -> Workload | None:
    """The workload whose annotations and policy count for a pod, if the watches have shown it."""
    found, obj = None, pod
    for _ in range(MOST_OWNERS):
        kind, name = controller_of(obj, context) or (None, "")
        # These two pass their annotations on to what they make.
        if kind is None or kind in (CRON_JOB, TRAIN_JOB):
            break
        if not (encoded := context.workloads.get(kind.resource, {}).get((namespace, name))):
            break
        obj = msgspec.json.decode(encoded)
        found = kind.read(kind, obj)
    return found


def controller_of(obj: Json, context: Context) -> tuple[Kind, str] | None:
    """Its kind and name, if the kind is known. A Deployment stands for its ReplicaSet."""
    kind = context.policies.kinds.owner(obj)
    if kind is None:
        return None
    references = sequence(obj, "metadata", "ownerReferences")
    name = next(str(dig(each, "name")) for each in references if dig(each, "controller"))
    revision = labels(obj).get(DEPLOYMENT.revision_label)
    if (kind.group, kind.kind) == ("apps", "ReplicaSet") and revision:
        return DEPLOYMENT, name.removesuffix(f"-{revision}")
    return kind, name
