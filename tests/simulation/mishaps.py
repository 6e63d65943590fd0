"""What goes wrong in a history, and what owners do to their work. All of it passes."""

import random
from collections.abc import Callable
from functools import partial
from typing import get_args

from tests.simulation.cluster import OUTAGE, Cluster
from tests.simulation.model import Node, Workload
from tests.simulation.writer import Verb, Write
from webhook.workloads.objects import Json

Mishap = Callable[[Cluster, random.Random], None]
Rule = Callable[[Write], str | None]


class Refusals:
    """The rules by which the API server refuses our writes, each for a while."""

    def __init__(self, cluster: Cluster) -> None:
        self.rules: list[Rule] = []
        self.outages = 0
        self._cluster = cluster
        cluster.refused_write = self._answer

    def outage(self, cluster: Cluster, chance: random.Random) -> None:
        verbs = chance.sample(get_args(Verb), chance.choice([1, 2, 7]))
        share, seconds = chance.choice([0.3, 1]), chance.uniform(0, 40)
        self.outages += 1
        cluster.after(seconds, lambda: setattr(self, "outages", self.outages - 1))
        self._add(
            lambda w: OUTAGE if w.verb in verbs and chance.random() < share else None, seconds
        )

    def denial(self, cluster: Cluster, chance: random.Random) -> None:
        """An admission rule against one workload."""
        if workload := _some(cluster, chance):
            name = workload.name
            verbs = chance.choice([["release"], ["nominate"], ["suspend", "evict"], ["resume"]])
            verbs = chance.choice([verbs, verbs, ["record"], get_args(Verb)])
            cluster.note(f"{' and '.join(verbs)} of {name} is denied")
            self._add(
                lambda w: "denied" if w.workload == name and w.verb in verbs else None,
                chance.uniform(5, 200),
            )

    def death(self, cluster: Cluster, chance: random.Random) -> None:
        """Of the leader, between two of its next writes."""
        verbs = chance.choice([get_args(Verb), ["release"], ["nominate", "suspend", "evict"]])
        writes_left = chance.randint(0, 5)

        def die_midway(write: Write) -> None:
            nonlocal writes_left
            if write.verb in verbs and (writes_left := writes_left - 1) == -1:
                cluster.after(0, partial(cluster.fail_over, chance.choice([0, 12])))

        self.rules.append(die_midway)

    def _add(self, rule: Rule, seconds: float) -> None:
        self.rules.append(rule)
        self._cluster.after(seconds, partial(self.rules.remove, rule))

    def _answer(self, write: Write) -> str | None:
        return next(filter(None, [rule(write) for rule in self.rules]), None)


def _some(
    cluster: Cluster, chance: random.Random, suits: Callable[[Workload], object] = bool
) -> Workload | None:
    found = [each for each in cluster.workloads if not each.finished and suits(each)]
    return chance.choice(found) if found else None


# Owners


def roll(cluster: Cluster, chance: random.Random) -> None:
    if workload := _some(cluster, chance, lambda w: w.kind != "Job" and w.is_whole):
        cluster.note("it is rolled")
        cluster.roll(workload)


def hold(cluster: Cluster, chance: random.Random) -> None:
    def resume(workload: Workload, control: Json) -> None:
        cluster.note("its hold is lifted", workload)
        cluster.lift(control)

    if workload := _some(cluster, chance, lambda w: w.gated):
        cluster.note("it is held", workload)
        control = cluster.control(workload, "Hold")
        cluster.after(chance.choice([0.5, 20, 200]), partial(resume, workload, control))


def requeue(cluster: Cluster, chance: random.Random) -> None:
    if workload := _some(cluster, chance, lambda w: w.gated and w.is_whole):
        cluster.note("it is requeued", workload)
        cluster.requeue(workload)


def suspend(cluster: Cluster, chance: random.Random) -> None:
    """A Job that closeranks has suspended, if there is one."""

    def resume(job: Workload) -> None:
        assert job.suspended, f"{job.name} was suspended by its owner, and closeranks resumed it"
        cluster.note("it is resumed", job)
        cluster.set_suspended(job, False)

    ours = _some(cluster, chance, lambda w: w.requeued)
    if job := ours or _some(cluster, chance, lambda w: w.kind == "Job" and not w.suspended):
        cluster.note("it is suspended", job)
        cluster.set_suspended(job, True)
        cluster.after(chance.choice([0.5, 20, 100]), partial(resume, job))


def edit(cluster: Cluster, chance: random.Random) -> None:
    if workload := _some(cluster, chance):
        setting = chance.choice(["time_limit", "min_runtime"])
        workload.spec[setting] = chance.choice([0, 10, 100])
        cluster.note(f"its {setting} is edited", workload)
        cluster.update(workload)


def scale_down(cluster: Cluster, chance: random.Random) -> None:
    if workload := _some(cluster, chance, lambda w: w.kind != "Job" and w.size > 2):
        workload.size -= workload.gang_spec.partition_size or 1
        cluster.note("it is scaled down", workload)
        cluster.update(workload)


def lose_a_pod(cluster: Cluster, chance: random.Random) -> None:
    if cluster.pods:
        pod = chance.choice(list(cluster.pods.values()))
        cluster.note(f"{pod.uid} is lost")
        chance.choice([cluster.end, cluster.delete])(pod)


# The control plane


def resign(cluster: Cluster, chance: random.Random) -> None:
    cluster.resign(chance.uniform(0, 15))


def lag(cluster: Cluster, chance: random.Random) -> None:
    replica = cluster.replica
    replica.lag = chance.uniform(1, 8)
    cluster.after(chance.uniform(5, 30), lambda: setattr(replica, "lag", 0))


def lose_kube_scheduler(cluster: Cluster, chance: random.Random) -> None:
    cluster.kube_scheduler.leave(chance.choice([15, 60, 200]))


# Nodes


def _spoil(
    field: str, value: bool, longest: float, cluster: Cluster, chance: random.Random
) -> None:
    def change(node: Node, to: bool) -> None:
        setattr(node, field, to)
        if node.name in cluster.nodes:
            cluster.put_node(node)

    node = chance.choice(list(cluster.nodes.values()))
    change(node, value)
    cluster.after(chance.uniform(1, longest), partial(change, node, not value))


cordon = partial(_spoil, "cordoned", True, 40)
lose_contact = partial(_spoil, "ready", False, 200)
refuse_pods = partial(_spoil, "refuses", True, 200)


def lose_a_node(cluster: Cluster, chance: random.Random) -> None:
    if len(cluster.nodes) > 1:
        node = chance.choice(list(cluster.nodes.values()))
        cluster.delete_node(node.name)
        cluster.after(chance.uniform(1, 40), partial(cluster.put_node, node))


def intrude(cluster: Cluster, chance: random.Random) -> None:
    """On a host that has been assigned, if there is one."""
    assigned = [
        pod.assignment.host for pod in cluster.pods.values() if pod.assignment and not pod.node
    ]
    for node in [*assigned, *cluster.nodes]:
        if node in cluster.nodes and not cluster.used[node]:
            cluster.after(chance.uniform(1, 40), partial(cluster.end, cluster.intrude(node)))
            return
