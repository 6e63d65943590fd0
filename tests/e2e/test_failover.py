"""Two replicas, and one of them leaving: killed, cut off, behind, or asked to stop."""

import json
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from datetime import datetime
from unittest.mock import ANY

from tests.builders import job, leaves, policy
from tests.harness import Refused, hurried, wait_for
from tests.harness.chart import NAMESPACE
from tests.harness.gangs import (
    await_event,
    await_gang,
    await_gated,
    await_running,
    create_all,
    domains,
    events,
    full_with_one_waiting,
    hosts,
    is_gated,
    is_live,
    pods_of,
)
from tests.manifests.samples import closeranks as run
from tests.server.reviews import review

HOST = "closeranks.dev/host"
RELEASES = "^PATCH .*/pods/"
TAKEOVER_SECONDS = 20


def lease(cluster):
    return cluster.get("Lease", "closeranks", NAMESPACE)["spec"]


def leader_and_other(closeranks):
    leader = closeranks.leader()
    return leader, next(replica for replica in closeranks.replicas if replica is not leader)


def promised(pods):
    return [pod["metadata"]["annotations"][HOST] for pod in pods]


def create_patiently(cluster, obj):
    def created():
        with suppress(Refused):
            return cluster.create(obj)

    return wait_for(created, "a replica to answer")


def test_of_100_jobs_created_at_once_none_is_partial_and_no_room_is_promised_twice(
    cluster, namespace, install
):
    fleet = leaves({f"leaf{n:02}": 2 + n % 4 for n in range(40)})
    # A call that timed out would let a pod past the gate, which is not what is tested here.
    closeranks = install(fleet, webhooks={"timeoutSeconds": 30})
    sizes = {f"job-{n:03}": 2 + (n % 4 == 0) for n in range(100)}
    assert sum(sizes.values()) > len(fleet)

    create_all(cluster, (job(name, size, namespace=namespace) for name, size in sizes.items()))

    def at_rest():
        """The gangs that run, once every other is gated whole."""
        gangs = defaultdict(list)
        for pod in filter(is_live, cluster.list("Pod", namespace)):
            gangs[pod["metadata"]["labels"]["job-name"]].append(pod)
        released = [pod for pods in gangs.values() for pod in pods if not is_gated(pod)]
        assert max(Counter(promised(released)).values(), default=1) == 1
        states = (
            {"gated" if is_gated(p) else p["status"]["phase"] for p in g} for g in gangs.values()
        )
        whole = {name: len(pods) for name, pods in gangs.items()} == sizes
        if not whole or any(state not in ({"gated"}, {"Running"}) for state in states):
            time.sleep(0.5)  # these lists are large
            return None
        return {name: pods for name, pods in gangs.items() if not is_gated(pods[0])}

    while sizes:
        for name, pods in wait_for(at_rest, "every gang to run or wait whole", 180).items():
            assert len({host.partition("-")[0] for host in hosts(pods)}) == 1
            cluster.kubelet.finish(pods)
            del sizes[name]

    assert all(r.metric("admission_decisions_total") for r in closeranks.replicas)
    assert closeranks.leader().metric("gang_wait_seconds_count") == 100


def test_a_leader_killed_halfway_through_a_release_loses_no_gang(cluster, namespace, install):
    # Strict, so that a call on a connection to the dead replica is made again, not skipped.
    closeranks = install(leaves({"a": 4, "b": 4}), proxied=True, webhooks={"strict": True})
    leader, other = leader_and_other(closeranks)
    closeranks.proxies[leader].black_hole("^PATCH .*/pods/half-[23]-")
    with cluster.scheduler_stopped():  # so that only their annotations tell where they belong
        half = cluster.create(job("half", 4, namespace=namespace))
        wait_for(
            lambda: list(map(is_gated, pods_of(cluster, half))) == [False, False, True, True],
            "half of the gang to be released",
        )

        leader.kill()
        killed_at = time.time()

        later = [
            create_patiently(cluster, job(n, 4, namespace=namespace)) for n in ("next", "last")
        ]
        for each in later:
            await_gated(cluster, each)
        wait_for(lambda: not any(map(is_gated, pods_of(cluster, half))), "the rest to be released")

    took_over_at = datetime.fromisoformat(lease(cluster)["acquireTime"]).timestamp()
    assert closeranks.leader() is other
    assert 0 < took_over_at - killed_at < TAKEOVER_SECONDS
    placed = await_running(cluster, half)
    assert hosts(placed) == promised(placed) == ["a-00", "a-01", "a-02", "a-03"]
    assert domains(cluster, await_running(cluster, later[0])) == {"b"}
    assert all(map(is_gated, pods_of(cluster, later[1])))
    cluster.kubelet.finish(placed)
    await_running(cluster, later[1])


def test_a_leader_that_cannot_renew_its_lease_stops_writing(cluster, namespace, install):
    closeranks = install(leaves({"a": 2, "b": 2}), proxied=True)
    leader, other = leader_and_other(closeranks)
    proxy = closeranks.proxies[leader]
    refusals = proxy.answer(503, RELEASES)  # so that it has writes left to make
    first = cluster.create(job("first", 2, namespace=namespace))
    wait_for(lambda: refusals.hits, "it to try")

    proxy.black_hole("/leases/")

    wait_for(lambda: other.metric("leader"), "the other replica to lead")
    seen, refusals.times = len(proxy.requests), 0
    assert leader.metric("leader") == 0
    await_running(cluster, first)
    await_running(cluster, cluster.create(job("second", 2, namespace=namespace)))
    proxy.heal()
    wait_for(lambda: "".join(proxy.requests[seen:]).count("/leases/") > 2, "it to see the Lease")
    assert [line for line in proxy.requests[seen:] if not line.startswith("GET")] == []


def test_a_successor_whose_watch_lags_does_not_give_the_same_room_again(
    cluster, namespace, install
):
    nodes = leaves({"a": 3})
    nodes[2]["spec"] = {"unschedulable": True}
    closeranks = install(nodes, proxied=True)
    leader, other = leader_and_other(closeranks)
    large = cluster.create(job("large", 3, namespace=namespace))
    await_event(cluster, large, "Waiting")

    closeranks.proxies[other].lag(4, r"/pods\?")
    small = await_running(cluster, cluster.create(job("small", 2, namespace=namespace)))
    closeranks.terminate(leader)
    cluster.patch(nodes[2], {"spec": {"unschedulable": False}})

    wait_for(lambda: other.metric("leader"), "the other replica to lead")
    closeranks.await_free(8)
    assert all(map(is_gated, pods_of(cluster, large)))
    cluster.kubelet.finish(small)
    await_running(cluster, large)


def test_a_leader_whose_watch_fails_makes_way_for_one_that_can_see(cluster, namespace, install):
    closeranks = install(leaves({"a": 2}), command=hurried.COMMAND, proxied=True)
    leader, other = leader_and_other(closeranks)
    running, waiting = full_with_one_waiting(cluster, namespace)

    closeranks.proxies[leader].answer(500, r"/pods\?")
    closeranks.proxies[leader].drop_streams(r"/pods\?")
    cluster.kubelet.finish(running)

    assert promised(await_running(cluster, waiting))
    assert (leader.metric("leader"), other.metric("leader")) == (0, 1)


def test_a_successor_keeps_a_replacements_room_and_repeats_no_event(cluster, namespace, install):
    closeranks = install(leaves({"a": 3}))
    leader, other = leader_and_other(closeranks)
    train = cluster.create(job(pods=3), namespace)
    before = await_running(cluster, train)
    rival = cluster.create(job("rival", 2, gpus=4), namespace)
    await_gang(cluster, rival, lastEvent=ANY)

    cluster.kubelet.finish(before[1:2], "Failed")  # the Job makes another after ten seconds
    await_gang(cluster, train, "room is kept for the rest")
    closeranks.terminate(leader)

    wait_for(lambda: other.metric("leader"), "the other replica to lead")
    assert len(pods_of(cluster, train)) == 2
    assert hosts(await_running(cluster, train)) == hosts(before)
    assert all(map(is_gated, pods_of(cluster, rival)))
    assert [event["reason"] for event in events(cluster, rival)] == ["Waiting"]


def test_replicas_agree_on_free_room_while_some_is_kept(cluster, namespace, serve):
    refusing = policy(match={"names": ["impatient"]}, domain={"whenFull": "deny"})
    closeranks = serve(leaves({"a": 4}), "--reserve-after=1s", replicas=2, policies=[refusing])
    await_running(cluster, cluster.create(job("first", 2), namespace))
    await_gang(cluster, cluster.create(job("large", 4), namespace), "is kept for it")
    late = cluster.create(job("late", 2), namespace)
    await_gang(cluster, late, "kept for a gang that is ahead of it")

    closeranks.await_free(16)
    impatient = review(object=job("impatient", 2, namespace=namespace), dryRun=True)
    answers = [json.loads(each.page("/mutate", impatient)[1]) for each in closeranks.replicas]
    assert [answer["response"]["allowed"] for answer in answers] == [True, True]
    where = ("--kubeconfig", cluster.kubeconfig, "-n", namespace)
    explained = " ".join(run("explain", "job/late", *where).stdout.split())
    assert "kept for a gang that is ahead of it" in explained
    assert "release --all" not in explained


def test_on_sigterm_it_hands_over_the_lease_and_answers_until_it_has_drained(
    cluster, namespace, install
):
    closeranks = install(leaves({"a": 2}), drainSeconds=300)
    leader, other = leader_and_other(closeranks)
    path = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
    with closing(cluster.connect()) as connection:
        stream = cluster.send(connection, "GET", path, watch=1, resourceVersion=0)
        changes = map(json.loads, stream)
        holders = (change["object"]["spec"]["holderIdentity"] for change in changes)
        first = next(holders)

        closeranks.terminate(leader)

        assert next(each for each in holders if each != first) == ""  # freed, and not expired

    assert closeranks.leader() is other
    assert (leader.page("/readyz"), leader.page("/healthz")[0]) == ((503, "shutting down\n"), 200)
    assert promised(await_running(cluster, cluster.create(job(pods=2, namespace=namespace))))
    assert leader.running
