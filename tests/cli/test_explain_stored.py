"""What `explain` makes of a stored workload, its pods and its Gang."""

import click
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
from webhook.views.gangs import GangPods
from webhook.workloads.kinds.batch import JOB

POLICIES = load_policies(None)
NOW = 1_800_000_000
FAILED = {"type": "Failed", "status": "True", "message": "Job has reached the backoff limit"}


def as_pod_of(stored, rank):
    metadata = stored["spec"]["template"]["metadata"]
    own = {"name": f"train-{rank}", "namespace": "team", "uid": str(rank)}
    labels = metadata["labels"] | {JOB.run_label: "uid"}
    return {"kind": "Pod", "metadata": metadata | own | {"labels": labels}}


def running(name, node, hours=0, gpus=8):
    """The pod of a Job in `research` that started at NOW."""
    found = pod(f"{name}-{node}", on=node, gpus=gpus, activeDeadlineSeconds=hours * 3600)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    found["metadata"] |= {"namespace": "research", "ownerReferences": [owner]}
    return found | {"status": {"phase": "Running", "startTime": "2027-01-15T08:00:00Z"}}


def explain(*states, gang=None, edit=lambda obj: None, events=(), nodes=True, others=()):
    """A Job of four, with a pod in each of `states`. `gang` is its Gang's status."""
    fleet = Fleet(POLICIES.levels)
    for each in leaves({"a": 4, "b": 4}):
        add_object(fleet, each)
    stored = decide(Request(job(namespace="team"), "team"), Context(POLICIES, fleet)).object
    stored["metadata"]["uid"] = "uid"
    edit(stored)
    workload = POLICIES.kinds.read(stored)
    evidence = Evidence(workload, events=list(events), fleet=fleet if nodes else None, gangs={})
    evidence.gang_pods, evidence.neighbours = GangPods(POLICIES.kinds), list(others)
    for each in others:
        add_object(fleet, each, evidence.gang_pods.see)
    for rank, state in enumerate(states):
        gated = {"schedulingGates": [{"name": "closeranks.dev/gang"}]}
        where = gated if state == "Gated" else {"on": f"a-0{rank}"}
        member = pod(f"train-{rank}", labels={workload.kind.run_label: "uid"}, **where)
        member["metadata"]["uid"] = str(rank)
        if others:  # the search reads what admission gave its pods
            member = as_pod_of(stored, rank) | {"spec": stored["spec"]["template"]["spec"] | gated}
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
        expected_start=status.timestamp(NOW + 3 * 3600 - 70),
        reservations=(room,),
    )
    text = render(explain(*["Gated"] * 4, gang=waiting), NOW)
    assert "number 3 in the queue, expected to start by 10:59 UTC (in 2h59m) at the latest" in text
    assert text.count("The room is reserved.") == 1
    assert "Room on a-00, a-01 for 2 pods when its turn comes" in text
    assert "release --all" not in text


def behind(kept, **more):
    """Leaf b has the fewest pods, and those of leaf a end first."""
    others = [running("long", "b-00"), running("sweep", "a-00", 1), running("sweep", "a-01", 1)]
    others.append(running("eval", "a-02", 2))
    room = ReservedRoom(reason=Reason.QUEUED, ranks=(0, 1, 2, 3), hosts=kept, requests={})
    gang = Status(phase=Phase.WAITING, waiting_pods=4, reservations=(room,) * bool(kept))
    text = render(explain(*["Gated"] * 4, gang=gang, others=others, **more), NOW)
    return " ".join(click.unstyle(text).split())


def test_behind_names_the_workloads_in_the_room_that_is_kept_and_when_they_end():
    leaf = tuple(f"a-0{number}" for number in range(4))
    assert (
        "Behind 2 Jobs of research in layer-3 domain a, where room is kept for it. "
        "The last should end by 10:00 UTC (in 2h). WORKLOAD PODS ACCELERATORS PRIORITY ENDS BY "
        "research/Job/eval 1 8 0 10:00 UTC (in 2h) research/Job/sweep 2 16 0 09:00 UTC (in 1h)"
    ) in behind(leaf)
    assert "Behind 2 Jobs of research in the room that is kept for it, and" in behind(
        leaf, nodes=False
    )
    assert (
        "Behind 1 Job of research, whose leaving would make room in layer-3 domain b. "
        "It has no time limit."
    ) in behind(())


def test_with_no_gang_the_latest_event_stands_in():
    events = [
        {"source": {"component": "closeranks"}, "lastTimestamp": time, "message": message}
        for time, message in (("2027-01-02T00:00:00Z", "New."), ("2027-01-01T00:00:00Z", "Old."))
    ]
    account = explain(*["Gated"] * 4, events=events)
    assert account.gangs[0].waits == [
        "closeranks' scheduling gate holds 4 pods. Its latest Event says: New."
    ]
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
        ["It was released at layer-3.", f"{asker} now {request}"],
    )


def test_the_domain_is_the_one_that_it_was_released_into():
    released = Status(phase=Phase.RUNNING, domain="b", topology_key=LAYER_3)
    assert (explain().domain.value, explain(gang=released).domain.value) == ("a", "b")
