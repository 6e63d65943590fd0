import asyncio
import math
import time
from itertools import pairwise

import pytest

from tests.cluster.objects import config_map
from tests.cluster.tasks import running
from tests.harness import eventually
from tests.harness.webhooks import slow_webhooks
from webhook.cluster.api import WRITE_SECONDS, ApiError
from webhook.cluster.lease import Election

MAPS = "/api/v1/namespaces/default/configmaps"


class Watches:
    """What an election asks of the informers, with the answers that a test sets."""

    def __init__(self, *, behind=False, current_at=math.inf):
        self.behind, self.current_at, self.hurried = behind, current_at, False

    def hurry(self):
        self.hurried = True

    def have_reached(self, moment):
        return self.current_at >= moment


def candidate(api, identity, lease_seconds=2):
    return Election(api, "default", "x", identity, lease_seconds=lease_seconds, retry_seconds=0.05)


async def leads(election):
    await eventually(lambda: election.is_leader, f"{election.identity} to lead")


async def never_two_leaders(*elections):
    while sum(election.is_leader for election in elections) < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.001)


async def test_one_of_many_leads_and_resigning_hands_over_without_a_wait(cluster, api):
    rivals = [candidate(api, name, lease_seconds=3600) for name in "abcd"]
    async with running(never_two_leaders(*rivals), *(rival.run(Watches()) for rival in rivals)):
        for _ in rivals:
            [leader] = await eventually(lambda: [r for r in rivals if r.is_leader], "a leader")
            assert cluster.get("Lease", "x")["spec"]["holderIdentity"] == leader.identity
            await leader.resign()
            assert not leader.is_leader
    assert [rival.term for rival in rivals] == [1, 1, 1, 1]


async def test_a_dead_leader_has_stopped_before_its_namesake_takes_over(api):
    dead, heir = candidate(api, "same"), candidate(api, "same")
    async with running(dead.run(Watches())):
        await leads(dead)
    async with running(heir.run(Watches()), never_two_leaders(dead, heir)):
        await leads(heir)
        assert not dead.is_leader


async def test_a_cut_off_leader_stops_first_and_comes_back_in_a_new_term(api, proxy, proxied):
    first, second = candidate(proxied, "first"), candidate(api, "second")
    async with running(first.run(Watches()), never_two_leaders(first, second)):
        await leads(first)
        async with running(second.run(Watches())):
            term = first.term
            proxy.black_hole()
            await leads(second)
            proxy.heal()
            await second.resign()
            await leads(first)
            assert first.term > term


async def test_renewals_keep_the_term_and_deleting_the_lease_deposes_nobody(cluster, api):
    first, second = candidate(api, "first", 3600), candidate(api, "second", 3600)
    renewals = []

    def renewed(times):
        if lease := cluster.find("Lease", "x"):
            renewals.append(lease["spec"]["renewTime"])
        return sum(a != b for a, b in pairwise(renewals)) >= times

    async with running(first.run(Watches()), never_two_leaders(first, second)):
        await leads(first)
        async with running(second.run(Watches())):
            await eventually(lambda: renewed(5), "renewals")
            cluster.delete("Lease", "x")
            await eventually(lambda: renewed(10), "renewals of a new Lease")
            assert (first.is_leader, first.term, second.term) == (True, 1, 0)


async def test_resigning_while_cut_off_raises_nothing(proxy, proxied):
    election = candidate(proxied, "a")
    async with running(election.run(Watches())):
        await leads(election)
        proxy.answer(403)
        await election.resign()
        assert not election.is_leader


def holder(cluster):
    return cluster.get("Lease", "x")["spec"]["holderIdentity"]


def write(api, election):
    """Starts a fenced write of the ConfigMap `a`."""
    fenced = api.fenced(election.fence.send).lane()
    return asyncio.create_task(fenced.patch(f"{MAPS}/a", {"data": {"by": election.identity}}))


async def test_the_winner_leads_and_writes_only_once_it_has_seen_past_its_win(cluster, api):
    election, watches = candidate(api, "a", 3600), Watches(current_at=time.monotonic())
    async with running(election.run(watches)):
        await eventually(lambda: watches.hurried, "it to ask the watches")
        assert (holder(cluster), election.is_leader) == ("a", False)
        with pytest.raises(ApiError, match="NotLeader"):
            await write(api, election)
        watches.current_at = time.monotonic()
        await leads(election)


async def test_one_that_is_behind_frees_the_lease_and_leaves_it_until_it_has_caught_up(
    cluster, proxy, proxied
):
    election, watches = candidate(proxied, "a", 3600), Watches()
    async with running(election.run(watches)):
        await leads(election)
        watches.behind = True
        await eventually(lambda: election.is_vacant, "the Lease to be free")
        seen = len(proxy.requests)
        await eventually(lambda: len(proxy.requests) > seen + 5, "more looks at the Lease")
        assert (holder(cluster), election.is_leader) == ("", False)
        watches.behind = False
        await leads(election)
        assert election.term == 2


async def test_a_handover_waits_for_the_answer_to_a_write_that_nobody_awaits(cluster, api):
    cluster.create(config_map("a"))
    first, second = candidate(api, "first", 3600), candidate(api, "second", 3600)
    with slow_webhooks(cluster, "configmaps", seconds=1) as slow:
        async with running(first.run(Watches())):
            await leads(first)
            async with running(second.run(Watches())):
                writing = write(api, first)
                await eventually(lambda: slow.calls, "the write to be under way")
                writing.cancel()
                resigning = asyncio.create_task(first.resign())
                await leads(second)
                assert cluster.get("ConfigMap", "a")["data"] == {"by": "first"}
                await resigning


async def test_the_write_of_a_cut_off_leader_never_lands_in_its_successors_term(
    cluster, api, proxy, proxied
):
    cluster.create(config_map("a"))
    first, second = candidate(proxied, "first"), candidate(api, "second")
    with slow_webhooks(cluster, "configmaps", seconds=30) as slow:
        async with running(first.run(Watches())):
            await leads(first)
            async with running(second.run(Watches())):
                proxy.stay_connected()
                writing = write(proxied, first)
                await eventually(lambda: slow.calls, "the write to be under way")
                proxy.black_hole("/leases")
                await leads(second)
                slow.over.set()
                with pytest.raises(ApiError, match="NotLeader"):
                    await writing
                await eventually(lambda: not proxy.calls_upstream, "the API server to answer")
    assert "data" not in cluster.get("ConfigMap", "a")


async def test_a_write_that_is_slower_than_the_lease_lands_under_a_longer_one(cluster, api):
    cluster.create(config_map("a"))
    election = candidate(api, "a")
    with slow_webhooks(cluster, "configmaps", seconds=1.5, in_a_row=2):
        async with running(election.run(Watches())):
            await leads(election)
            assert (await write(api, election))["data"] == {"by": "a"}
            assert cluster.get("Lease", "x")["spec"]["leaseDurationSeconds"] > WRITE_SECONDS


async def test_renewals_that_are_slower_than_the_lease_still_make_one_steady_leader(cluster, api):
    rivals = [candidate(api, name, lease_seconds=1) for name in "ab"]
    async with running(never_two_leaders(*rivals), *(rival.run(Watches()) for rival in rivals)):
        await eventually(lambda: any(rival.is_leader for rival in rivals), "a leader")
        with slow_webhooks(cluster, "leases", seconds=1.5) as slow:
            await eventually(lambda: slow.calls > 3, "slow renewals")
            [leader] = await eventually(lambda: [r for r in rivals if r.is_leader], "a leader")
            term, calls = leader.term, slow.calls
            await eventually(lambda: slow.calls > calls + 2, "more of them")
            assert (leader.is_leader, leader.term) == (True, term)
