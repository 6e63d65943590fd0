"""What one review will take on. benchmarks/costly.py measures what it then costs."""

from functools import partial

import msgspec
import pytest

from tests.admission.site import Site, edited, on_nodes, one_of
from tests.builders import job, leaves, policy
from tests.server.reviews import review
from webhook.admission.decide import decide
from webhook.admission.limits import MOST_ANNOTATIONS, MOST_CONSTRAINTS, MOST_MAPS
from webhook.fit import search
from webhook.server.admit import admit
from webhook.server.metrics import Metrics
from webhook.workloads.workload import MOST_ROLES

COSTLY = "lists.range(100).all(a, lists.range(100).all(b, a + b >= 0))"


def job_set(roles, gpus=lambda number: 1):
    jobs = [
        {"name": f"r{n}", "template": {"spec": job(pods=2, gpus=gpus(n))["spec"]}}
        for n in range(roles)
    ]
    head = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "big"}}
    return head | {"spec": {"replicatedJobs": jobs}}


def annotated(count):
    return job(settings={f"levle-{n}": "x" for n in range(count)})


def selecting(count):
    return job(
        affinity=on_nodes(*({"matchExpressions": [one_of("a", str(n))]} for n in range(count - 2)))
    )


def with_variables(count):
    return edited(job(), "spec.template.spec.containers.0.env", [{"name": "A"}] * (count - 6))


@pytest.mark.parametrize(
    ("build", "limit", "named"),
    [
        (job_set, MOST_ROLES, "128 pod templates"),
        (annotated, MOST_ANNOTATIONS, "64 annotations"),
        (selecting, MOST_CONSTRAINTS, "1,000 node selectors"),
        (with_variables, MOST_MAPS, "12,000 maps"),
    ],
)
def test_past_a_limit_comes_a_refusal_that_names_it(build, limit, named):
    site, within, beyond = Site(), build(limit - 1), build(limit + 1)

    assert not site.admit(within).denied
    for outcome in (site.admit(beyond), site.validate(beyond)):
        assert (outcome.denied, outcome.changed) == (["too-large"], False)
        assert named in outcome.text
    assert not site.admit(edited(beyond, "metadata.labels", {"a": "b"}), beyond).denied
    assert not Site(None, policy("default", mode="audit")).admit(beyond).denied


def test_a_review_that_is_too_short_to_be_counted_cannot_hold_too_many_maps():
    densest = edited(job(), "spec.template.spec.containers.0.args", ["{"] * MOST_MAPS)
    body = msgspec.json.encode(review(object=densest))

    outcome, answer = admit("mutate", partial(decide, context=Site().context), body, Metrics())

    assert (outcome, b"12,000 maps" in answer) == ("denied", True)


def test_all_expressions_share_one_budget():
    def site(count, **spec):
        rules = [{"name": f"r{n}", "require": COSTLY, "message": "No."} for n in range(count)]
        return Site(None, policy(rules=rules, **spec))

    assert not site(1).admit(job()).denied
    assert "too-costly" in site(40).admit(job()).denied
    assert not site(40, mode="warn").admit(job()).denied


def test_a_policy_isnt_escaped_by_using_up_the_budget_before_its_when():
    first = [policy(f"p{n}", priority=9, match={"when": f"!{COSTLY}"}) for n in range(6)]
    last = policy(
        match={"when": COSTLY}, rules=[{"name": "no", "require": "false", "message": "No."}]
    )

    assert Site(None, *first, last).admit(job()).denied == ["too-costly"]


def test_unlike_roles_are_not_packed_into_leaves_that_lack_the_gpus_in_all(monkeypatch):
    site, packed, pack = Site(leaves({f"l{n}": 4 for n in range(50)})), [], search.pack
    monkeypatch.setattr(search, "pack", lambda *given: packed.append(given) or pack(*given))

    outcome = site.admit(job_set(24, lambda number: 1 + number % 8))

    assert outcome.warned == ["wider-level"]
    assert len(packed) <= 3
