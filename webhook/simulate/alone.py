"""Each team's jobs again, on a fleet of the size of its share that it has to itself."""

import multiprocessing
import os
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from webhook.capacity.fleet import Fleet
from webhook.capacity.hardware import Hardware
from webhook.capacity.snapshot import add_object
from webhook.policy.shares import Amount, Share
from webhook.simulate.history import Job
from webhook.simulate.nodes import Site
from webhook.simulate.runs import Replayed
from webhook.simulate.submission import name_of, shares_of_job
from webhook.workloads.resources import POD_SLOTS


class Team(NamedTuple):
    name: str  # of its share, or of each where it has one for each kind of hardware
    owned: int
    jobs: list[Job]
    site: Site  # its own


Play = Callable[[Sequence[Job], Site], Replayed]
_work: list[tuple[Team, Play]] = []  # in a worker


def teams(jobs: Sequence[Job], site: Site) -> list[Team]:
    """Those that have jobs, and own some of the fleet."""
    if not site.context.policies.shares:
        return []
    hardware, by_name = Hardware(site.fleet), dict[str, tuple[list[Share], list[Job]]]()
    for number, job in enumerate(jobs):
        matching = shares_of_job(job, name_of(number), site.context)
        firsts = (next((s for s in matching if s.covers(t)), None) for t in hardware.accelerators)
        if shares := {share.name: share for share in firsts if share}:
            by_name.setdefault(", ".join(sorted(shares)), ([*shares.values()], []))[1].append(job)
    found = (_team(name, *each, site, hardware) for name, each in sorted(by_name.items()))
    return [team for team in found if team.owned]


@contextmanager
def playing(teams: Sequence[Team], play: Play) -> Iterator[Iterator[list[float | None]]]:
    """Gives the delay of each job of each team, or None for a job that never ran. Other processes
    work them out meanwhile, and are forked, since a fleet and its policies can't be pickled."""
    if not teams:
        yield iter(())
        return
    workers = min(len(teams), max((os.cpu_count() or 1) - 1, 1))
    with multiprocessing.get_context("fork").Pool(workers, _inherit, (teams, play)) as pool:
        yield pool.imap(_delays, range(len(teams)))


def _inherit(teams: Sequence[Team], play: Play) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    _work.extend((team, play) for team in teams)


def _delays(number: int) -> list[float | None]:
    team, play = _work[number]
    delays = {id(run.job): run.delay for run in play(team.jobs, team.site).runs}
    return [delays.get(id(job)) for job in team.jobs]


def _team(name: str, shares: list[Share], jobs: list[Job], site: Site, hardware: Hardware) -> Team:
    policies, gpus = site.context.policies, site.fleet.table.allocatable[site.hardware.resource]
    capped, slots, total = [], [], 0
    for share in shares:
        owned = 0
        for allotment in share.allotments(hardware.accelerators):
            nodes, lacking = hardware.nodes(allotment.instance_types), allotment.owned
            for slot in (each for each in _leaf_by_leaf(site) if nodes[each] and gpus[each]):
                if lacking > 0:
                    slots.append(slot)
                    lacking -= gpus.item(slot)
            owned += allotment.owned - max(lacking, 0)
        # Its last node may have more than it owns.
        amounts = dict.fromkeys(("accelerators", "limit"), Amount(Fraction(owned)))
        capped.append(share.model_copy(update={"spec": share.spec.model_copy(update=amounts)}))
        total += owned
    fleet = Fleet(policies.levels, policies.worths)
    for slot in slots:
        _copy_node(site, slot, fleet)
    context = replace(site.context, policies=replace(policies, shares=tuple(capped)), fleet=fleet)
    context.workloads, context.shares_by_namespace = {}, {}
    own = site.hardware._replace(nodes=len(slots), gpus=total)
    return Team(name, total, jobs, site._replace(context=context, fleet=fleet, hardware=own))


def _leaf_by_leaf(site: Site) -> Iterator[int]:
    """The largest first, which is the best shape that a share could have."""
    table, domains = site.fleet.table, site.domains()
    sizes = Counter(domains.values())
    for name in sorted(
        table.slots, key=lambda n: (-sizes[domains.get(n, ())], domains.get(n, ()), n)
    ):
        yield table.slots[name]


def _copy_node(site: Site, slot: int, fleet: Fleet) -> None:
    """A job asks for nothing else, and it tolerates the taints that are left out."""
    table = site.fleet.table
    has = {name: table.allocatable[name].item(slot) for name in (site.hardware.resource, POD_SLOTS)}
    metadata = {"name": table.names[slot], "labels": table.labels.of(slot)}
    add_object(fleet, {"kind": "Node", "metadata": metadata, "status": {"allocatable": has}})
