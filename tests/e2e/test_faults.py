"""The chart's install under faults. No workload is lost, and no pod is left gated."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests import builders
from tests.builders import job, leaves
from tests.harness import hurried, wait_for
from tests.harness.chart import NAMESPACE
from tests.harness.gangs import (
    await_event,
    await_running,
    domains,
    events,
    full_with_one_waiting,
    is_gated,
    pods_of,
)
from tests.harness.webhooks import slow_webhooks
from tests.server.reviews import review

DOMAIN, HOST = "closeranks.dev/domain", "closeranks.dev/host"
RELEASES = "^PATCH .*/pods/"


def was_released(pods):
    return all(HOST in pod["metadata"]["annotations"] for pod in pods)


def test_a_restart_of_the_api_server_and_a_compaction_of_etcd_lose_no_gang(
    cluster, namespace, install
):
    closeranks = install(leaves({"a": 2}), replicas=1, proxied=True)
    [(replica, proxy)] = closeranks.proxies.items()
    running, waiting = full_with_one_waiting(cluster, namespace)

    # The room comes free while it isn't looking, and the record of that is then lost.
    proxy.answer(502, "/pods")
    proxy.drop_streams("/pods")
    cluster.kubelet.finish(running)
    cluster.compact_etcd()
    cluster.stop_apiserver()
    wait_for(lambda: "can't follow /api/v1/nodes" in replica.output, "the outage to be logged")
    assert replica.page("/readyz")[0] == 200
    assert '"allowed":true' in replica.page("/mutate", review(object=job(pods=2)))[1]
    cluster.restart_apiserver()
    cluster.restart_components()
    proxy.heal()

    placed = await_running(cluster, waiting)
    assert was_released(placed)
    assert "410 Expired" in replica.output
    cluster.kubelet.finish(placed)
    assert was_released(await_running(cluster, cluster.create(job(pods=2, namespace=namespace))))


def test_a_black_holed_watch_is_noticed_and_nothing_is_pinned_from_stale_data(
    cluster, namespace, install
):
    closeranks = install(leaves({"a": 2}), command=hurried.COMMAND, replicas=1, proxied=True)
    [(replica, proxy)] = closeranks.proxies.items()
    running, waiting = full_with_one_waiting(cluster, namespace)

    proxy.black_hole(r"/nodes\?")
    for node in leaves({"b": 2}):
        cluster.create(node)
    wait_for(lambda: replica.metric("index_stale"), "the index to be called stale")

    blind = cluster.create(job("blind", 2, namespace=namespace))
    assert any("stale" in warning for warning in cluster.warnings)
    assert DOMAIN not in blind["metadata"]["annotations"]
    assert domains(cluster, await_running(cluster, blind)) == {"b"}
    cluster.kubelet.finish(running)
    assert all(map(is_gated, pods_of(cluster, waiting)))

    proxy.heal()

    placed = await_running(cluster, waiting)
    assert (was_released(placed), domains(cluster, placed)) == (True, {"a"})
    assert replica.metric("index_stale") == 0


def test_a_403_is_reported_to_the_owner_and_a_429_is_waited_out(cluster, namespace, install):
    command = hurried.command(FIRST_BACK_OFF_SECONDS=3)
    closeranks = install(leaves({"a": 2, "b": 4}), command=command, replicas=1, proxied=True)
    [proxy] = closeranks.proxies.values()

    proxy.answer(403, RELEASES)
    refused = cluster.create(job("refused", 2, namespace=namespace))
    assert "injected fault" in await_event(cluster, refused, "Stuck", "refuses to release")
    proxy.heal()
    assert domains(cluster, await_running(cluster, refused)) == {"a"}

    faults = [
        proxy.answer(429, calls, times=times, retry_after=1)
        for calls, times in ((RELEASES, 6), ("^POST .*/events", 1), (r"/pods\?", 2), ("/leases", 2))
    ]
    proxy.drop_streams("/pods")
    throttled = cluster.create(job("throttled", 4, namespace=namespace))

    placed = await_running(cluster, throttled)
    assert (was_released(placed), domains(cluster, placed)) == (True, {"b"})
    await_event(cluster, throttled, "Placed")
    wait_for(lambda: all(fault.hits == fault.times for fault in faults), "every fault to be met")


def test_a_gang_starts_behind_webhooks_that_take_their_time_and_is_called_placed_only_then(
    cluster, namespace, install
):
    install(leaves({"a": 2}), replicas=1)
    with slow_webhooks(cluster, "pods", seconds=7, in_a_row=2):  # longer than the usual Lease
        gang = cluster.create(job(pods=2, namespace=namespace))
        wait_for(lambda: events(cluster, gang, "Placed"), "the Event Placed", 120)
        assert not any(map(is_gated, pods_of(cluster, gang)))
    assert was_released(await_running(cluster, gang))


def test_a_kind_that_cannot_be_watched_stops_no_gang(cluster, namespace, install):
    closeranks = install(leaves({"a": 2}), command=hurried.COMMAND, replicas=1, proxied=True)
    [(replica, proxy)] = closeranks.proxies.items()
    broken = proxy.answer(500, "/statefulsets")
    proxy.drop_streams("/statefulsets")
    wait_for(lambda: broken.hits > 25, "it to go stale")  # at under two tries a second

    assert was_released(await_running(cluster, cluster.create(job(pods=2, namespace=namespace))))
    assert replica.metric("leader") == 1


def test_with_all_replicas_down_jobs_are_admitted_and_run(cluster, namespace, install):
    closeranks = install(leaves({"a": 2}), replicas=1)
    running, waiting = full_with_one_waiting(cluster, namespace)
    cluster.create(builders.node("spare", gpus=16))

    closeranks.terminate(leader := closeranks.leader())
    leader.wait()

    plain = cluster.create(job("plain", 2, namespace=namespace))
    assert "closeranks.dev" not in json.dumps([plain["metadata"].get("annotations"), plain["spec"]])
    await_running(cluster, plain)
    assert events(cluster, plain) == []

    cluster.kubelet.finish(running)
    closeranks.join(closeranks.add_replica())
    assert was_released(await_running(cluster, waiting))


@contextmanager
def under_load(cluster, namespace):
    """Submits Jobs as dry runs meanwhile. Fails unless the webhook has rewritten every one."""
    done = threading.Event()

    def submit():
        while not done.wait(0.02):
            stored = cluster.create(job(pods=2, namespace=namespace), dryRun="All")
            assert stored["metadata"]["annotations"][DOMAIN] == "a"

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(submit) for _ in range(2)]
        try:
            yield
        finally:
            done.set()
    for client in clients:
        client.result()


def test_no_call_fails_while_the_leaf_and_the_ca_are_replaced_and_a_replica_too(
    cluster, namespace, install
):
    webhooks = {"strict": True, "timeoutSeconds": 30}
    closeranks = install(leaves({"a": 2}), command=hurried.COMMAND, webhooks=webhooks)

    def replace(data):
        old = {replica.certificate() for replica in closeranks.replicas}
        kept = cluster.patch("Secret", {"data": data}, "closeranks-tls", NAMESPACE)
        wait_for(
            lambda: old.isdisjoint(replica.certificate() for replica in closeranks.replicas),
            "every replica to serve a new certificate",
        )
        return kept.get("data", {})

    with under_load(cluster, namespace):
        first = replace({"tls.crt": None, "tls.key": None})
        assert closeranks.bundles() == {first["ca.crt"]}
        replace(None)
        assert first["ca.crt"] not in closeranks.bundles()

        # As in an upgrade. The API server must now shake hands under the new CA.
        old = list(closeranks.replicas)
        closeranks.join(closeranks.add_replica())
        for replica in old:
            closeranks.terminate(replica)
        assert [replica.wait() for replica in old] == [0, 0]
        answered = closeranks.replicas[-1].metric
        wait_for(lambda: answered("admission_decisions_total") > 20, "calls to the new replica")
