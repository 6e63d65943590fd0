"""A list's pods are decoded in one pass, and only in part."""

import asyncio

import msgspec

from tests import builders
from tests.admission.site import Site
from tests.admission.stored import NODES
from tests.cluster.tasks import running
from tests.harness import eventually
from webhook import keys
from webhook.capacity.records import PodRecord, pod_record
from webhook.cluster.api import connect
from webhook.cluster.pages import Page
from webhook.cluster.reflector import Reflector
from webhook.controllers.index import PodStore
from webhook.controllers.time_limits import TimeLimits
from webhook.fit.gang_spec import GangSpec
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import read_pod


def in_a_gang(name, **traits):
    pod = builders.pod(name, labels={keys.GANG: "job-train", "rank": "3"}, **traits)
    spec = GangSpec(kind="jobs.batch", role="pods", level=builders.LAYER_3)
    pod["metadata"]["annotations"] = {keys.PLACEMENT: spec.encode(), keys.PARTITION: "2"}
    return pod


async def test_the_scheduler_gets_from_a_list_what_the_whole_pod_says(cluster):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    claims = [{"name": "gpus", "resourceClaimTemplateName": "gpus"}]
    made = {"resourceClaimStatuses": [{"name": "gpus", "resourceClaimName": "bound-gpus-x"}]}
    bound = cluster.create(in_a_gang("bound", on="a-00", volumes=volumes, resourceClaims=claims))
    cluster.patch(bound, {"status": made}, subresource="status")
    cluster.create(in_a_gang("gated", schedulingGates=[{"name": keys.GANG}]))
    context = Site(NODES).context
    cache = Cache(context.fleet)
    async with connect(cluster.kubeconfig) as api:
        reflector = Reflector(api, "/api/v1/pods", PodStore(context, cache, lambda: None))
        async with running(reflector.run()):
            await eventually(lambda: reflector.synced, "the list")
    assert {pod.name for pod in cache.pods.values()} == {"bound", "gated"}
    for whole in cluster.list("Pod", "default"):
        listed = cache.pods[whole["metadata"]["uid"]]
        expected = read_pod(
            whole, pod_record(whole).traits, context.policies.kinds, context.clock()
        )
        if not listed.is_bound:
            expected.partition = None  # only a release of ours gives it one
        assert (listed, listed.since) == (expected, expected.since)


def test_an_odd_pod_leaves_its_page_to_be_read_pod_by_pod():
    pods = [builders.pod("odd", priority="high"), builders.pod("plain")]
    body = msgspec.json.encode({"metadata": {"resourceVersion": "7"}, "items": pods})
    page = Page(body, PodRecord)
    assert (page.version, list(map(msgspec.json.decode, page.items))) == ("7", pods)


async def test_a_pod_that_ends_during_a_look_at_time_limits_causes_no_list(cluster):
    site = Site(NODES, builders.policy(gang={"timeLimit": "1h"}))
    site.add(*(builders.pod(f"pod-{n}", on="a-00", labels={"app": "x"}) for n in range(600)))
    async with connect(cluster.kubeconfig) as api:
        limits = TimeLimits(api, site.context, site.fleet, lambda: True)
        look = asyncio.create_task(limits._without_a_limit())
        await asyncio.sleep(0)
        site.fleet.pods.remove("default/pod-599")
        assert {traits.namespace for traits in await look} == {"default"}
