"""What a researcher with the `edit` role can ask, and what their pods are told."""

import json
import time
from datetime import datetime

import pytest

from tests.builders import job, leaves
from tests.harness import wait_for
from tests.harness.gangs import await_gang, await_running
from tests.harness.tenants import edit_role, tenant
from tests.manifests.samples import closeranks as run
from webhook import keys


def test_a_researcher_learns_what_fits_and_where_each_rank_is(cluster, namespace, install):
    install(leaves({"a": 3, "b": 2}), replicas=1)
    ada, _ = tenant(cluster, namespace, "ada", edit_role(cluster))

    def ask(*words, code=0, where=namespace):
        done = run(*words, "-n", where, "--kubeconfig", ada)
        assert done.exit_code == code, done.output
        return done.output

    def fits(gpus):
        return json.loads(ask("fits", f"--gpus={gpus}", "--format=json"))

    train = cluster.create(job("train", 3, namespace=namespace, settings={"time-limit": "2h"}))
    pods = await_running(cluster, train)
    await_gang(cluster, train, phase="Running")

    now, later = fits(16), fits(24)
    assert (now["startsNow"], later["startsNow"], later["largestNow"]) == (True, False, 16)
    start = datetime.fromisoformat(later["expectedStart"]).timestamp()
    assert start == pytest.approx(time.time() + 7200, abs=300)
    assert "There is room in layer-3 domain b." in ask("fits")
    assert "`edit` role" in ask("fits", where="kube-system", code=2)
    assert "no PriorityClass" in ask("fits", "--priority-class=typo", code=2)
    assert not cluster.list("FitQuery", namespace)

    def told(pod):
        notes = cluster.get(pod)["metadata"]["annotations"]
        return notes.get(keys.DOMAINS), notes.get(keys.LIMIT_SECONDS)

    assert {told(pod) for pod in pods} == {("core/spine-1/a", "7200")}
    [account] = json.loads(ask("explain", "job/train", "--ranks", "--format=json"))["workloads"]
    assert [(each["rank"], each["node"], each["domains"]) for each in account["ranks"]] == [
        (rank, f"a-0{rank}", ["core", "spine-1", "a"]) for rank in range(3)
    ]
    assert "a-02  core/spine-1/a" in ask("explain", "job/train", "--ranks")

    # As if kube-scheduler had not bound it to the host that it was sent to.
    sent = {keys.HOST: "b-00", keys.DOMAINS: "core/spine-1/b"}
    cluster.patch(pods[0], {"metadata": {"annotations": sent}})
    wait_for(lambda: told(pods[0]) == ("core/spine-1/a", "7200"), "its domains to be put right")
