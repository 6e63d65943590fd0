"""The AdmissionReview envelope: bytes to a request, and a decision to bytes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec

from webhook.admission.findings import Finding
from webhook.admission.request import Decision, Request
from webhook.workloads.objects import Json, dig

_encode = msgspec.json.Encoder().encode


class Refusal(Exception):
    """A call that gets an HTTP error, and so falls to the webhook's failurePolicy."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason


class Review(msgspec.Struct, rename="camel", gc=False):
    """The fields of a review's `request` that we read."""

    uid: Annotated[str, msgspec.Meta(min_length=1)]
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    namespace: str | None = None
    resource: dict[str, str] = {}
    sub_resource: str | None = None
    object: dict[str, Any] | None = None
    old_object: dict[str, Any] | None = None
    user_info: dict[str, Any] | None = None
    dry_run: bool | None = None
    options: dict[str, Any] | None = None

    def request(self, body_bytes: float = math.inf) -> Request | None:
        """What to decide, or None for a call that writes no whole object."""
        if self.sub_resource not in (None, "", "scale") or self.operation in ("DELETE", "CONNECT"):
            return None
        if self.object is None:
            raise _malformed(f"a {self.operation} needs `$.request.object`")
        return Request(
            self.object,
            self.namespace or str(dig(self.object, "metadata", "namespace") or ""),
            self.operation,
            self.old_object,
            bool(self.dry_run),
            self.user_info or {},
            "{resource}.{group}".format_map(defaultdict(str, self.resource))
            if self.sub_resource
            else "",
            str(dig(self.options, "fieldManager") or ""),
            body_bytes,
        )


class _Envelope(msgspec.Struct, rename="camel", gc=False):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Review


_decode = msgspec.json.Decoder(_Envelope).decode


def parse_review(body: bytes | bytearray) -> Review:
    if not body:
        raise _malformed("the body is empty")
    try:
        if not body.isascii():
            body.decode()  # the decoder doesn't check the fields that it skips
        return _decode(body).request
    except UnicodeDecodeError as error:
        raise _malformed(f"invalid UTF-8 (byte {error.start})") from None
    except RecursionError:
        raise _malformed("the JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise _malformed(str(error)) from None


def encode_response(
    uid: str, decision: Decision | None = None, patch: Sequence[Json] = ()
) -> bytes:
    """Every answer to a review is built here. With no decision, it admits the object as it is."""
    response: Json = {"uid": uid, "allowed": True}
    if decision is not None:
        if denials := decision.denials:
            response["allowed"] = False
            message = "\n".join(_lines(denials))
            response["status"] = {"code": 403, "reason": "Forbidden", "message": message}
            if seconds := min(each.retry_seconds for each in denials):
                # The API server passes this on as Retry-After, which client-go obeys ten times.
                later = {"retryAfterSeconds": seconds}
                response["status"] |= {"code": 429, "reason": "TooManyRequests", "details": later}
        elif patch:
            response["patchType"] = "JSONPatch"
            response["patch"] = _encode(patch)  # msgspec writes bytes as base64
        if warnings := decision.warnings:
            response["warnings"] = _lines(warnings)
        if decision.audit:
            response["auditAnnotations"] = decision.audit
    return _encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )


def _lines(findings: list[Finding]) -> list[str]:
    return list(dict.fromkeys(_one_line(f"{f.text} [{f.rule}]") for f in findings))


def _one_line(text: str) -> str:
    """The API server drops a warning with a control character, and a terminal would obey it."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def _malformed(cause: str) -> Refusal:
    if len(cause) > 200:  # it may quote a value of any length; its end names the field
        cause = f"{cause[:100]}...{cause[-100:]}"
    return Refusal(400, f"not an admission.k8s.io/v1 AdmissionReview: {_one_line(cause)}")
