"""Runs of ranks that share a narrow domain, inside the gang's broader one."""

import pytest

from tests.admission.site import Site, edited
from tests.builders import LAYER_2, LAYER_3, deployment, job, leaves
from tests.workloads.samples import mpi_job, pytorch_job

IN_FOURS = {"level": "layer-2", "partition-size": 4, "partition-level": "layer-3"}


@pytest.fixture
def site():
    """The tighter spine has room for eight pods, but not for two fours."""
    return Site(leaves({"a": 3, "b": 5}, spine="uneven") + leaves({"c": 5, "d": 5}, spine="even"))


@pytest.mark.parametrize("build", [job, mpi_job, pytorch_job])
def test_the_domain_holds_whole_partitions(site, build):
    outcome = site.admit(build(pods=8, settings=IN_FOURS | {"min-partitions": 1}))
    assert (outcome.required, outcome.soft_pins, outcome.warned) == (
        [LAYER_2],
        [{LAYER_2: "even"}],
        [],
    )
    told = {"key": LAYER_2, "partitionSize": 4, "partitionKey": LAYER_3, "minPartitions": 1}
    assert told.items() <= outcome.gang_spec.items()


def test_a_size_alone_takes_the_narrowest_level_without_a_warning(site):
    outcome = site.admit(job(pods=8, settings={"partition-size": 4}))
    assert (outcome.required, outcome.gang_spec["partitionKey"], outcome.warned) == (
        [LAYER_2],
        LAYER_3,
        [],
    )


@pytest.mark.parametrize(
    ("pods", "settings", "words"),
    [
        (6, IN_FOURS, "4 does not divide the gang's 6 pods"),
        (1, IN_FOURS, "4 does not divide the gang's 1 pod."),
        (8, IN_FOURS | {"min-partitions": 3}, "the gang has only 2 partitions"),
        (8, IN_FOURS | {"partition-level": "layer-1"}, "layer-1 at or below the gang's level"),
        (8, {"partition-level": "layer-3"}, "Add closeranks.dev/partition-size"),
        (8, {"min-partitions": 1}, "Add closeranks.dev/partition-size"),
    ],
)
def test_partitions_that_cannot_be_formed_are_refused(site, pods, settings, words):
    outcome = site.admit(job(pods=pods, settings=settings))
    assert outcome.denied == ["invalid-partitions"]
    assert words in outcome.text


@pytest.mark.parametrize(("build", "field"), [(job, "parallelism"), (deployment, "replicas")])
def test_a_gang_in_partitions_may_be_paused_but_not_resized_unevenly(site, build, field):
    stored = site.store(build(pods=8, settings=IN_FOURS | {"min-partitions": 2}))
    assert site.admit(edited(stored, f"spec.{field}", 0), stored).denied == []
    assert site.admit(edited(stored, f"spec.{field}", 7), stored).denied == ["invalid-partitions"]


def test_a_size_that_is_still_a_placeholder_is_not_judged():
    assert Site().admit(job(pods="${NODES}", settings=IN_FOURS)).denied == []


@pytest.mark.parametrize("change", [{"partition-size": 8}, {"partition-level": "layer-4"}])
def test_partitions_that_no_domain_holds_are_said_to_have_no_effect(site, change):
    outcome = site.admit(job(pods=8, settings=IN_FOURS | change))
    assert (outcome.gang_spec, outcome.warned) == (None, ["weakened-affinity", "ignored-setting"])


def test_serving_partitions_are_kept_apart_inside_the_gangs_level(site):
    settings = {"role": "serving", "partition-size": 2}
    outcome = site.admit(deployment(settings=settings | {"level": "layer-2"}))
    assert (outcome.gang_spec["spreadKey"], outcome.warned) == (LAYER_3, [])
    assert (
        "Set closeranks.dev/level to a level above layer-3"
        in site.admit(deployment(settings=settings)).text
    )


def test_a_spread_level_with_nothing_to_spread_is_reported(site):
    assert site.admit(job(settings={"spread-level": "zone"})).warned == ["ignored-setting"]
