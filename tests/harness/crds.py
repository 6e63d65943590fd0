"""Custom resource definitions: the published one if it is at hand, or else one with no schema."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.client import Object
from tests.harness.control_plane import ControlPlane
from tests.reference import SHARED


def install_crds(
    cluster: ControlPlane,
    kinds: Iterable[Object],
    *,
    schemas: bool = True,
    scope: str = "Namespaced",
) -> None:
    """For each of these objects' `apiVersion` and `kind`. It is quicker with no `schemas`."""
    distinct = {(each["apiVersion"], each["kind"]) for each in kinds if "." in each["apiVersion"]}
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                cluster.install_crd,
                (_definition(*each, schemas, scope) for each in sorted(distinct)),
            )
        )


def _definition(api_version: str, kind: str, schemas: bool, scope: str) -> Path | Object:
    group, version = api_version.split("/")
    plural = re.sub("ys$", "ies", f"{kind.lower()}s").replace("sss", "sses")
    if schemas and (published := SHARED / "crds" / f"{group}_{plural}.yaml").exists():
        return published
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"subresources": {"status": {}}}],
        },
    }
