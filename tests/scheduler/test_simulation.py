"""The scheduler over random histories. tests/simulation/invariants.py says what must hold."""

import pytest

from tests.simulation.histories import check_history
from webhook.scheduler import scheduler
from webhook.scheduler.actions import allocate
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.status import Reason

BATCH = 250


@pytest.mark.parametrize("first", range(0, 2000, BATCH))
def test_the_invariants_hold_in_random_histories(first):
    released = 0
    for seed in range(first, first + BATCH):
        try:
            released += check_history(seed)
        except AssertionError as broken:
            broken.add_note(f"in check_history({seed})")
            raise

    assert released > 5 * BATCH


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(3064, id="a nominated pod gets the room that is cleared for it"),
        pytest.param(3377, id="a partition that a leader left half released stays whole"),
        pytest.param(3425, id="a rollout that has just begun is not put back"),
    ],
)
def test_the_invariants_hold_in_rare_histories(seed):
    assert check_history(seed)


@pytest.mark.parametrize(
    ("forgotten", "complaint"),
    [(Reason.RELEASED, "over capacity"), (Reason.REPLACEMENT, "takes the room of")],
)
def test_a_scheduler_that_ignores_its_ledger_is_caught(monkeypatch, forgotten, complaint):
    usage = Ledger.usage
    monkeypatch.setattr(
        Ledger,
        "usage",
        lambda self, why, gangs: usage(self, why, () if why is forgotten else gangs),
    )

    with pytest.raises(AssertionError, match=complaint):
        list(map(check_history, range(BATCH)))


def test_a_leader_that_ignores_the_gang_objects_is_caught(monkeypatch):
    from_gang = scheduler.from_gang
    monkeypatch.setattr(scheduler, "from_gang", lambda *given: (from_gang(*given)[0], {}, 0))

    with pytest.raises(AssertionError, match="takes the room of"):
        list(map(check_history, range(8 * BATCH)))


def test_a_scheduler_that_releases_part_of_a_gang_is_caught(monkeypatch):
    release = allocate.release

    def all_but_the_last(session, gang, ranks, assignment, **options):
        fewer = assignment._replace(hosts=assignment.hosts[:-1] or assignment.hosts)
        return release(session, gang, ranks[:-1] or ranks, fewer, **options)

    monkeypatch.setattr(allocate, "release", all_but_the_last)

    with pytest.raises(AssertionError, match="starts in part"):
        list(map(check_history, range(BATCH)))
