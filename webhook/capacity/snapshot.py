"""A fleet from what `kubectl get nodes,pods -A -o json` prints."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from webhook.capacity import probation
from webhook.capacity.devices import claims
from webhook.capacity.devices.slices import read_slice
from webhook.capacity.fleet import Fleet, FleetPolicies
from webhook.capacity.records import NodeRecord, pod_record
from webhook.documents import Document, parse, read_bytes, source_name
from webhook.errors import InputError
from webhook.workloads.objects import Json, api_group, dig, name_of

LIMIT_BYTES = 2**31
_KIND = re.compile("[A-Z][A-Za-z0-9]*")
_REMEDY = "make it with `kubectl get nodes,pods -A -o json`"

PodObserver = Callable[[Json], None]  # for those who want more of a pod than the index keeps


def load_snapshot(
    path: str | Path, policies: FleetPolicies, *, on_pod: PodObserver | None = None
) -> Fleet:
    data, source = read_bytes(path, LIMIT_BYTES), source_name(path)
    if not data or data.isspace():  # as a kubectl that failed leaves it
        raise InputError(f"is empty; {_REMEDY}", source=source)
    return fleet_from(parse(data, source), policies, source=source, on_pod=on_pod)


def fleet_from(
    documents: Iterable[Document],
    policies: FleetPolicies,
    *,
    source: str,
    on_pod: PodObserver | None = None,
) -> Fleet:
    fleet = Fleet.under(policies)
    empty = True
    for document in documents:
        empty = False
        if reason := _why_not_a_kind(dig(document.value, "kind")):
            raise InputError(f"{reason}; {_REMEDY}", source=source, line=document.line)
        try:
            add_object(fleet, document.value, on_pod)
        except ValueError as error:
            what = f"{dig(document.value, 'kind')} {name_of(document.value)!r}"
            raise InputError(f"{what}: {error}", source=source, line=document.line) from None
    # An empty List is a cluster that has scaled to zero.
    if not empty and not fleet.table.present.any():
        raise InputError(f"has no Node; {_REMEDY}", source=source)
    return fleet


def add_object(fleet: Fleet, obj: Json, on_pod: PodObserver | None = None) -> None:
    """Takes in a Node, a Pod, stored failures or an object about devices. Raises ValueError."""
    if dig(obj, "kind") == "Node":
        fleet.table.put(read_node(obj))
    elif dig(obj, "kind") == "Pod":
        pod = pod_record(_without_nulls(obj))
        pod.metadata.uid = pod.metadata.uid or f"{pod.metadata.namespace}/{pod.metadata.name}"
        fleet.pods.put(pod)
        fleet.pod_names[pod.metadata.uid] = pod.metadata.name
        if on_pod:
            on_pod(obj)
    elif (dig(obj, "kind"), name_of(obj)) == ("ConfigMap", probation.CONFIG_MAP):
        fleet.probation.restore(obj)
    elif api_group(obj) == claims.GROUP:
        _add_about_devices(fleet, obj)


def read_node(obj: Json) -> NodeRecord:
    """Raises ValueError."""
    node = msgspec.convert(_without_nulls(obj), NodeRecord)
    if not node.metadata.name:
        raise ValueError("has no name")
    return node


def _add_about_devices(fleet: Fleet, obj: Json) -> None:
    key = str(dig(obj, "metadata", "namespace") or "default"), name_of(obj)
    before = fleet.claims.claims.get(key)
    fleet.claims.add(obj, key[0])
    if obj["kind"] == "ResourceSlice":
        fleet.devices.known = True
        fleet.devices.put_slice(name_of(obj), read_slice(obj))
    elif obj["kind"] == "ResourceClaim":
        fleet.devices.change_claim(key, before, fleet.claims.claims[key])
    elif obj["kind"] == "DeviceClass":
        fleet.serve_extended_resources()


def _why_not_a_kind(kind: object) -> str | None:
    """Other kinds are passed over, so a misspelt one would drop a node in silence."""
    if not isinstance(kind, str):
        return "an object has no kind"
    misspelt = kind.title() in ("Node", "Pod") and kind != kind.title()
    return f"{kind[:63]!r} is not a kind" if misspelt or not _KIND.fullmatch(kind) else None


def _without_nulls(obj: Json) -> Json:
    return {field: value for field, value in obj.items() if value is not None}
