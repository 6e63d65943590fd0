import asyncio
import json
import time
from contextlib import asynccontextmanager
from itertools import count

import pytest

from tests.cluster.objects import WIDGETS, config_map, widget
from tests.cluster.tasks import running
from tests.harness import eventually
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore

MAPS = "/api/v1/namespaces/default/configmaps"


class Informers(DictStore):
    def __init__(self, keep=lambda obj: obj):
        super().__init__(keep, lambda key, old, new: self.changes.append(key[1]))
        self.changes = []
        self.lists = 0

    def end_list(self):
        super().end_list()
        self.lists += 1

    async def holds(self, *names):
        await eventually(lambda: {name for _, name in self.objects} == set(names), f"just {names}")


@asynccontextmanager
async def following(api, store, path=MAPS, **options):
    reflector = Reflector(api, path, store, **options)
    assert reflector.stale and not reflector.synced
    async with running(reflector.run()):
        await eventually(lambda: reflector.synced, "the first list")
        yield reflector


def error_event(code):
    return json.dumps({"type": "ERROR", "object": {"code": code}}).encode() + b"\n"


async def test_a_paged_list_and_then_a_watch_keep_the_sink_current(cluster, api):
    for name in "abcde":
        cluster.create(config_map(name))
    async with following(api, store := Informers(), params={"limit": 2}) as reflector:
        assert store.changes == list("abcde")
        cluster.patch("ConfigMap", {"data": {"x": "1"}}, "a")
        cluster.delete("ConfigMap", "b")
        await store.holds(*"acde")
        assert store.objects["default", "a"]["data"] == {"x": "1"}
        assert "managedFields" not in store.objects["default", "a"]["metadata"]
        assert (store.lists, reflector.stale, reflector.error) == (1, False, None)


async def test_only_changes_to_what_is_kept_are_reported(cluster, api):
    async with following(api, store := Informers(lambda obj: obj.get("data", {}).get("kept"))):
        cluster.create(config_map("ignored"))
        cluster.create(config_map("a", kept="1"))
        cluster.patch("ConfigMap", {"data": {"other": "1"}}, "a")
        cluster.patch("ConfigMap", {"data": {"kept": None}}, "a")
        cluster.create(config_map("last", kept="1"))
        await store.holds("last")
        assert store.changes == ["a", "a", "last"]


async def test_objects_of_several_megabytes_arrive_whole(cluster, api):
    text = "<" * 700_000  # The API server writes six bytes for each.
    cluster.create(config_map("listed", text=text))
    async with following(api, store := Informers(lambda obj: obj["data"]["text"] == text)):
        cluster.create(config_map("watched", text=text))
        await store.holds("listed", "watched")
        assert all(store.objects.values())


async def test_an_object_that_breaks_the_sink_hides_no_other(cluster, api, caplog):
    cluster.create(config_map("a"))
    cluster.create(config_map("b", x="1"))
    async with following(api, store := Informers(lambda obj: obj["data"])):
        cluster.create(config_map("c"))
        cluster.create(config_map("d", x="1"))
        await store.holds("b", "d")
    assert [each.object for each in caplog.records if "skipped an" in each.message] == ["a", "c"]


@pytest.mark.parametrize("status", [403, 429, 500, 502])
async def test_after_refusals_the_watch_resumes_with_no_new_list(cluster, proxy, proxied, status):
    cluster.create(config_map("old"))
    async with following(proxied, store := Informers()) as reflector:
        await eventually(lambda: proxy.open_watches, "a watch")
        proxy.answer(status)
        proxy.drop_streams()
        await eventually(lambda: str(status) in (reflector.error or ""), "the error")
        cluster.delete("ConfigMap", "old")
        cluster.create(config_map("new"))
        proxy.heal()
        await store.holds("new")
        assert (store.lists, reflector.error) == (1, None)


@pytest.mark.parametrize("as_event", [False, True])
async def test_a_410_brings_a_list_that_sweeps_missed_deletions(cluster, proxy, proxied, as_event):
    cluster.create(config_map("gone"))
    cluster.create(config_map("same"))
    if as_event:
        proxy.answer(200, "watch=", body=error_event(410))
    else:
        proxy.answer(410, "watch=")
    async with following(proxied, store := Informers()):
        cluster.delete("ConfigMap", "gone")
        await store.holds("same")
        assert store.changes == ["gone", "same", "gone"]


@pytest.mark.parametrize(
    "fault", [{"status": 410}, {"status": 200, "body": b'{"metadata":{},"items":[{"meta'}]
)
async def test_a_list_that_fails_halfway_starts_over(cluster, proxy, proxied, fault):
    for name in "abc":
        cluster.create(config_map(name))
    broken = proxy.answer(matching="continue=", times=2, **fault)
    async with following(proxied, store := Informers(), params={"limit": 2}):
        assert (broken.hits, store.lists, store.changes) == (2, 1, list("abc"))


@pytest.mark.parametrize(
    "garbage",
    [b"<html>\n", b"\xff\x00\n", b"{}\n", b'{"type":"ADDED","object":7}\n', b'{"type":"ADD'],
)
async def test_garbage_in_a_watch_loses_nothing(cluster, proxy, proxied, garbage):
    async with following(proxied, store := Informers()):
        await eventually(lambda: proxy.open_watches, "a watch")
        proxy.inject(garbage)
        cluster.create(config_map("a"))
        await store.holds("a")
        assert store.changes == ["a"]


async def test_watches_that_end_at_once_prove_nothing_and_are_not_hammered(proxy, proxied):
    empty = proxy.answer(200, "watch=", body=b"")
    async with following(proxied, Informers(), stale_after_seconds=1) as reflector:
        await eventually(lambda: reflector.stale, "staleness")
        assert empty.hits <= 2 + reflector.age_seconds / 0.05


async def test_a_quiet_watch_stays_fresh_and_a_black_holed_one_goes_stale(cluster, proxy, proxied):
    async with following(proxied, store := Informers(), stale_after_seconds=4) as reflector:
        await eventually(lambda: reflector.stale or len(proxy.requests) > 6, "five quiet watches")
        assert not reflector.stale
        proxy.black_hole()
        await eventually(lambda: reflector.stale and reflector.error, "staleness")
        assert "said nothing" in reflector.error
        proxy.heal()
        await eventually(lambda: not reflector.stale, "recovery, with no event to help")
        assert store.lists == 1


async def churn(api, name):
    for number in count():
        await api.patch(f"{MAPS}/{name}", {"data": {"n": str(number)}})
        await asyncio.sleep(0.05)


async def test_a_busy_watch_is_fresh_while_it_keeps_up_and_stale_while_it_lags(
    cluster, api, proxy, proxied
):
    cluster.create(config_map("busy"))
    async with (
        following(proxied, store := Informers(), stale_after_seconds=6) as reflector,
        running(churn(api, "busy")),
    ):
        listed_at = reflector.current_at
        await eventually(lambda: reflector.stale or reflector.current_at > listed_at + 6, "proofs")
        assert not reflector.stale
        # Old events keep coming, and the watch is never silent for long.
        proxy.drip(0.5)
        await eventually(lambda: reflector.stale, "staleness")
        seen = len(store.changes)
        await eventually(lambda: len(store.changes) > seen, "another event")
        assert (reflector.stale, reflector.error) == (True, None)
        proxy.heal()
        await eventually(lambda: not reflector.stale, "recovery")
        assert store.lists == 1


@pytest.mark.parametrize("is_busy", [False, True])
async def test_a_hurried_watch_is_current_only_once_it_has_all_earlier_changes(
    cluster, api, proxy, proxied, is_busy
):
    cluster.create(config_map("busy"))
    async with (
        following(proxied, store := Informers(), stale_after_seconds=3600) as reflector,
        running(churn(api, "busy") if is_busy else asyncio.Event().wait()),
    ):
        proxy.lag(1.5)
        cluster.create(config_map("late"))
        moment = time.monotonic()
        reflector.hurry()
        await eventually(lambda: reflector.current_at >= moment, "it to catch up")
        assert (("default", "late") in store.objects, store.lists) == (True, 1)


async def test_it_survives_an_api_server_restart_and_a_compaction(cluster, api):
    cluster.create(config_map("before"))
    async with following(api, store := Informers(), stale_after_seconds=1) as reflector:
        cluster.stop_apiserver()
        await eventually(lambda: reflector.stale and reflector.error, "staleness")
        # These block the loop, so the reflector meets a server that has forgotten its version.
        cluster.restart_apiserver()
        cluster.delete("ConfigMap", "before")
        cluster.create(config_map("after"))
        cluster.compact_etcd()
        await store.holds("after")


async def test_an_optional_kind_is_empty_until_installed_and_once_removed(cluster, api):
    path = "/apis/example.com/v1/widgets"
    options = {"optional": True, "stale_after_seconds": 3600}
    async with following(api, store := Informers(), path, **options) as reflector:
        assert (store.objects, reflector.stale, reflector.error) == ({}, False, None)
        await asyncio.to_thread(cluster.install_crd, WIDGETS)
        cluster.create(widget("a"))
        reflector.nudge()
        await store.holds("a")
        cluster.delete(WIDGETS)
        await eventually(
            lambda: (store.objects, reflector.error) == ({}, None), "the kind to count as empty"
        )


async def test_a_missing_kind_that_is_not_optional_never_counts_as_synced(api):
    reflector = Reflector(api, "/apis/example.com/v1/gadgets", Informers())
    async with running(reflector.run()):
        await eventually(lambda: reflector.error, "the error")
        assert reflector.error.startswith("404") and not reflector.synced
