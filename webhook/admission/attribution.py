"""Whose a pod is: the shares and the submitter of the workload that it comes from.

A share is written on no object. So work that is running counts as soon as a Share matches it.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import msgspec

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.stored import MOST_OWNERS, controller_of
from webhook.policy.shares import Attribution, Share
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotations
from webhook.workloads.workload import Workload


class _Head(TypedDict):
    apiVersion: str
    kind: str
    metadata: Json


class _Candidate(NamedTuple):
    workload: Workload
    namespace: str
    namespace_object: Json


_decode_head = msgspec.json.Decoder(_Head).decode


def attribute(pod: Json, namespace: str, context: Context) -> Attribution:
    """Only the pod's metadata is read."""
    family = [pod, *parents(pod, namespace, context)]
    stated = (annotations(each).get(keys.SUBMITTER) for each in family)
    unseen = controller_of(family[-1], context)
    return Attribution(
        shares_of(family[-1], namespace, context),
        next(filter(None, stated), ""),
        is_final=unseen is None or unseen[0].template == "checked",
    )


def shares_of(obj: Json, namespace: str, context: Context) -> tuple[Share, ...]:
    if not context.policies.shares:
        return ()
    workload = Workload(context.policies.kinds.of(obj) or POD, obj, [])
    candidate = _Candidate(workload, namespace, context.namespace_object(namespace))
    return tuple(s for s in shares_in(namespace, context) if s.spec.match.selects(candidate))


def shares_in(namespace: str, context: Context) -> list[Share]:
    """Those that some workload there could be in."""
    policies, stored = context.policies, context.namespaces.get(namespace)
    known = context.shares_by_namespace.get(namespace)
    if known is None or known[0] is not policies or known[1] is not stored:
        obj = context.namespace_object(namespace)
        shares = [share for share in policies.shares if share.spec.match.covers(namespace, obj)]
        known = context.shares_by_namespace[namespace] = policies, stored, shares
    return known[2]


def parents(obj: Json, namespace: str, context: Context) -> Iterator[Json]:
    """Its controller, that one's, and so on, as far as the watches have shown. With no specs."""
    for _ in range(MOST_OWNERS):
        kind, name = controller_of(obj, context) or (None, "")
        if not (
            encoded := kind and context.workloads.get(kind.resource, {}).get((namespace, name))
        ):
            return
        yield (obj := dict(_decode_head(encoded)))
