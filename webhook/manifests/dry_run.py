"""Admission's own decision, on objects that come from files or are already stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from webhook.admission.audit import outdated_term, scattered, would_be_placed
from webhook.admission.context import Context
from webhook.admission.decide import decide, review
from webhook.admission.findings import Finding, warning
from webhook.admission.limits import read_within_limits
from webhook.admission.plan.workload import plan_workload
from webhook.admission.request import Decision, Request
from webhook.admission.runtimes import runtimes_among
from webhook.admission.stored import StoredSubject
from webhook.admission.subject import Subject
from webhook.admission.validate.fleet import check_fleet
from webhook.backends.kueue_queues import KueueQueues
from webhook.capacity.devices.claims import Claims
from webhook.documents import Document
from webhook.manifests.comparison import differences, outcome_of
from webhook.manifests.defaults import as_received, as_written
from webhook.manifests.inputs import Manifest
from webhook.manifests.malformed import malformed_notes
from webhook.manifests.report import Located, Note, Report, Result
from webhook.manifests.templates import PLACEHOLDER, allowing_placeholders
from webhook.manifests.unread import unread_findings
from webhook.workloads.native_groups import groups_among
from webhook.workloads.objects import Json, Path, dig, name_of
from webhook.workloads.quotas import read_resource_quota


def namespaces_among(objects: Iterable[Json]) -> dict[str, Json]:
    """Namespace objects by name, with the label that the API server gives each."""
    found = {}
    for obj in objects:
        if (obj["apiVersion"], obj["kind"]) == ("v1", "Namespace") and (name := name_of(obj)):
            given = dig(obj, "metadata", "labels")
            labels = (given if isinstance(given, dict) else {}) | {
                "kubernetes.io/metadata.name": name
            }
            found[name] = obj | {"metadata": obj["metadata"] | {"labels": labels}}
    return found


def take_in(context: Context, objects: Sequence[Json], namespace: str) -> None:
    """Those of the objects that a decision reads: Namespaces, runtimes, groups, claims, queues."""
    context.namespaces = namespaces_among(objects)
    context.runtimes = runtimes_among(objects, namespace)
    context.native_groups = groups_among(objects, namespace)
    context.given_claims = Claims()
    for obj in objects:
        context.given_claims.add(obj, namespace_of(obj, namespace))
        if (obj["apiVersion"], obj["kind"]) == ("v1", "ResourceQuota"):
            quotas = context.quotas.setdefault(namespace_of(obj, namespace), {})
            quotas[name_of(obj)] = read_resource_quota(obj)
    context.kueue = KueueQueues.among(objects, namespace)


def namespace_of(obj: Json, default: str) -> str:
    namespace = str(dig(obj, "metadata", "namespace") or "")
    return default if not namespace or PLACEHOLDER.search(namespace) else namespace


@dataclass(frozen=True, slots=True)
class DryRun:
    """Checks objects one at a time, and gathers the outcomes in `report`."""

    context: Context
    default_namespace: str
    report: Report
    against: Context | None = None  # with it, only what these other policies would do otherwise

    def note(self, manifest: Manifest) -> None:
        self.report.files += 1
        self.report.unreadable.extend(manifest.errors)
        if manifest.skipped:
            self.report.skipped.append(manifest.skipped)

    def admit(self, document: Document) -> Json:
        """The object as admission would leave it: itself, if nothing changes."""
        written: Json = document.value
        request = self._request(written)
        try:
            if notes := malformed_notes(document, self.context.policies.kinds):
                self.report.unreadable += notes
                return written
            if self.against:
                self._compare(request, self.against, document.source, document.line_of)
                return written
            decision = decide(request, self.context)
            found = [*decision.findings, *self._placement_turned_off(request, decision)]
            found += unread_findings(request, self.context)
        except Exception as error:  # one odd object must not hide the findings in the rest
            self._failed(request, document.source, document.line, error)
            return written
        allowed = allowing_placeholders(found, written)
        findings = [Located(finding, document.line_of(finding.path)) for finding in allowed]
        changed = decision.object != request.object
        self._record(request, document.source, sorted(findings, key=_line), changed=changed)
        return as_written(decision.object, written) if changed else written

    def audit(self, obj: Json) -> None:
        """Check an object that the cluster has already stored."""
        request = self._request(obj)
        source = f"namespaces/{request.namespace}"
        try:
            if self.against:
                self._compare(request, self.against, source, lambda _: None, is_stored=True)
                return
            found = [*review(request, self.context).findings, *self._would_change(request)]
        except Exception as error:
            self._failed(request, source, None, error)
        else:
            self._record(request, source, [Located(f, None) for f in found])

    def check_nodes(self, source: str) -> None:
        findings = tuple(Located(finding, None) for finding in check_fleet(self.context))
        self.report.fleet = Result(source, "Nodes", findings=findings)

    def _compare(
        self,
        request: Request,
        against: Context,
        source: str,
        line_of: Callable[[Path], int | None],
        *,
        is_stored: bool = False,
    ) -> None:
        before, now = (
            outcome_of(request, each, is_stored=is_stored) for each in (against, self.context)
        )
        found = allowing_placeholders(list(differences(before, now)), request.object)
        if findings := [Located(each, line_of(each.path)) for each in found]:
            self._record(request, source, findings, changed=True)
        else:
            self.report.unchanged += 1

    def _would_change(self, request: Request) -> list[Finding]:
        """For a stored workload, were it created again under policies that enforce."""
        if (kind := self.context.policies.kinds.of(request.object)) is None:
            return []
        stored, refusal = read_within_limits(kind, request.object)
        if refusal:
            return []
        subject = StoredSubject(stored, request.namespace, self.context)
        is_a_gang = any(role.in_gang for role in stored.roles)
        placed = () if is_a_gang else would_be_placed(subject, plan_workload(subject))
        return [*placed, *scattered(subject), *outdated_term(subject, stored)]

    def _placement_turned_off(self, request: Request, decision: Decision) -> Iterator[Finding]:
        is_audited = "would-be-gang" in decision.audit
        if not (is_audited and (workload := self.context.policies.kinds.read(request.object))):
            return
        first, *others = Subject(request, self.context, workload).placements
        if placing := next((each for each in others if each.spec.mode != "audit"), None):
            message = f"It is not placed: {first.name}, in audit mode, outranks {placing.name}."
            yield warning("audit-turns-placement-off", message)

    def _request(self, obj: Json) -> Request:
        namespace = namespace_of(obj, self.default_namespace)
        return Request(as_received(obj, namespace), namespace)

    def _record(
        self, request: Request, source: str, findings: list[Located], *, changed: bool = False
    ) -> None:
        obj = request.object
        result = Result(
            source=source,
            api_version=obj["apiVersion"],
            kind=obj["kind"],
            name=name_of(obj),
            namespace=request.namespace,
            findings=tuple(findings),
            changed=changed,
        )
        self.report.results.append(result)

    def _failed(self, request: Request, source: str, line: int | None, error: Exception) -> None:
        subject = f"{request.object['kind']}/{name_of(request.object)}"
        reason = f"{subject} could not be checked: {type(error).__name__}: {error}"
        self.report.unreadable.append(Note(source, line, reason))


def _line(located: Located) -> int:
    return located.line or 0
