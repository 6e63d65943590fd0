"""The scheduler over random histories. invariants.py and harm.py in tests/simulation/ say what must
hold. `HISTORIES=5000 pytest tests/scheduler/test_simulation.py` runs more of them."""

from collections import Counter

import pytest
from msgspec.structs import replace

from tests.simulation.histories import check_changes_of_leader, check_history
from tests.simulation.results import HISTORIES, assert_caught, results
from webhook.scheduler import scheduler
from webhook.scheduler.actions import allocate
from webhook.scheduler.eviction import carrying_out, choice
from webhook.scheduler.gang import progress
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.status import Reason

BATCH = 50


@pytest.mark.parametrize("first", range(0, HISTORIES, BATCH))
def test_the_invariants_hold_in_random_histories(first):
    seen = sum(results(check_history, range(first, first + BATCH)), Counter())

    assert seen["Release"] > 5 * BATCH
    assert seen["Preemption"] > BATCH / 2


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(340, id="two sets of victims take turns on claimed devices"),
        pytest.param(504, id="Pending pods take claimed devices as they come free"),
        pytest.param(454, id="a nomination is withdrawn and made again"),
        pytest.param(766, id="a replacement wants the room of a preemptor of its priority"),
        pytest.param(3947, id="one preemptor wants the free part of another's room"),
        pytest.param(2133, id="other room comes free during a preemption"),
        pytest.param(4019, id="a gang is released before its victims are stopped"),
        pytest.param(3782, id="the eviction of an overrun meets an outage"),
        pytest.param(1496, id="a gang is spared while its release is still being sent"),
        pytest.param(1842, id="the victims of a later stage can't be stopped"),
        pytest.param(2853, id="a first stage fits on another host of the plan"),
        pytest.param(3085, id="a later stage preempts in kept room"),
        pytest.param(589, id="waiting gangs take the quota of a lost pod"),
        pytest.param(860, id="a rollout is refused behind kept room"),
        pytest.param(3405, id="a Deployment loses a pod after it is scaled down"),
        pytest.param(6915, id="two released pods have lost their hosts to a higher priority"),
        pytest.param(7526, id="a new leader finds a released pod in room kept for another"),
        pytest.param(8698, id="a preemptor is released onto other hosts than it was nominated for"),
        pytest.param(8972, id="an outage meets an eviction that is half done"),
        pytest.param(13501, id="a preemptor loses its room before an eviction is sent again"),
    ],
)
def test_the_invariants_hold_when(seed):
    check_history(seed)


@pytest.mark.parametrize("first", range(0, HISTORIES, BATCH))
def test_a_change_of_leader_at_any_step_gives_the_same_end_as_none(first):
    seeds = range(first, first + BATCH // 5)

    assert sum(results(check_changes_of_leader, seeds)) > 2 * len(seeds)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(94, id="it reads a preemptor before its victims"),
        pytest.param(65, id="a preemptor may widen before its victims have ended"),
        pytest.param(439, id="a start waits for its own earlier pods to end"),
    ],
)
def test_a_change_of_leader_changes_nothing_when(seed):
    check_changes_of_leader(seed)


@pytest.mark.parametrize(
    ("forgotten", "complaint", "first"),
    [(Reason.RELEASED, "over capacity", 0), (Reason.REPLACEMENT, "takes the room of", 354)],
)
def test_a_scheduler_that_ignores_its_ledger_is_caught(monkeypatch, forgotten, complaint, first):
    usage = Ledger.usage
    monkeypatch.setattr(
        Ledger,
        "usage",
        lambda self, why, gangs: usage(self, why, () if why is forgotten else gangs),
    )

    assert_caught(complaint, first=first)


def test_a_scheduler_that_releases_part_of_a_gang_is_caught(monkeypatch):
    release = allocate.release

    def all_but_the_last(session, gang, ranks, assignment, **options):
        fewer = assignment._replace(hosts=assignment.hosts[:-1] or assignment.hosts)
        return release(session, gang, ranks[:-1] or ranks, fewer, **options)

    monkeypatch.setattr(allocate, "release", all_but_the_last)

    assert_caught("starts in part")


def test_a_scheduler_that_leaves_its_victims_room_to_anyone_is_caught(monkeypatch):
    monkeypatch.setattr(carrying_out.Evictions, "_nominations", lambda *_: iter(()))

    assert_caught("started in the room of", first=15)


def test_a_scheduler_whose_preemptor_never_starts_is_caught(monkeypatch):
    start = allocate.start

    def unless_it_has_preempted(session, gang, *given, **options):
        if not gang.state.eviction:
            start(session, gang, *given, **options)

    monkeypatch.setattr(allocate, "start", unless_it_has_preempted)

    assert_caught("which has not started", first=3)


def test_a_scheduler_that_stops_all_that_it_may_is_caught(monkeypatch):
    cheapest = choice._Search.cheapest

    def everyone(search, allowed):
        return (found := cheapest(search, allowed)) and (found[0], allowed)

    monkeypatch.setattr(choice._Search, "cheapest", everyone)

    assert_caught("could be spared")


def test_a_scheduler_that_forgets_that_a_gang_has_served_is_caught(monkeypatch):
    of_run = progress.of_run
    monkeypatch.setattr(
        progress, "of_run", lambda gang, now: None if gang.placed else of_run(gang, now)
    )

    assert_caught("has served, and is evicted as a failed start", first=12)


def test_a_leader_that_ignores_the_stored_lifecycle_is_caught(monkeypatch):
    from_gang = scheduler.from_gang

    def without_its_past(gang, *given):
        blank = type(gang.status)(phase=gang.status.phase)
        return from_gang(replace(gang, status=blank), *given)

    monkeypatch.setattr(scheduler, "from_gang", without_its_past)

    assert_caught("with one leader", check_changes_of_leader)
