import asyncio
import json
import sys
from contextlib import suppress

import pytest
from kubernetes_asyncio.config import incluster_config

from tests.cluster.objects import config_map, grant, plain
from tests.cluster.tasks import running
from tests.harness import ControlPlane, eventually, free_port
from webhook.cluster import credentials
from webhook.cluster.api import ApiError, connect
from webhook.cluster.events import post_event
from webhook.errors import InputError
from webhook.tls.issuing import issue_authority

MAPS = "/api/v1/namespaces/default/configmaps"


async def failure(call):
    with pytest.raises(ApiError) as caught:
        await call
    return caught.value


async def test_every_verb_takes_and_returns_plain_dicts(api):
    made = await api.create(MAPS, config_map("a", x="1"))
    await api.replace(f"{MAPS}/a", {**made, "data": {"x": "2"}})
    await api.patch(f"{MAPS}/a", {"data": {"merge": "é"}})
    await api.patch(f"{MAPS}/a", {"data": {"strategic": ""}}, kind="strategic")
    await api.patch(f"{MAPS}/a", [{"op": "add", "path": "/data/json", "value": ""}], kind="json")
    stored = await api.get(f"{MAPS}/a")
    assert stored["data"] == {"x": "2", "merge": "é", "strategic": "", "json": ""}
    assert stored["metadata"]["managedFields"][0]["manager"] == "closeranks"

    conflict = await failure(api.replace(f"{MAPS}/a", made))
    assert (conflict.status, conflict.reason) == (409, "Conflict")
    await api.delete(f"{MAPS}/a")
    missing = await failure(api.get(f"{MAPS}/a"))
    assert (missing.status, missing.message) == (404, 'configmaps "a" not found')


async def test_items_follows_every_page(api):
    names = [f"m{number:03}" for number in range(100)]
    await asyncio.gather(*(api.create(MAPS, config_map(name)) for name in names))
    assert [item["metadata"]["name"] async for item in api.items(MAPS, limit=7)] == names


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"status": 429, "retry_after": 3}, (429, "TooManyRequests", 3)),
        ({"status": 502}, (502, "BadGateway", None)),
        ({"status": 500, "body": b'{"message":"\xff"}'}, (500, "InternalServerError", None)),
        ({"status": 302}, (302, "Found", None)),
        ({"status": 200, "body": b"<html>"}, (0, "BadResponse", None)),
        ({"status": 200, "body": b"[]"}, (0, "BadResponse", None)),
    ],
)
async def test_every_bad_answer_is_an_api_error(proxy, proxied, fault, expected):
    proxy.answer(**fault)
    error = await failure(proxied.get(MAPS))
    assert (error.status, error.reason, error.retry_after) == expected


async def test_silence_and_a_closed_port_are_status_zero(cluster, proxy, proxied):
    proxy.black_hole()
    error = await failure(proxied.lane(timeout_seconds=0.1).get(MAPS))
    assert (error.status, error.reason) == (0, "Timeout")
    nowhere = cluster.write_kubeconfig({"token": "x"}, f"https://127.0.0.1:{free_port()}")
    async with connect(nowhere) as api:
        error = await failure(api.get(MAPS))
    assert (error.status, error.reason) == (0, "NetworkError")


async def test_open_watches_starve_no_call_and_stuck_calls_starve_no_lane(cluster, proxy, proxied):
    # With no version, a watch first waits for its cache to reach etcd's revision. On etcd 3.4
    # that times out, unless the last write was of the same kind.
    cluster.create(plain("Node", "of-another-kind"))
    query = {"watch": True, "resourceVersion": "0"}

    async def watch():
        async with proxied.stream(MAPS, query, silence_seconds=60) as chunks:
            async for _ in chunks:
                pass

    stuck = proxy.black_hole("/secrets")
    async with running(*(watch() for _ in range(40))):
        await eventually(lambda: proxy.open_watches == 40, "the watches")
        async with running(*(proxied.get("/api/v1/secrets") for _ in range(40))):
            await eventually(lambda: stuck.hits == 32, "calls to be in flight together")
            assert (await proxied.lane().get(MAPS))["items"] == []


async def test_a_replaced_token_file_is_read_again_after_a_401(cluster, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired")
    async with connect(cluster.write_kubeconfig({"tokenFile": str(token)})) as api:
        token.write_text(cluster.token + "\n")
        assert (await api.get(MAPS))["items"] == []


async def test_a_renewed_client_certificate_replaces_the_old(tmp_path, monkeypatch):
    old, new = issue_authority(3600), issue_authority(3600)
    (authorities := tmp_path / "ca.crt").write_bytes(old.cert_pem + new.cert_pem)
    (own := tmp_path / "own.pem").write_bytes(old.cert_pem + old.key_pem)
    user = {"client-certificate": str(own), "client-key": str(own)}
    monkeypatch.setattr(credentials, "REFRESH_SECONDS", 0.05)

    async def is_known_as(pair):
        review = await api.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        name = review["status"]["userInfo"]["username"]
        return f"CN={name}" == pair.certificate.subject.rfc4514_string()

    with ControlPlane(apiserver_flags=(f"--client-ca-file={authorities}",)) as cluster:
        async with connect(cluster.write_kubeconfig(user)) as api, asyncio.timeout(60):
            assert await is_known_as(old)
            own.write_bytes(new.cert_pem + new.key_pem)
            is_renewed = False
            while not is_renewed:
                is_renewed = await is_known_as(new)


async def test_a_server_that_isnt_trusted_is_refused_unless_the_kubeconfig_allows(
    cluster, tmp_path
):
    path, user = tmp_path / "config", {"token": cluster.token}
    path.write_text(kubeconfig({"server": cluster.url}, user))
    async with connect(path) as api:
        assert "certificate verify failed" in str(await failure(api.get(MAPS)))
    path.write_text(kubeconfig({"server": cluster.url, "insecure-skip-tls-verify": True}, user))
    async with connect(path) as api:
        assert (await api.get(MAPS))["items"] == []


async def test_a_burst_of_401s_runs_the_credential_plugin_once(cluster, tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer, runs = tmp_path / "answer", tmp_path / "runs"
    script = f"open({str(runs)!r}, 'a').write('.'); print(open({str(answer)!r}).read())"
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", script]}

    def hand_out(token):
        status = {"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"}
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        answer.write_text(json.dumps(credential))

    hand_out("revoked")
    async with connect(cluster.write_kubeconfig({"exec": plugin})) as api:
        hand_out(cluster.token)
        await asyncio.gather(*(api.get(MAPS) for _ in range(10)))
    assert runs.read_text() == ".."


async def test_a_pod_follows_its_projected_token(cluster, tmp_path, monkeypatch):
    grant(cluster, "default", "old", [])
    token = tmp_path / "token"
    token.write_text(cluster.token_for("old"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(cluster.ca_file))
    monkeypatch.setattr(credentials, "REFRESH_SECONDS", 0.05)
    async with connect(None) as api, asyncio.timeout(60):
        assert (await failure(api.get(MAPS))).status == 403
        token.write_text(cluster.token)
        listing = None
        while listing is None:
            with suppress(ApiError):
                listing = await api.get(MAPS)
        assert listing["items"] == []


@pytest.mark.parametrize(
    ("host", "direct"),
    [
        ("10.96.0.1", True),
        ("api.corp.example:6443", True),
        ("localhost:6443", True),
        ("[::1]:6443", True),
        ("192.0.2.1", False),
        ("api.example", False),
    ],
)
def test_proxy_variables_are_read_as_kubectl_reads_them(monkeypatch, host, direct):
    monkeypatch.setenv("https_proxy", "http://proxy.example")
    monkeypatch.setenv("no_proxy", ".corp.example, 10.96.0.0/12")
    assert credentials.proxy_for(f"https://{host}") == (None if direct else "http://proxy.example")


async def test_outside_a_pod_the_kubeconfig_variable_is_used(cluster, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{cluster.kubeconfig}")
    async with connect(None) as api:
        assert (await api.get(MAPS))["items"] == []
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="no cluster to connect to"):
        await connect(None).__aenter__()


def kubeconfig(cluster=None, user=None, current="c"):
    return json.dumps(
        {
            "clusters": [{"name": "c", "cluster": cluster or {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "c", "user": user or {"token": "s3cret"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "current-context": current,
        }
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such kubeconfig file"),
        ("", "not a kubeconfig"),
        ("- a list", "not a kubeconfig"),
        ("token: s3cret: [", "line 1"),
        (kubeconfig(current="other"), "other"),
        (kubeconfig({"insecure-skip-tls-verify": True}), "needs a server"),
        (
            kubeconfig({"server": "https://127.0.0.1:1", "certificate-authority": "no.crt"}),
            "no.crt",
        ),
        (kubeconfig(user={"exec": {"apiVersion": "v1", "command": "/no/plugin"}}), "/no/plugin"),
    ],
)
async def test_an_unusable_kubeconfig_is_named_with_the_cause(tmp_path, text, cause):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(InputError, match=cause) as caught:
        await connect(path).__aenter__()
    assert caught.value.source == str(path)
    assert "s3cret" not in str(caught.value)


async def test_an_event_shows_in_kubectl_describe(cluster, api):
    name = "n" * 253
    uid = cluster.create(config_map(name))["metadata"]["uid"]
    about = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default"}
    message = "needs 16 nodes " + "é" * 2000
    regarding = {**about, "name": name, "uid": uid}
    assert await post_event(api, regarding, reason="Waiting", message=message, warning=True)
    described = cluster.kubectl("describe", "configmap", name).stdout
    kind, reason, _age, source, shown = described.splitlines()[-1].split(None, 4)
    assert (kind, reason, source) == ("Warning", "Waiting", "closeranks")
    assert shown == "needs 16 nodes " + "é" * 503 + "..."


async def test_a_refused_event_is_logged_and_not_raised(api, caplog):
    regarding = {"kind": "Job", "namespace": "gone", "name": "a"}
    assert not await post_event(api, regarding, reason="Placed", message="", warning=False)
    assert 'namespaces "gone" not found' in caplog.text
