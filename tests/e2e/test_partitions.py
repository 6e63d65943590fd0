"""Partitions, and recovery from a lost node, on the real scheduler."""

from tests import builders
from tests.builders import LAYER_2, deployment, job, leaves, policy, stateful_set
from tests.harness import wait_for
from tests.harness.gangs import (
    STRICT,
    await_event,
    await_gated,
    await_message,
    await_replaced,
    await_running,
    domains,
    hosts,
    pods_of,
    uids,
)

REGROUP = policy(gang={"onFailure": "regroup"})
IN_FOURS = {"level": "layer-2", "partition-size": 4}
IN_PAIRS = {"level": "layer-2", "partition-size": 2}


def leaves_of(pods):
    return "".join(host[0] for host in hosts(pods))


def test_regrouping_moves_one_partition_and_the_job_does_not_fail(cluster, namespace, serve):
    decoy = leaves({"w": 7, "x": 7, "y": 3}, spine="spine-2")  # 17 nodes, but only two fours
    serve(leaves(dict.fromkeys("abcde", 4)) + decoy, policies=[REGROUP])
    train = job(pods=16, namespace=namespace, settings=IN_FOURS, spec={"backoffLimit": 0})
    train = cluster.create(train)
    before = await_running(cluster, train)
    assert leaves_of(before) == "aaaabbbbccccdddd"
    assert domains(cluster, before, LAYER_2) == {"spine-1"}

    cluster.delete("Node", "b-01")

    after = await_replaced(cluster, train, before[4:8])
    assert leaves_of(after) == "aaaaeeeeccccdddd"
    assert uids(before) & uids(after) == uids(before[:4] + before[8:])
    assert "Evicted 3 pods to move partition 1" in await_event(cluster, train, "Regrouping")
    cluster.kubelet.finish(after)
    status = wait_for(
        lambda: (s := cluster.get(train)["status"]).get("completionTime") and s, "the Job's end"
    )
    assert (status["succeeded"], status.get("failed", 0)) == (16, 0)


def test_a_replacement_joins_its_partition_if_there_is_room(cluster, namespace, serve):
    serve(leaves({"a": 3, "b": 3}), policies=[REGROUP])
    train = cluster.create(stateful_set(pods=4, namespace=namespace, settings=IN_PAIRS))
    before = await_running(cluster, train)

    cluster.delete("Node", hosts(before)[2])

    after = await_replaced(cluster, train, before[2:3])
    assert leaves_of(before) == leaves_of(after) == "aabb"
    assert len(uids(before) & uids(after)) == 3


def test_what_is_evicted_when_a_replacement_has_no_room(cluster, namespace, serve):
    """Three gangs at once, as each must be stuck for ten seconds."""
    regroup = policy(match={"when": "object.metadata.name != 'kept'"}, gang=REGROUP["spec"]["gang"])
    serve(leaves(dict.fromkeys("abcde", 3)), policies=[regroup])
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    budget = cluster.create({**head, "metadata": {"name": "guard"}, "spec": budget}, namespace)
    names = ("kept", "guarded", "moved")
    kept, guarded, moved = (
        cluster.create(deployment(name, 3, settings=STRICT), namespace) for name in names
    )
    before = [await_running(cluster, gang) for gang in (kept, guarded, moved)]

    cluster.kubectl("delete", "node", *(hosts(pods)[0] for pods in before))

    assert len(domains(cluster, await_replaced(cluster, moved, before[2]))) == 1
    assert "move the whole gang" in await_event(cluster, moved, "Regrouping")
    assert "Nothing is evicted" in await_event(cluster, kept, "Stuck")
    obstacle = "2 evictions, and the disruption budget guard allows none"
    await_event(cluster, guarded, "Stuck")
    await_message(cluster, guarded, obstacle)
    assert uids(before[0][1:]) < uids(pods_of(cluster, kept))
    assert uids(before[1][1:]) < uids(pods_of(cluster, guarded))


def test_a_minimum_of_partitions_starts_first_and_the_rest_join(cluster, namespace, serve):
    closeranks = serve(leaves({"a": 2, "b": 2, "c": 2}))
    busy = cluster.create(builders.pod("busy", on="b-00"))
    closeranks.await_free(40)
    settings = {**IN_PAIRS, "min-partitions": 2}
    train = cluster.create(job(pods=6, namespace=namespace, settings=settings))

    assert "partition 2 needs 2 x p5.48xlarge" in await_event(cluster, train, "Waiting")
    assert await_gated(cluster, train, 2) == pods_of(cluster, train)[4:]
    cluster.kubelet.finish([busy])

    assert leaves_of(await_running(cluster, train)) == "aaccbb"


def test_serving_groups_are_packed_and_kept_apart(cluster, namespace, serve):
    serve(leaves({"a": 6, "b": 2, "c": 2}))
    settings = {**IN_PAIRS, "spread-level": "layer-3"}
    serving = cluster.create(deployment(pods=6, namespace=namespace, settings=settings))

    assert sorted(leaves_of(await_running(cluster, serving))) == list("aabbcc")
