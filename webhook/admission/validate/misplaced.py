"""Settings that are written where nothing reads them."""

from collections.abc import Iterator

from webhook import keys
from webhook.admission.annotations import SETTINGS, parse_time_limit
from webhook.admission.findings import Finding, warning
from webhook.admission.subject import Subject
from webhook.workloads.objects import Json, Path

_SETTINGS = frozenset(SETTINGS)


def misplaced_settings(subject: Subject) -> Iterator[Finding]:
    workload = subject.workload
    places: list[tuple[Path, Json]] = [(("metadata", "labels"), workload.labels)]
    for role in workload.roles:
        if role.path and role.annotations:
            places.append(((*role.path, "metadata", "annotations"), role.annotations))
    for place, given in places:
        for key, value in given.items():
            if key == keys.TIME_LIMIT and place[-1] == "annotations":  # a pod may have its own
                try:
                    parse_time_limit(str(value))
                except ValueError as cause:
                    yield warning("invalid-annotation", f"{key}: {cause}.", (*place, key))
            elif key in _SETTINGS and key not in subject.annotations.settings:
                where = "as a label" if place[-1] == "labels" else "in a pod template"
                remedy = "Make it an annotation of the workload itself."
                yield warning(
                    "unknown-annotation", f"{key} does nothing {where}.", (*place, key), remedy
                )
