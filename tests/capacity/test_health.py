"""Which nodes are unwell, and which are on probation."""

import pytest

from tests.admission.site import NEW_YEAR_2030 as NOW
from tests.admission.site import Site
from tests.builders import leaves, node
from tests.troubled_nodes import DAY, HOUR, PROBATION, came_back, failed, marked, resource, rfc3339
from webhook.capacity.probation import CONFIG_MAP, CONFIG_MAP_KEY

HYPERPOD = "sagemaker.amazonaws.com/node-health-status"


def on_probation(site):
    return [site.fleet.table.names[slot] for slot in site.fleet.probation.slots(site.now)]


@pytest.mark.parametrize(
    ("kind", "bad", "good"),
    [
        ("AcceleratedHardwareReady", "False", "True"),
        ("NetworkingReady", "False", "Unknown"),
        ("KernelDeadlock", "True", "False"),
        ("GpuMemWatch", "True", "False"),
        ("SysLogsXIDError", "True", "False"),
    ],
)
def test_each_agent_is_read_with_its_own_polarity(kind, bad, good):
    nodes = leaves({"a": 3})
    site = Site([marked(nodes[0], kind, bad), marked(nodes[1], kind, good), nodes[2]])
    assert site.fleet.health.names == {"a-00"}
    assert site.fleet.health.cause("a-00") == f"{kind}={bad}"

    assert not site.add(marked(nodes[0], kind, good)).fleet.health.names


def test_hyperpods_label():
    states = "Schedulable", "UnschedulablePendingReboot"
    site = Site([node("plain"), *(node(state.lower(), {HYPERPOD: state}) for state in states)])

    assert site.fleet.health.names == {"unschedulablependingreboot"}


def test_a_policy_adds_signs_and_replaces_those_of_one_agent():
    own = resource("NodeHealth", "own", conditions=[{"type": "LinkUp", "status": False}])
    nodes = leaves({"a": 6})
    marked(nodes[0], "LinkUp"), marked(nodes[1], "GpuMemWatch", "True"), marked(nodes[2])

    site = Site(nodes, own, resource("NodeHealth", "nvsentinel"))

    assert site.fleet.health.names == {"a-00", "a-02"}


@pytest.mark.parametrize(("count", "unwell"), [(4, 4), (5, 0)])
def test_marks_on_most_of_an_instance_type_are_ignored(count, unwell):
    nodes = leaves({"a": 8}) + leaves({"cpu": 20}, gpus=0, instance_type="m7i.large")
    for number, each in enumerate(nodes[:count]):
        marked(each, ("KernelReady", "StorageReady")[number % 2])

    health = Site(nodes).fleet.health

    assert (health.unwell.sum(), health.ignored.sum()) == (unwell, count - unwell)


def test_a_broken_agent_hides_no_mark_of_another():
    nodes = list(map(marked, leaves({"a": 4})))
    marked(nodes[1], "GpuMemWatch", "True")

    assert Site(nodes).fleet.health.names == {"a-01"}


def test_a_node_that_has_come_back_is_on_probation_and_a_new_one_is_not():
    nodes = leaves({"a": 8})
    came_back(nodes[0], NOW - HOUR)
    came_back(nodes[1], NOW - DAY, "AcceleratedHardwareReady")
    came_back(nodes[2], NOW - 8 * DAY)
    came_back(nodes[3], NOW - HOUR, created=NOW - HOUR - 120)
    came_back(nodes[4], NOW - HOUR, "NoAgentsCondition")

    assert on_probation(Site(nodes, PROBATION)) == ["a-01", "a-00"]
    assert on_probation(Site(nodes)) == []


def test_a_rollout_of_an_agent_puts_no_node_on_probation():
    nodes = [came_back(each, NOW - HOUR, "KernelReady") for each in leaves({"a": 4})]
    came_back(nodes[2], NOW - DAY)

    assert on_probation(Site(nodes, PROBATION)) == ["a-02"]


def rank_failed(gang, host, at, created=NOW - DAY):
    pod = failed(host)
    pod["metadata"] |= {
        "labels": {"closeranks.dev/gang": gang},
        "creationTimestamp": rfc3339(created),
    }
    ended = {"state": {"terminated": {"finishedAt": rfc3339(at)}}}
    pod["status"] = {"phase": "Failed", "containerStatuses": [ended]}
    return pod


def after(*pods):
    site = Site(leaves({"a": 4}), PROBATION)
    for each in pods:
        site.fleet.probation.note(each, NOW)
    return site


TWO_GANGS = [
    rank_failed(gang, host, at + late)
    for gang, at in (("one", NOW - 5 * HOUR), ("two", NOW - HOUR))
    for host, late in (("a-02", 0), ("a-00", 5), ("a-01", 600))
]


@pytest.mark.parametrize("order", [1, -1])
def test_the_node_on_which_different_gangs_fail_first_is_on_probation(order):
    assert on_probation(after(*TWO_GANGS[::order])) == ["a-02"]
    assert on_probation(after(*TWO_GANGS[:3])) == []


def test_a_gang_that_fails_everywhere_counts_against_no_node():
    again = rank_failed("two", "a-03", NOW - HOUR + 700, created=NOW - HOUR + 650)

    assert on_probation(after(*TWO_GANGS, again)) == []


def test_failures_outlive_their_pods_in_the_stored_copy():
    data = {CONFIG_MAP_KEY: after(*TWO_GANGS[:3]).fleet.probation.encode()}
    stored = {"kind": "ConfigMap", "metadata": {"name": CONFIG_MAP}, "data": data}

    site = after(*TWO_GANGS[3:]).add(stored)

    assert on_probation(site) == ["a-02"]
    site.now += 7 * DAY
    assert on_probation(site) == []
