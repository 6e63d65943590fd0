"""The question put to admission, and its answer."""

import math

from msgspec import Struct

from webhook.admission.findings import Finding, Severity
from webhook.workloads.objects import Json


class Request(Struct, frozen=True):
    object: Json
    namespace: str
    operation: str = "CREATE"
    old_object: Json | None = None
    dry_run: bool = False
    user: Json = {}  # the review's userInfo
    scale_of: str = ""  # the resource, such as deployments.apps, if the object is its Scale
    field_manager: str = ""  # if the client named one, as kubectl does for each of its commands
    most_bytes: float = math.inf  # that the object can take as JSON, by the size of its review


class Decision(Struct, frozen=True):
    object: Json  # as it should be stored; the request's own object is never edited
    findings: tuple[Finding, ...] = ()
    audit: dict[str, str] = {}  # for the audit log, such as the domain

    @property
    def denials(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.ERROR]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.WARNING]
