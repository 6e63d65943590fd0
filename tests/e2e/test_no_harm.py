"""Work that would run without closeranks runs with it, whole."""

import time

from tests.builders import (
    GPU,
    INSTANCE_TYPE,
    deployment,
    job,
    leaves,
    policy,
    priority_class,
    stateful_set,
)
from tests.cluster.objects import plain
from tests.harness import hurried, wait_for
from tests.harness.gangs import (
    NO_RETRY,
    await_event,
    await_gang,
    await_gated,
    await_running,
    domains,
    has_not_failed,
    hosts,
    pods_of,
    uids,
)


def add_quota(cluster, namespace, gpus, **spec):
    quota = plain("ResourceQuota", "team", spec={"hard": {f"requests.{GPU}": str(gpus)}, **spec})
    quota = cluster.create(quota, namespace)
    wait_for(lambda: cluster.get(quota)["status"].get("used"), "the quota to be counted")
    return quota


def test_a_gang_that_half_started_during_an_outage_is_put_right(cluster, namespace, install):
    closeranks = install(leaves({"a": 2, "b": 3}), command=hurried.COMMAND, replicas=1)
    train = cluster.create(job("train", 3, spec=NO_RETRY | {"suspend": True}), namespace)
    closeranks.terminate(leader := closeranks.leader())
    leader.wait()
    cluster.kubectl("cordon", "b-00", "b-01", "b-02")
    cluster.patch(train, {"spec": {"suspend": False}})
    wait_for(lambda: sorted(hosts(pods_of(cluster, train))) == ["", "a-00", "a-01"], "half a start")
    cluster.kubectl("uncordon", "b-00", "b-01", "b-02")

    closeranks.join(closeranks.add_replica())

    await_event(cluster, train, "Requeued", "while closeranks was down")
    assert domains(cluster, await_running(cluster, train)) == {"b"}
    assert has_not_failed(cluster, train)


def test_a_quota_holds_back_whole_gangs_and_only_those_in_its_scope(cluster, namespace, serve):
    serve(leaves({"a": 4}), program=hurried.command(SETTLE_SECONDS=1))
    cluster.create(priority_class("urgent", 100))
    urgent_only = {"scopeName": "PriorityClass", "operator": "In", "values": ["urgent"]}
    quota = add_quota(cluster, namespace, 16, scopeSelector={"matchExpressions": [urgent_only]})
    ordinary = cluster.create(stateful_set("ordinary", 3), namespace)
    before = await_running(cluster, ordinary)

    large = cluster.create(job("large", 3, priorityClassName="urgent"), namespace)

    await_gang(cluster, large, "The ResourceQuota team could never hold", phase="Stuck")
    time.sleep(2)
    await_gated(cluster, large, 2)
    assert uids(pods_of(cluster, ordinary)) == uids(before)
    cluster.patch(quota, {"spec": {"hard": {f"requests.{GPU}": "24"}}})
    await_running(cluster, large)


def test_turns_are_fair_by_the_hardware_that_is_waited_for(cluster, serve):
    small = leaves({"g": 4})
    for node in small:
        node["metadata"]["labels"][INSTANCE_TYPE] = "p4d.24xlarge"
    serve([*leaves({"a": 4}), *small])
    on_p4d, on_p5 = ({"nodeSelector": {INSTANCE_TYPE: n}} for n in ("p4d.24xlarge", "p5.48xlarge"))
    older_kit, rival = cluster.create_namespace(), cluster.create_namespace()
    await_running(cluster, cluster.create(job("held", 3, **on_p4d), older_kit))
    await_running(cluster, cluster.create(job("held", 2, **on_p5), rival))
    brief = cluster.create(job("brief", 2, **on_p5), cluster.create_namespace())
    await_running(cluster, brief)
    await_gang(cluster, cluster.create(job("early", 2, **on_p5), rival), position=1)

    await_gang(cluster, cluster.create(job("late", 2, **on_p5), older_kit), position=1)


def test_replicas_that_take_turns_do_not_all_share_a_node(cluster, namespace, serve):
    serve(leaves({"a": 3}), policies=[policy(singlePods="queue")])

    service = cluster.create(
        deployment("serve", 6, gpus=1, settings={"role": "serving"}), namespace
    )

    assert len(set(hosts(await_running(cluster, service)))) == 2
