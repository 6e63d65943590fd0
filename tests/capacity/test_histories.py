"""After any history, the incremental index equals a rebuild and a naive count."""

import copy
import tracemalloc
from collections import Counter
from random import Random

import msgspec
import pytest
from numpy.lib import tracemalloc_domain as NUMPY

from tests.builders import leaves, pod
from tests.capacity import chance
from tests.capacity.fleets import domains, fleet_of, identity, members
from tests.capacity.twin import Twin, requests
from webhook.capacity.records import decode_node, decode_pod
from webhook.capacity.snapshot import add_object
from webhook.fit.snapshot import Snapshot
from webhook.workloads.shape import shape_of


def pod_record(pod):
    return decode_pod(msgspec.json.encode(pod))


class History:
    """Does each thing to the index, as a watch would, and to the twin."""

    def __init__(self, seed, size):
        self.rng = Random(seed)
        self.names = [f"n{i}" for i in range(size)]
        self.uids = [f"p{i}" for i in range(size * 2)]
        self.specs = [chance.spec(self.rng) for _ in range(5)]
        self.fleet, self.twin = fleet_of(), Twin()

    def put_node(self, node=None):
        node = node or chance.node(self.rng, self.rng.choice(self.names))
        self.twin.nodes[node["metadata"]["name"]] = node
        self.fleet.table.put(decode_node(msgspec.json.encode(node)))

    def change_one_thing(self):
        name = self.rng.choice(self.names)
        if node := copy.deepcopy(self.twin.nodes.get(name)):
            part, field = self.rng.choice(
                [("metadata", "labels"), ("spec", "taints"), ("status", "allocatable")]
            )
            node[part][field] = chance.node(self.rng, name)[part][field]
            self.put_node(node)

    def change_state(self):
        if node := copy.deepcopy(self.twin.nodes.get(self.rng.choice(self.names))):
            node["spec"]["unschedulable"] = self.rng.random() < 0.3
            status = self.rng.choice(("True", "True", "True", "False", "Unknown"))
            node["status"]["conditions"][0]["status"] = status
            self.put_node(node)

    def remove_node(self):
        name = self.rng.choice(self.names)
        self.twin.nodes.pop(name, None)
        self.fleet.table.remove(name)

    def put_pod(self):
        uid, host = self.rng.choice(self.uids), self.rng.choice([*self.names, None])
        pod = self.twin.pods[uid] = chance.pod(self.rng, uid, host)
        self.fleet.pods.put(pod_record(pod))

    def remove_pod(self):
        uid = self.rng.choice(self.uids)
        self.twin.pods.pop(uid, None)
        self.fleet.pods.remove(uid)

    def look_ahead(self):
        """A what-if counts as the cluster would without those pods, and leaves the index alone."""
        uids, pods = self.rng.choices(self.uids, k=6), self.twin.pods
        snapshot = Snapshot(self.fleet).without(self.fleet.pods.rows_of(uids))
        self.twin.pods = {uid: pod for uid, pod in pods.items() if uid not in uids}
        layout = self.fleet.layout()
        for spec in self.specs:
            by_cell = snapshot.by_cell(shape_of({"spec": spec}), layout)
            assert {identity(d): by_cell[d.cell] for d in domains(layout)} == self.twin.room(spec)
        self.twin.pods = pods

    def live(self, steps, *, nodes_change):
        events = [self.put_pod] * 4 + [self.remove_pod, self.remove_pod]
        events += [self.change_state]
        if nodes_change:
            events += [self.put_node] * 3 + [self.change_one_thing, self.remove_node]
        for _ in range(steps):
            self.rng.choice(events)()

    def check(self):
        expected = self.naive_count()
        assert self.count(self.fleet) == expected
        rebuilt = fleet_of(self.twin.nodes.values(), self.twin.pods.values())
        assert self.count(rebuilt) == expected

    def count(self, fleet):
        table, layout = fleet.table, fleet.layout()
        slots = {name: slot for name, slot in table.slots.items() if table.present[slot]}
        rooms = [fleet.room(shape_of({"spec": spec})) for spec in self.specs]

        relieved = Snapshot(fleet).without(fleet.pods.below(100)).amounts

        def by_node(columns):
            return {n: Counter({r: c[s] for r, c in columns.items()}) for n, s in slots.items()}

        return {
            "labels": fleet.node_labels(),
            "free": by_node(table.free),
            "preemptible": by_node({r: relieved[r] - table.free[r] for r in relieved}),
            "members": {identity(d): sorted(members(d)) for d in domains(layout)},
            "fits": [{name: room.fits[slot] for name, slot in slots.items()} for room in rooms],
            "now": [
                {identity(d): r.tally(layout).free[d.cell] for d in domains(layout)} for r in rooms
            ],
            "ever": [
                {identity(d): r.tally(layout).total[d.cell] for d in domains(layout)} for r in rooms
            ],
        }

    def naive_count(self):
        twin = self.twin
        return {
            "labels": {name: node["metadata"]["labels"] for name, node in twin.nodes.items()},
            "free": {name: twin.free(name) for name in twin.nodes},
            "preemptible": {
                name: sum((requests(s) for s in twin.tenants(name) if not s["priority"]), Counter())
                for name in twin.nodes
            },
            "members": twin.domains(),
            "fits": [{name: twin.fits(spec, name) for name in twin.nodes} for spec in self.specs],
            "now": [twin.room(spec) for spec in self.specs],
            "ever": [twin.room(spec, empty=True) for spec in self.specs],
        }


@pytest.mark.parametrize("seed", range(20))
def test_after_any_history_the_index_equals_a_rebuild_and_a_naive_count(seed):
    history = History(seed, size=10)
    for _ in range(15):
        # While nodes hold still, cached counts are patched and not made anew.
        history.live(history.rng.choice((1, 3, 20)), nodes_change=history.rng.random() < 0.5)
        history.check()
    history.look_ahead()
    history.check()


@pytest.mark.parametrize("seed", range(2))
def test_the_index_stays_right_as_its_arrays_grow(seed):
    history = History(seed, size=130)
    for _ in range(3):
        history.live(150, nodes_change=True)
        history.check()
        history.live(10, nodes_change=False)
        history.check()
    assert history.fleet.table.capacity > fleet_of().table.capacity


def test_counts_catch_up_after_more_changes_than_the_log_keeps():
    history = History(0, size=10)
    history.live(50, nodes_change=True)
    history.check()
    table, cursor = history.fleet.table, history.fleet.table.cursor
    history.live(20, nodes_change=False)
    while table.changed_since(cursor) is not None:
        history.put_pod()
    history.check()


def test_taints_that_never_repeat_are_forgotten_and_the_rest_still_count():
    history = History(1, size=10)
    history.live(80, nodes_change=True)
    for second in range(300):
        node = chance.node(history.rng, "n0")
        node["spec"]["taints"] = [{"key": "team", "value": str(second), "effect": "NoExecute"}]
        history.put_node(node)
    history.check()
    assert len(history.fleet.table.taint_sets) < 100


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_left_once_everything_has_gone(seed):
    history = History(seed, size=10)
    history.live(200, nodes_change=True)
    history.look_ahead()
    fleet, table = history.fleet, history.fleet.table
    for name in history.names:
        table.remove(name)
    for uid in history.uids:
        fleet.pods.remove(uid)
    assert (table.slots, table.ports, table.labels.columns, fleet.layout().pools) == (
        {},
        {},
        {},
        [],
    )
    assert (table.free, table.allocatable, fleet.pods.accelerators) == ({}, {}, {})


def test_pods_of_many_priorities_and_resources_leave_no_memory_behind():
    fleet = fleet_of(leaves({"a": 2000}))

    def come_and_go(numbers):
        for number in numbers:
            obj = pod("p", on="a-00", priority=number)
            obj["spec"]["containers"][0]["resources"]["limits"][f"example.com/r{number}"] = "1"
            add_object(fleet, obj)
            fleet.pods.remove("default/p")

    tracemalloc.start()
    come_and_go(range(1000))
    arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, NUMPY)])
    tracemalloc.stop()

    assert sum(trace.size for trace in arrays.traces) < fleet.table.capacity
