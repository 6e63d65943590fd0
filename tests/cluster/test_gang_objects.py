"""Gang objects follow the scheduler's word, on the real API server, for few writes."""

import re
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from tests.builders import pod
from tests.cluster.tasks import running
from tests.harness import eventually
from webhook.cluster.api import ApiError
from webhook.cluster.crds import gang_crd
from webhook.cluster.gangs import from_object, gang_name
from webhook.controllers.gangs import GangObjects
from webhook.scheduler import status
from webhook.scheduler.status import Gang, Phase, Spec, Status, WorkloadReference


@pytest.fixture
def owner(cluster, namespace):
    made = cluster.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "o"}}, namespace
    )
    return WorkloadReference(
        api_version="v1", kind="ConfigMap", name="o", uid=made["metadata"]["uid"]
    )


@pytest.fixture
def gang(cluster, namespace, owner):
    cluster.install_crd(gang_crd())

    def make(label="train", phase=Phase.WAITING, **fields):
        spec = Spec(workload=owner, size=4, label=label)
        return Gang(namespace=namespace, spec=spec, status=Status(phase=phase, **fields))

    return make


@asynccontextmanager
async def leading(api, may_write=lambda: True):
    objects = GangObjects(api, may_write)
    async with running(objects.reflector.run(), objects.run()):
        await eventually(lambda: objects.reflector.synced or objects.reflector.error, "a list")
        yield objects


async def await_stored(objects, *gangs):
    def by_name(each):
        return {gang_name(gang.spec): gang for gang in each}

    await eventually(lambda: by_name(objects.stored()) == by_name(gangs), "the Gangs")


def writes(proxy):
    return [line.split()[0] for line in proxy.requests if not line.startswith("GET")]


async def test_each_change_is_one_call_and_only_the_latest_is_written(
    cluster, proxy, proxied, gang
):
    now = status.timestamp(1_800_000_000)
    room = status.ReservedRoom(
        reason=status.Reason.REPLACEMENT,
        ranks=(1,),
        hosts=("b",),
        requests={"z": 2**40, "a": 1},
        until=now,
    )
    started = gang(phase=Phase.RUNNING, domain="leaf", hosts=("a", ""), reservations=(room,))
    async with leading(proxied) as objects:
        objects.put(gang(position=1))
        objects.put(started)
        objects.put(gang("brief"))
        objects.delete(started.namespace, gang("brief").spec)
        await await_stored(objects, started)
        [stored] = cluster.list("Gang")
        assert from_object(stored) == started
        assert stored["metadata"]["labels"] == {"closeranks.dev/gang": "train"}
        assert stored["metadata"]["ownerReferences"] == [stored["spec"]["workload"]]

        await objects.write(gang(phase=Phase.STUCK))
        assert cluster.list("Gang")[0]["status"] == {"phase": "Stuck"}

        objects.delete(started.namespace, started.spec)
        await await_stored(objects)
    assert writes(proxy) == ["POST", "PATCH", "DELETE"]


async def test_a_successor_that_agrees_writes_nothing(api, proxy, proxied, gang):
    gangs = [gang(f"g{n}", position=n + 1) for n in range(5)]
    async with leading(api) as first:
        for each in gangs:
            first.put(each)
        await first.flush()
    async with leading(proxied) as second:
        assert sorted(second.stored(), key=lambda each: each.status.position) == gangs
        for each in gangs:
            second.put(each, urgent=True)
        await second.flush()
    assert writes(proxy) == []


async def test_a_queue_that_moves_fifty_times_costs_a_write_a_gang(proxy, proxied, gang):
    def queue(gone):
        return [gang(f"g{n}", position=n + 100 - gone, message=f"{gone} gone") for n in range(30)]

    async with leading(proxied) as objects:
        for each in queue(0):
            await objects.write(each)
        for gone in range(1, 51):
            for each in queue(gone):
                objects.put(each)
        objects.put(urgent := gang("urgent"), urgent=True)
        await await_stored(objects, urgent, *queue(50))
    assert writes(proxy) == ["POST"] * 31 + ["PATCH"] * 30


async def test_one_that_is_deleted_or_edited_is_put_right(cluster, api, gang):
    async with leading(api) as objects:
        await objects.write(gang())
        await await_stored(objects, gang())
        cluster.delete(cluster.list("Gang")[0])
        [again] = await eventually(lambda: cluster.list("Gang"), "it to be made again")
        await await_stored(objects, gang())

        cluster.patch(again, {"status": {"phase": "Odd"}})
        await eventually(lambda: cluster.get(again)["status"] == again["status"], "the repair")


async def test_bare_pods_gang_passes_to_another_of_them(cluster, namespace, api, gang):
    def owned_by(name):
        uid = cluster.create(pod(name, namespace=namespace))["metadata"]["uid"]
        owner = WorkloadReference(api_version="v1", kind="Pod", name=name, uid=uid)
        return replace(gang(), spec=replace(gang().spec, workload=owner))

    async with leading(api) as objects:
        for name in "ab":
            await objects.write(owned_by(name))
    [stored] = cluster.list("Gang")
    assert [owner["name"] for owner in stored["metadata"]["ownerReferences"]] == ["b"]


async def test_a_failed_write_is_raised_and_tried_again(proxy, proxied, gang):
    async with leading(proxied) as objects:
        proxy.answer(500, "^POST", times=2)
        with pytest.raises(ApiError, match="500"):
            await objects.write(gang())
        await await_stored(objects, gang())


async def test_nothing_is_written_after_the_term(proxy, proxied, gang):
    leads = False
    async with leading(proxied, lambda: leads) as objects:
        with pytest.raises(ApiError, match="no longer leads"):
            await objects.write(gang())
        objects.put(gang("other"))
        objects.clear()
        leads = True
        await objects.flush()
    assert writes(proxy) == []


async def test_without_the_crd_it_says_so_once_and_takes_it_up_later(
    cluster, proxy, proxied, gang, caplog
):
    async with leading(proxied) as objects:

        def looks_again():
            objects.reflector.nudge()
            return objects.reflector.found

        await objects.write(gang(position=2))
        cluster.delete(gang_crd())
        await eventually(lambda: not looks_again(), "the CRD to go")
        proxy.requests.clear()
        await objects.write(gang(position=1))
        await eventually(lambda: not looks_again() and len(proxy.requests) > 2, "further lists")
        assert writes(proxy) == []

        cluster.install_crd(gang_crd())
        await eventually(looks_again, "the CRD to be found")
        await await_stored(objects, gang(position=1))
    assert caplog.text.count("the Gang CRD is not installed") == 1


async def test_without_the_right_it_says_so_once_and_writes_nothing(proxy, proxied, gang, caplog):
    refusals = proxy.answer(403, "gangs")
    async with leading(proxied) as objects:
        await objects.write(gang())
        await eventually(lambda: refusals.hits > 2, "further lists")
    assert (writes(proxy), caplog.text.count("403")) == ([], 1)


@pytest.mark.parametrize("label", ["", "A_b..c", "_", "x" * 63, "x" * 53 + "-y"])
def test_any_label_gives_a_valid_name(label):
    workload = WorkloadReference(api_version="batch/v1", kind="Job", name="a", uid="1")
    name = gang_name(Spec(workload=workload, size=2, label=label))
    assert re.fullmatch("[a-z0-9][-a-z0-9]{0,61}[a-z0-9]", name)


def test_a_later_workload_of_the_same_name_has_another_gang():
    workload = WorkloadReference(api_version="batch/v1", kind="Job", name="a", uid="1")
    owners = (workload, replace(workload, uid="2"))
    assert len({gang_name(Spec(workload=each, size=2, label="a")) for each in owners}) == 2
