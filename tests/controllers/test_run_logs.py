"""The RunLogs on the API server: their bounds, and writes that fail."""

import time

import pytest

from tests.runs.watching import Cluster
from webhook.cluster.api import connect
from webhook.cluster.crds import all_crds
from webhook.cluster.run_logs import read_run_logs
from webhook.controllers.run_logs import RETENTION_SECONDS, RunLogs
from webhook.scheduler.recent_use import Account


@pytest.fixture
def pods(cluster):
    for crd in all_crds():
        cluster.install_crd(crd)
    cluster.create_namespace("team")
    return Cluster(time.time() // 1 - 600)


async def lead(api, pods, **options):
    logs = RunLogs(api, pods.replicas[0].pods, lambda namespace: True, **options)
    return logs, await logs.take_over(pods.now, time.time())


async def stored(api):
    return [run async for log in read_run_logs(api, "team") for run in log.runs()]


def run_many(pods, count):
    for number in range(count):
        pods.bind(f"short-{number}")
        pods.finish(f"short-{number}")


async def test_old_runs_go_by_size_and_by_age_but_one_that_goes_on_stays(cluster, pods):
    async with connect(cluster.kubeconfig) as api:
        logs, _ = await lead(api, pods, most_bytes=1)
        pods.bind("long")
        run_many(pods, 300)
        await logs.flush()
        assert len(await stored(api)) == 301

        await logs.prune(time.time())
        kept = await stored(api)
        assert "long" in {run.pod for run in kept}
        assert 1 < len(kept) < 250

        # The finished pods of the runs that have gone are still there.
        pods.change_leader()
        logs, past = await lead(api, pods)
        await logs.flush()
        assert await stored(api) == kept
        assert past.of(Account("", "team", "", "p5.48xlarge"), time.time()) > 0

        later = time.time() + RETENTION_SECONDS + 1
        await logs.prune(later)
        assert [run.pod for run in await stored(api)] == ["long"]


async def test_a_write_that_fails_is_made_again_and_logged_once(cluster, pods, caplog):
    caplog.set_level("INFO")
    with cluster.proxy() as proxy:
        async with connect(proxy.kubeconfig) as api:
            logs, _ = await lead(api, pods)
            run_many(pods, 3)
            proxy.answer(500, "^POST")
            await logs.flush()
            assert not await stored(api)
            proxy.heal()
            await logs.flush()
            await logs.flush()

            assert len(await stored(api)) == caplog.messages.count("run") == 3
