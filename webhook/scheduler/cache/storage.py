"""What the scheduler keeps of claims, volumes, storage classes and CSI's objects."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple

from webhook import keys
from webhook.workloads.objects import Json, annotations, dig, labels, mapping, sequence
from webhook.workloads.quantity import amount
from webhook.workloads.selectors import Requirement, Selector, label_selector, matches, node_term

Choice = tuple[Selector, ...]  # a node must match one of these; empty for no limit

_BOUND = "pv.kubernetes.io/bind-completed"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_SITE_KEYS = {
    keys.ZONE: keys.ZONE,
    keys.REGION: keys.REGION,
    "failure-domain.beta.kubernetes.io/zone": keys.ZONE,
    "failure-domain.beta.kubernetes.io/region": keys.REGION,
}  # each with its present name
# Drivers that serve what was once built in: by a volume's field, and by a class's provisioner.
_MIGRATED = {
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs"): "ebs.csi.aws.com",
    ("azureDisk", "kubernetes.io/azure-disk"): "disk.csi.azure.com",
    ("cinder", "kubernetes.io/cinder"): "cinder.csi.openstack.org",
    ("gcePersistentDisk", "kubernetes.io/gce-pd"): "pd.csi.storage.gke.io",
}
_IN_NO_SITE = tuple(Requirement(key, "DoesNotExist") for key in _SITE_KEYS)


class ClaimSpec(NamedTuple):
    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector = ()


class VolumeClaim(NamedTuple):
    name: str
    spec: ClaimSpec
    volume: str = ""  # that it is bound to
    is_binding: bool = False  # its volume is chosen, or is being made
    is_unusable: bool = False
    pod: str = ""  # the uid of the pod that it was made for


class Attachment(NamedTuple):
    """A volume, as a node's limit counts it."""

    driver: str  # empty if no CSI driver serves it
    handle: str


class Volume(NamedTuple):
    spec: ClaimSpec
    labels: Mapping[str, str]
    reach: Choice
    is_available: bool
    attachment: Attachment
    kept_for: tuple[str, str] | None = None  # the claim that it names, which has yet to get it

    def suits(self, wanted: ClaimSpec) -> bool:
        own = self.spec
        return (
            own.storage_class == wanted.storage_class
            and own.size >= wanted.size
            and own.access_modes >= wanted.access_modes
            and (own.volume_mode, own.attributes_class)
            == (wanted.volume_mode, wanted.attributes_class)
            and matches(wanted.selector, self.labels)
        )


class LateClass(NamedTuple):
    """A storage class whose claims wait for their first pod."""

    provisioner: str  # empty if its volumes are made by hand
    reach: Choice

    @property
    def driver(self) -> str:
        drivers = (new for (_, old), new in _MIGRATED.items() if old == self.provisioner)
        return next(drivers, self.provisioner)


class Capacity(NamedTuple):
    storage_class: str
    nodes: Selector
    largest: int  # volume that can be made there


def read_claim(claim: Json) -> VolumeClaim:
    metadata, notes = claim["metadata"], annotations(claim)
    volume = dig(claim, "spec", "volumeName") or ""
    is_bound = bool(volume) and _BOUND in notes
    owners = sequence(metadata, "ownerReferences")
    return VolumeClaim(
        name=metadata["name"],
        spec=_spec(claim, dig(claim, "spec", "resources", "requests", "storage")),
        volume=volume if is_bound else "",
        is_binding=not is_bound and (bool(volume) or _SELECTED_NODE in notes),
        is_unusable="deletionTimestamp" in metadata or dig(claim, "status", "phase") == "Lost",
        pod=next((o["uid"] for o in owners if o["kind"] == "Pod" and o.get("controller")), ""),
    )


def read_volume(volume: Json) -> Volume:
    terms = sequence(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
    own, claim = labels(volume), mapping(volume, "spec", "claimRef")
    reach = tuple(map(node_term, terms))
    if sites := _sites(own):
        reach = tuple(term + site for term in reach or [()] for site in sites)
    is_going = "deletionTimestamp" in volume["metadata"]
    is_free = not is_going and dig(volume, "status", "phase") == "Available"
    return Volume(
        spec=_spec(volume, dig(volume, "spec", "capacity", "storage")),
        labels=own,
        reach=reach,
        is_available=is_free and not claim,
        attachment=_attachment(volume),
        kept_for=(claim.get("namespace", ""), claim.get("name", "")) if is_free and claim else None,
    )


def read_late_class(storage_class: Json) -> LateClass | None:
    if dig(storage_class, "volumeBindingMode") != "WaitForFirstConsumer":
        return None
    provisioner = storage_class["provisioner"]
    reach = tuple(
        tuple(
            Requirement(expression["key"], "In", tuple(expression["values"]))
            for expression in sequence(term, "matchLabelExpressions")
        )
        for term in sequence(storage_class, "allowedTopologies")
    )
    return LateClass("" if provisioner == _NO_PROVISIONER else provisioner, reach)


def read_reporting_driver(driver: Json) -> bool | None:
    """None unless it reports where it has capacity."""
    return dig(driver, "spec", "storageCapacity") or None


def read_attach_limits(csi_node: Json) -> dict[str, int] | None:
    """By driver. None if no driver has one."""
    drivers = sequence(csi_node, "spec", "drivers")
    counts = ((each["name"], dig(each, "allocatable", "count")) for each in drivers)
    return {driver: count for driver, count in counts if count is not None} or None


def read_capacity(capacity: Json) -> Capacity | None:
    largest = capacity.get("maximumVolumeSize") or capacity.get("capacity")
    if largest is None or capacity.get("nodeTopology") is None:
        return None
    nodes = label_selector(capacity["nodeTopology"])
    return Capacity(capacity["storageClassName"], nodes, amount("storage", largest))


def only_label(choice: Choice) -> Requirement | None:
    """The requirement, if all that the choice does is to list values of one label."""
    match choice:
        case ((Requirement(operator="In") as label,),):
            return label
    return None


def union(choices: Iterable[Choice]) -> Choice:
    """Of at least one. The volumes of a thousand nodes make one term."""
    values: dict[str, set[str]] = {}
    terms: set[Selector] = set()
    for choice in choices:
        if not choice:
            return ()
        if label := only_label(choice):
            values.setdefault(label.key, set()).update(label.values)
        else:
            terms.update(choice)
    terms.update((Requirement(key, "In", tuple(sorted(each))),) for key, each in values.items())
    return tuple(sorted(terms))


def _attachment(volume: Json) -> Attachment:
    spec = mapping(volume, "spec")
    if csi := spec.get("csi"):
        return Attachment(csi["driver"], csi["volumeHandle"])
    drivers = (driver for (field, _), driver in _MIGRATED.items() if spec.get(field))
    return Attachment(next(drivers, ""), volume["metadata"]["name"])


def _sites(own: Mapping[str, str]) -> Choice:
    """Volumes from before CSI name their zones in a label. It binds no node that is in no zone."""
    each_label: list[list[Selector]] = []
    for key, new in _SITE_KEYS.items():
        if key in own:
            has = Requirement(key, "In", tuple(own[key].split("__")))
            renamed = (Requirement(key, "DoesNotExist"), has._replace(key=new))
            each_label.append([(has,)] if key == new else [(has,), renamed])
    return (*(sum(ways, ()) for ways in product(*each_label)), _IN_NO_SITE) if each_label else ()


def _spec(obj: Json, size: str | None) -> ClaimSpec:
    spec = mapping(obj, "spec")
    return ClaimSpec(
        storage_class=annotations(obj).get(_OLD_CLASS) or spec.get("storageClassName") or "",
        size=amount("storage", size or "0"),
        access_modes=frozenset(sequence(spec, "accessModes")),
        volume_mode=spec.get("volumeMode") or "Filesystem",
        attributes_class=spec.get("volumeAttributesClassName") or "",
        selector=label_selector(spec.get("selector")),
    )
