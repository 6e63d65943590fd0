import base64
import io
import json
import logging
from time import monotonic

import pytest

from tests.server.reviews import (
    JOB,
    JSON,
    everywhere,
    review,
    review_of_size,
    sample,
    suspend,
    unchanged,
)
from webhook import keys
from webhook.admission.findings import Finding, Severity
from webhook.admission.request import Decision
from webhook.server.admit import Handlers
from webhook.server.limits import MIB, Limits
from webhook.server.metrics import Metrics
from webhook.server.routes import Routes

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {}}


@pytest.fixture
def metrics():
    return Metrics()


@pytest.fixture
def connect(aiohttp_raw_server, aiohttp_client, metrics):
    async def connect(handler, *, not_ready=lambda: None, queued_seconds=0):
        handlers = handler if isinstance(handler, Handlers) else everywhere(handler)
        routes = Routes(handlers, metrics, not_ready=not_ready, limits=Limits())

        async def handle(request):
            arrived_at = monotonic() - queued_seconds
            return await routes.handle(request, arrived_at=arrived_at, may_review=True)

        return await aiohttp_client(await aiohttp_raw_server(handle))

    return connect


async def answer(client, path="/mutate", **fields):
    response = await client.post(path, json=review(**fields))
    assert (response.status, response.content_type) == (200, "application/json")
    body = await response.json()
    assert (body["apiVersion"], body["kind"]) == ("admission.k8s.io/v1", "AdmissionReview")
    assert body["response"].pop("uid") == "u-1"
    return body["response"]


def finding(*findings):
    return lambda request: Decision(suspend(request).object, findings)


def decisions(metrics, outcome, route="mutate"):
    return sample(metrics, "admission_decisions_total", route=route, outcome=outcome)


@pytest.mark.parametrize(
    ("operation", "dry_run", "allowed"),
    # An eviction tries its writes as dry runs, so a denied update would make a workload immune.
    [("CREATE", True, False), ("CREATE", False, True), ("UPDATE", True, True)],
)
async def test_only_a_probe_is_denied_for_its_label(connect, metrics, operation, dry_run, allowed):
    labelled = JOB | {"metadata": {"labels": {keys.WEBHOOK_PROBE: "true"}}}
    client = await connect(unchanged)
    response = await answer(client, object=labelled, operation=operation, dryRun=dry_run)
    assert response["allowed"] == allowed
    assert not decisions(metrics, "denied")


async def test_each_route_has_its_own_handler(connect):
    def named(name):
        return lambda request: Decision(request.object, audit={"by": name})

    routes = ("mutate", "mutate-pod", "validate")
    client = await connect(Handlers(*map(named, routes)))
    for route in routes:
        expected = {"allowed": True, "auditAnnotations": {"by": route}}
        assert await answer(client, f"/{route}") == expected


async def test_an_edit_becomes_a_patch_but_never_on_validate(connect, metrics):
    client = await connect(suspend)
    response = await answer(client)
    assert response["patchType"] == "JSONPatch"
    assert json.loads(base64.b64decode(response["patch"])) == [
        {"op": "add", "path": "/spec/suspend", "value": True}
    ]
    assert await answer(client, "/validate") == {"allowed": True}
    assert decisions(metrics, "patched") == decisions(metrics, "unchanged", "validate") == 1
    assert sample(metrics, "admission_duration_seconds_count", route="mutate") == 1


async def test_a_denial_gives_every_reason_and_no_patch(connect, metrics):
    client = await connect(
        finding(
            Finding("spread", Severity.ERROR, "It spreads.", "Remove it."),
            Finding("team", Severity.ERROR, "No team."),
            Finding("wide", Severity.WARNING, "Widened."),
            Finding("note", Severity.INFO, "Not shown."),
        )
    )
    message = "It spreads. Remove it. [spread]\nNo team. [team]"
    assert await answer(client) == {
        "allowed": False,
        "status": {"code": 403, "reason": "Forbidden", "message": message},
        "warnings": ["Widened. [wide]"],
    }
    assert decisions(metrics, "denied") == sample(metrics, "denials_total", rule="team") == 1


async def test_a_warning_is_one_line_without_control_characters(connect):
    client = await connect(finding(Finding("r", Severity.WARNING, "é\r\nb \x1b[2J\x9b\ud800")))
    assert (await answer(client))["warnings"] == [r"é b \x1b[2J\x9b\ud800 [r]"]


@pytest.mark.parametrize("path", ["/mutate", "/mutate-pod", "/validate"])
@pytest.mark.parametrize(
    "fields",
    [
        {"operation": "DELETE", "object": None, "oldObject": JOB},
        {"operation": "CONNECT"},
        {"operation": "UPDATE", "subResource": "status"},
    ],
)
async def test_deletes_connects_and_subresources_pass_untouched(connect, path, fields):
    client = await connect(finding(Finding("r", Severity.ERROR, "No.")))
    assert await answer(client, path, **fields) == {"allowed": True}


@pytest.mark.parametrize("metadata", [{}, {"deletionTimestamp": "2026-01-01T00:00:00Z"}])
async def test_a_pod_update_is_validated_but_never_patched(connect, metadata):
    deny = finding(Finding("r", Severity.ERROR, "No."))
    client = await connect(Handlers(suspend, suspend, deny))
    update = {"operation": "UPDATE", "object": POD | {"metadata": metadata}, "oldObject": POD}
    assert await answer(client, "/mutate", **update) == {"allowed": True}
    assert await answer(client, "/mutate-pod", **update) == {"allowed": True}
    assert (await answer(client, "/validate", **update))["allowed"] is False


@pytest.mark.parametrize(
    "handler",
    [
        lambda request: {}[request.object["spec"]["password"]],
        lambda request: Decision(request.object | {"status": object()}),
    ],
    ids=["raises", "returns what is not JSON"],
)
async def test_a_fault_admits_the_object_and_keeps_it_out_of_the_log(
    connect, metrics, caplog, handler
):
    response = await answer(await connect(handler), object=JOB | {"spec": {"password": "hunter2"}})
    assert response.keys() == {"allowed", "warnings"}
    assert response["allowed"]
    assert "admitted it unchanged" in response["warnings"][0]
    assert decisions(metrics, "fault") == 1
    [record] = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert record.object == "train"
    assert record.stack
    assert "hunter2" not in str(vars(record)) + str(response)


async def test_only_admissions_that_did_something_are_logged(connect, caplog, capsys):
    caplog.set_level(logging.INFO, "webhook.admission")
    client = await connect(suspend)
    await answer(client, "/validate")
    await answer(client, "/mutate")
    [line] = map(json.loads, capsys.readouterr().err.splitlines())
    expected = {"route": "mutate", "outcome": "patched", "namespace": "team-a", "object": "train"}
    assert line.items() >= expected.items()


def with_raw(field, raw):
    return json.dumps(review(**{field: "RAW"})).encode().replace(b'"RAW"', raw)


BAD_BODIES = {
    "empty": b"",
    "truncated": json.dumps(review()).encode()[:-9],
    "malformed": b"kind: AdmissionReview",
    "Expected `object`, got `array`": b"[]",
    "`request`": b'{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}',
    "$.apiVersion": json.dumps(review() | {"apiVersion": "admission.k8s.io/v1beta1"}).encode(),
    "$.request.uid": with_raw("uid", b'""'),
    "$.request.operation": with_raw("operation", b'"PATCH"'),
    "a CREATE needs": with_raw("object", b"null"),
    "$.request.object": with_raw("object", b"[]"),
    "invalid UTF-8": with_raw("options", b'"\xff"'),
    "nested too deeply": with_raw("object", b'{"a":' * 500_000 + b"1" + b"}" * 500_000),
    "too deeply": with_raw("options", b'{"a":' + b"[" * 500_000 + b"]" * 500_000 + b"}"),
}


@pytest.mark.parametrize("cause", BAD_BODIES)
async def test_a_malformed_review_gets_a_400_that_names_the_cause(connect, metrics, cause):
    client = await connect(unchanged)
    response = await client.post("/mutate", data=BAD_BODIES[cause], headers=JSON)
    assert response.status == 400
    assert cause in await response.text()
    assert sample(metrics, "bad_requests_total", code="400") == 1
    assert await answer(client) == {"allowed": True}


@pytest.mark.parametrize(
    ("method", "path", "headers", "status", "cause"),
    [
        ("POST", "/mutate", {"Content-Type": "text/yaml"}, 415, "application/json"),
        ("POST", "/mutate", JSON | {"Content-Encoding": "x-zip"}, 415, "Content-Encoding"),
        ("POST", "/mutate", {"Content-Type": "application/json; charset=utf-8"}, 200, "allowed"),
        ("POST", "/mutate", JSON | {"Expect": "100-continue"}, 200, "allowed"),
        ("GET", "/mutate", JSON, 405, "takes POST"),
        ("POST", "/metrics", JSON, 405, "takes GET"),
        ("POST", "/mutating", JSON, 404, "/mutate-pod"),
    ],
)
async def test_the_method_path_and_headers_are_checked(
    connect, method, path, headers, status, cause
):
    client = await connect(unchanged)
    response = await client.request(method, path, data=json.dumps(review()), headers=headers)
    assert response.status == status
    assert cause in await response.text()


@pytest.mark.parametrize("chunked", [None, True])
@pytest.mark.parametrize(("size", "status"), [(7 * MIB, 200), (7 * MIB + 1, 413)])
async def test_seven_mib_is_the_largest_body(connect, size, status, chunked):
    async def chunks():
        yield review_of_size(size)

    client = await connect(unchanged)
    body = chunks() if chunked else io.BytesIO(review_of_size(size))
    assert (await client.post("/mutate", data=body, headers=JSON)).status == status


async def test_a_review_that_would_miss_its_timeout_is_shed(connect, metrics):
    client = await connect(unchanged, queued_seconds=2)
    assert (await client.post("/mutate?timeout=3s", json=review())).status == 503
    assert (await client.post("/mutate?timeout=30s", json=review())).status == 200
    assert decisions(metrics, "shed") == 1


async def test_readiness_gives_its_reason_and_holds_up_nothing_else(connect):
    reasons = [None, "the first sync is not done"]
    client = await connect(unchanged, not_ready=lambda: reasons[-1])
    response = await client.get("/readyz")
    assert (response.status, await response.text()) == (503, "the first sync is not done\n")
    assert (await client.get("/healthz")).status == 200
    assert await answer(client) == {"allowed": True}
    reasons.pop()
    assert (await client.get("/readyz")).status == 200


async def test_metrics_name_no_tenant(connect):
    client = await connect(suspend)
    await answer(client)
    text = await (await client.get("/metrics")).text()
    assert 'closeranks_admission_decisions_total{outcome="patched",route="mutate"} 1.0' in text
    assert "team-a" not in text
    assert "train" not in text
