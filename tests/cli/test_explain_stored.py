"""What `explain` makes of a stored workload, its pods and its Gang."""

import pytest

from tests.builders import LAYER_2, LAYER_3, job, leaves, pod
from webhook.admission.context import Context
from webhook.admission.decide import decide
from webhook.admission.request import Request
from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import add_object
from webhook.explain.accounts import Evidence, explain_stored
from webhook.explain.text import render
from webhook.policy.loading import load_policies
from webhook.scheduler import status
from webhook.scheduler.status import Gang, Phase, Reason, ReservedRoom, Spec, Status

POLICIES = load_policies(None)
NOW = 1_800_000_000
FAILED = {"type": "Failed", "status": "True", "message": "Job has reached the backoff limit"}


def explain(*states, gang=None, edit=lambda obj: None, events=(), nodes=True):
    """A Job of four, with a pod in each of `states`. `gang` is its Gang's status."""
    fleet = Fleet(POLICIES.levels)
    for each in leaves({"a": 4, "b": 4}):
        add_object(fleet, each)
    stored = decide(Request(job(namespace="team"), "team"), Context(POLICIES, fleet)).object
    stored["metadata"]["uid"] = "uid"
    edit(stored)
    workload = POLICIES.kinds.read(stored)
    evidence = Evidence(workload, events=list(events), fleet=fleet if nodes else None, gangs={})
    for rank, state in enumerate(states):
        gated = {"schedulingGates": [{"name": "closeranks.dev/gang"}]}
        where = gated if state == "Gated" else {"on": f"a-0{rank}"}
        member = pod(f"train-{rank}", labels={workload.kind.run_label: "uid"}, **where)
        member["metadata"]["uid"] = str(rank)
        evidence.pods.append(member | {"status": {"phase": state}})
    if gang:
        owner = status.WorkloadReference(
            api_version="batch/v1", kind="Job", name="train", uid="uid"
        )
        spec = Spec(workload=owner, size=4, label="job-train", run="uid")
        evidence.gangs["job-train-1"] = Gang(namespace="team", spec=spec, status=gang)
    return explain_stored(evidence, Context(POLICIES, evidence.fleet))


@pytest.mark.parametrize(
    ("pods", "phase", "state"),
    [
        (["Running"] * 4, Phase.RUNNING, "placed"),
        (["Running"] * 4, None, "placed"),
        (["Running", "Succeeded", "Succeeded", "Succeeded"], Phase.RUNNING, "placed"),
        (["Running"] * 4, Phase.DEGRADED, "degraded"),
        (["Running"] * 2, None, "degraded"),
        (["Running", "Running", "Running", "Failed"], Phase.RUNNING, "degraded"),
        (["Running"] * 2, Phase.STUCK, "stuck"),
        (["Running", "Running", "Running", "Gated"], Phase.STUCK, "waiting"),
        (["Succeeded"] * 4, None, "finished"),
        ([], Phase.DEGRADED, "no-pods"),
    ],
)
def test_only_a_whole_gang_is_placed(pods, phase, state):
    assert explain(*pods, gang=phase and Status(phase=phase)).state == state


@pytest.mark.parametrize(
    ("edit", "condition", "why"),
    [
        (lambda obj: obj["spec"].update(suspend=True), "suspended", "It is suspended"),
        (lambda obj: obj.update(status={"conditions": [FAILED]}), "failed", "the backoff limit."),
    ],
)
def test_suspended_is_told_from_failed(edit, condition, why):
    account = explain(edit=edit)
    assert (account.state, account.condition) == ("no-pods", condition)
    assert why in account.why[0]
    assert condition in render(account, NOW).splitlines()[0]


def test_a_wait_is_told_in_the_gangs_words_with_its_place_and_its_room():
    room = ReservedRoom(reason=Reason.QUEUED, ranks=(0, 1), hosts=("a-00", "a-01"), requests={})
    waiting = Status(
        phase=Phase.WAITING,
        message="The room is reserved.",
        position=3,
        waiting_pods=4,
        expected_start=status.timestamp(NOW + 600),
        reservations=(room,),
    )
    text = render(explain(*["Gated"] * 4, gang=waiting), NOW)
    assert "Waiting, number 3 in the queue, expected to start in 10m (gang/job-train-1)" in text
    assert text.count("The room is reserved.") == 1
    assert "Room on a-00, a-01 for 2 pods when its turn comes" in text
    assert "release --all" not in text


def test_with_no_gang_the_latest_event_stands_in():
    events = [
        {"source": {"component": "closeranks"}, "lastTimestamp": time, "message": message}
        for time, message in (("2027-01-02T00:00:00Z", "New."), ("2027-01-01T00:00:00Z", "Old."))
    ]
    account = explain(*["Gated"] * 4, events=events)
    assert account.gangs[0].waits == ["closeranks holds 4 pods. Its latest Event says: New."]
    assert "It has no Gang yet" in account.notes[0]


@pytest.mark.parametrize("nodes", [True, False])
def test_a_new_annotation_justifies_only_the_level_that_follows_it(nodes):
    def level(**fields):
        def broaden(obj):
            obj["metadata"]["annotations"]["closeranks.dev/level"] = "layer-2"

        return explain(gang=Status(**fields), edit=broaden, nodes=nodes).level

    followed = level(phase=Phase.WAITING)
    kept = level(phase=Phase.RUNNING, topology_key=LAYER_3, start_time=status.timestamp(NOW))

    asker, request = "Its annotation closeranks.dev/level", "asks for the level layer-2."
    assert (followed.key, followed.why) == (LAYER_2, [f"{asker} {request}"])
    assert (kept.key, kept.why) == (
        LAYER_3,
        ["It was settled at layer-3.", f"{asker} now {request}"],
    )


def test_the_domain_is_the_one_that_it_was_released_into():
    released = Status(phase=Phase.RUNNING, domain="b", topology_key=LAYER_3)
    assert (explain().domain.value, explain(gang=released).domain.value) == ("a", "b")
