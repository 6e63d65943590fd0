"""The writes that stop one run of a sweep."""

import pytest

from tests.builders import job, leaves
from tests.harness import wait_for
from tests.harness.gangs import NO_RETRY, await_running, create_all
from webhook.cluster.api import ApiError, connect
from webhook.controllers.evicting import stop_victim
from webhook.scheduler.operations import Event, Stop, VictimPod
from webhook.workloads.reference import Reference


async def test_a_run_whose_eviction_is_refused_still_counts_when_it_succeeds(cluster, namespace):
    create_all(cluster, leaves({"a": 1}))
    sweep = cluster.create(job("sweep", 2, gpus=1, spec=NO_RETRY), namespace)
    pods = await_running(cluster, sweep)
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "all"}}
    cluster.create(head | {"spec": {"selector": {}, "minAvailable": 2}}, namespace)
    pod = Reference("v1", "Pod", pods[0]["metadata"]["name"], pods[0]["metadata"]["uid"])
    told = Event(namespace, pod, "", "")
    stop = Stop(namespace, (VictimPod(pod, {}),), None, told, is_of_a_sweep=True)

    async with connect(cluster.kubeconfig) as api:
        with pytest.raises(ApiError, match="disruption budget"):
            await stop_victim(api, stop, dry_run=False)
    cluster.kubelet.finish(pods)

    wait_for(lambda: cluster.get(sweep)["status"].get("succeeded") == 2, "both to be counted")
