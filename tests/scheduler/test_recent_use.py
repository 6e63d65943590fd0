import pytest

from webhook.scheduler.recent_use import HALF_LIFE_SECONDS as WEEK
from webhook.scheduler.recent_use import RecentUse, accounts

TEAM, ADA = accounts("vision", "lab", "ada", "p5")


def test_use_grows_towards_what_is_held_and_halves_in_a_week():
    use = RecentUse()
    use.hold(TEAM, 8, 0)
    use.hold(TEAM, 0, WEEK)

    assert [use.of(TEAM, weeks * WEEK) for weeks in (1, 2)] == [4, 2]
    assert use.of(ADA, WEEK) == 0


def test_a_new_leader_that_reads_the_past_agrees_with_one_that_saw_it():
    old, new, past = RecentUse(), RecentUse(), RecentUse()
    for accelerators, at in ((8, 0), (24, 1000), (16, 50_000)):
        old.hold(TEAM, accelerators, at)
    new.hold(TEAM, 16, 90_000)
    past.add(TEAM, 16, 1000, 90_000)
    past.add(TEAM, 8, 0, 50_000)

    new.include(past)

    assert new.of(TEAM, WEEK) == pytest.approx(old.of(TEAM, WEEK))
