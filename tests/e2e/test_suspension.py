"""Whose a suspension is, as a real API server shows each kind of write to the webhook."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.admission.site import edited, with_setting
from tests.builders import deployment, job
from tests.harness import wait_for
from tests.harness.client import Client, Refused
from tests.harness.gangs import note

OURS = {"spec": {"suspend": True}, "metadata": {"annotations": {"closeranks.dev/requeued": "true"}}}
SUSPEND = {"spec": {"suspend": True}}
FORGED = "closeranks.dev/requeued=forged"
MANIFEST = job(pods=1, gpus=0, spec={"manualSelector": True}, labels={"app": "train"})
MANIFEST["spec"]["selector"] = {"matchLabels": {"app": "train"}}
SUSPENDED = edited(MANIFEST, "spec.suspend", True)
LABELLED = edited(MANIFEST, "metadata.labels.team", "vision")


@pytest.fixture(scope="module")
def shared_closeranks(control_plane, shared_closeranks):
    """With no leader, which would resume the Job before a test could look."""
    held = {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}
    control_plane.patch("Lease", held, "closeranks", "kube-public")
    wait_for(lambda: not shared_closeranks.replicas[0].metric("leader"), "it to resign")
    return shared_closeranks


@pytest.fixture
def requeued(stage):
    """closeranks has the administrator's credentials here."""
    stored = stage.cluster.patch(stage.apply(MANIFEST), OURS)
    assert note(stage.cluster, stored, "requeued")
    return stored


def controller(stage):
    stage.kubectl("create", "serviceaccount", "robot")
    account = f"--serviceaccount={stage.namespace}:robot"
    stage.kubectl("create", "rolebinding", "robot", "--clusterrole=cluster-admin", account)
    client = Client(stage.cluster.port, stage.cluster.token_for("robot", stage.namespace))
    client.tls = stage.cluster.tls
    may = ("auth", "can-i", "patch", "jobs", f"--as=system:serviceaccount:{stage.namespace}:robot")
    wait_for(lambda: stage.kubectl(*may, check=False).returncode == 0, "its rights")
    return client


def live_copy(stage):
    copy = edited(stage.cluster.get(MANIFEST, namespace=stage.namespace), "metadata.labels.x", "y")
    del copy["metadata"]["managedFields"], copy["metadata"]["resourceVersion"]
    return copy


@pytest.mark.parametrize(
    ("command", "manifest"),
    [
        (["patch", "job/train", "-p", json.dumps(SUSPEND)], None),
        (["apply", "--filename=-"], SUSPENDED),
        (["apply", "--filename=-", "--server-side", "--field-manager=flux"], SUSPENDED),
        (["replace", "--filename=-"], SUSPENDED),
        (["annotate", "job/train", "closeranks.dev/requeued-"], None),
    ],
    ids=["patch", "apply", "server-side", "replace", "annotate"],
)
def test_an_owner_who_suspends_it_too_has_the_suspension(stage, requeued, command, manifest):
    assert "The suspension is now yours" in stage.kubectl(*command, input=manifest).stderr
    assert stage.cluster.get(requeued)["spec"]["suspend"]
    assert note(stage.cluster, requeued, "requeued") is None


def test_no_other_write_leaves_it_suspended_for_good(stage, requeued):
    robot, server_side = controller(stage), ("--server-side", "--field-manager=flux")
    wipe = [
        {"op": "replace", "path": "/metadata/annotations", "value": {"synced": "now"}},
        {"op": "add", "path": "/metadata/finalizers", "value": ["example.com/sync"]},
    ]
    for number, write in enumerate(
        [
            lambda: stage.kubectl("label", "job/train", "tier=1"),
            lambda: stage.kubectl("label", "--overwrite", "job/train", "tier=1"),
            lambda: stage.apply(LABELLED),
            lambda: stage.apply(LABELLED, *server_side),
            lambda: stage.apply(LABELLED, *server_side),
            lambda: stage.kubectl("annotate", "--overwrite", "job/train", FORGED),
            lambda: robot.patch(requeued, wipe),
            lambda: robot.patch(requeued, {"metadata": {"finalizers": None}}),
            lambda: stage.apply(live_copy(stage)),
            lambda: stage.apply(live_copy(stage), *server_side),
        ]
    ):
        write()
        assert note(stage.cluster, requeued, "requeued") == "true", number


@pytest.mark.parametrize("suspends", [True, False])
def test_a_patch_that_may_suspend_it_too_takes_effect_once_closeranks_has_resumed_it(
    stage, shared_closeranks, requeued, suspends
):
    def denials():
        return shared_closeranks.replicas[0].metric("denials_total", rule="requeued") or 0

    patch, before = {"metadata": {"labels": {"a": "b"}}, **(SUSPEND if suspends else {})}, denials()

    with ThreadPoolExecutor(1) as pool:
        patching = pool.submit(stage.kubectl, "patch", "job/train", "-p", json.dumps(patch))
        wait_for(lambda: denials() > before, "kubectl to be put off")
        stage.cluster.patch(requeued, {"spec": {"suspend": False}})
        patching.result()

    stored = stage.cluster.get(requeued)
    assert (stored["spec"]["suspend"], stored["metadata"]["labels"]["a"]) == (suspends, "b")
    assert note(stage.cluster, requeued, "requeued") is None


def test_a_service_account_that_suspends_it_too_is_asked_to_try_again(stage, requeued):
    with pytest.raises(Refused, match=r"^429: .*Try again shortly"):
        controller(stage).patch(requeued, SUSPEND)


def test_an_owners_resume_drops_the_annotation(stage, requeued):
    stage.kubectl("patch", "job/train", "-p", '{"spec":{"suspend":false}}')
    assert note(stage.cluster, requeued, "requeued") is None


def test_a_tenant_cannot_set_it(stage):
    for manifest in (edited(SUSPENDED, "metadata.name", "new"), deployment(gpus=0)):
        stored = stage.create(with_setting(manifest, "requeued", "true"))
        assert "Only closeranks sets" in stage.cluster.warnings[0]
        assert note(stage.cluster, stored, "requeued") is None
    stored, robot = stage.create(MANIFEST), controller(stage)

    with pytest.raises(Refused, match="Only closeranks sets"):
        robot.patch(stored, OURS, fieldManager="closeranks")
    robot.patch(stored, OURS)

    assert note(stage.cluster, stored, "requeued") is None
