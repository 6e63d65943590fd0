"""Settings that are written where nothing reads them."""

from collections.abc import Iterator

from webhook.admission.annotations import SETTINGS
from webhook.admission.findings import Finding, warning
from webhook.admission.subject import Subject
from webhook.workloads.objects import Json, mapping

_SETTINGS = frozenset(SETTINGS)


def misplaced_settings(subject: Subject, stored: Json) -> Iterator[Finding]:
    workload = subject.workload
    places = [(*role.path, "metadata", "annotations") for role in workload.roles if role.path]
    for place in (("metadata", "labels"), *places):
        for key in mapping(workload.object, *place):
            if key in _SETTINGS and key not in subject.annotations.settings:
                where = "as a label" if place[-1] == "labels" else "in a pod template"
                remedy = "Make it an annotation of the workload itself."
                yield warning(
                    "unknown-annotation", f"{key} does nothing {where}.", (*place, key), remedy
                )
