"""Two teams on one fleet, against the real Job controller and kube-scheduler."""

import json

import pytest

from tests.builders import job, leaves, policy, priority_class
from tests.harness import Refused, wait_for
from tests.harness.gangs import (
    NO_RETRY,
    await_event,
    await_running,
    domains,
    events,
    has_not_failed,
    note,
)
from tests.harness.tenants import tenant
from tests.manifests.samples import closeranks as run

SUBMITTER = "closeranks.dev/submitter"


def test_an_owner_gets_a_whole_leaf_back_from_a_team_that_borrowed_the_fleet(cluster, install):
    owner, borrower = cluster.create_namespace(), cluster.create_namespace()
    cluster.create(priority_class("urgent", 100))
    shares = [
        policy(name, "Share", match={"namespaces": [namespace]}, accelerators="50%")
        for name, namespace in (("owner", owner), ("borrower", borrower))
    ]
    files = {"shares.yaml": "\n---\n".join(map(json.dumps, shares))}
    install(leaves({"a": 2, "b": 2}), replicas=1, policies={"files": files})
    theirs = [
        cluster.create(job(f"run-{n}", 1, spec=NO_RETRY, priorityClassName="urgent"), borrower)
        for n in range(4)
    ]
    for each in theirs:
        await_running(cluster, each)

    _, ada = tenant(cluster, owner, "ada")
    gang = ada.create(job("gang", 2, settings={"submitter": "bob"}), owner)
    pods = await_running(cluster, gang)

    assert len(domains(cluster, pods)) == 1
    victims = wait_for(
        lambda: len(found := [j for j in theirs if events(cluster, j, "Reclaimed")]) == 2 and found,
        "two Jobs to be told",
    )
    for each in victims:
        await_event(cluster, each, "Waiting", "its share borrower uses 16 of the 16 that it owns")
        assert has_not_failed(cluster, each)

    def figures():
        printed = run("shares", "--kubeconfig", cluster.kubeconfig, "--format=json").stdout
        fields = "name", "owned", "used", "borrowed", "waiting"
        return [[each[field] for field in fields] for each in json.loads(printed)["shares"]]

    expected = [["borrower", 16, 16, 0, 16], ["owner", 16, 16, 0, 0]]
    wait_for(lambda: figures() == expected, "the figures of both shares")
    listed = run("shares", "--kubeconfig", cluster.kubeconfig, "-n", owner).stdout.splitlines()
    assert [line.split()[:3] for line in listed[1:]] == [["owner", "16", "16"]]

    forged = {"metadata": {"annotations": {SUBMITTER: "bob"}}}
    ada.patch(gang, forged)
    assert note(cluster, gang, "submitter") == f"system:serviceaccount:{owner}:ada"
    with pytest.raises(Refused, match="can't be changed"):
        ada.patch(pods[0], forged)
