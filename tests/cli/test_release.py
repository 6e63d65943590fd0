"""`release`, against a real API server with no closeranks running."""

import pytest

from tests import builders
from tests.admission.site import REQUIRED, Site, edited
from tests.harness import wait_for
from tests.harness.crds import install_crds
from tests.harness.gangs import GATE, await_running, create_all, is_gated, pods_of, uids
from tests.manifests.samples import closeranks
from tests.workloads.samples import job_set, mpi_job, pytorch_job

OTHER_GATE = {"name": "example.com/quota"}
UNINSTALL = ("--all", "--uninstall", "--webhook-configuration=gone-already")
REQUEUED = {"closeranks.dev/requeued": "true"}


@pytest.fixture
def gated(cluster, namespace):
    def create(name, *, namespace=namespace, gates=(GATE,)):
        return cluster.create(builders.pod(name, namespace=namespace, schedulingGates=list(gates)))

    return create


def release(kubeconfig, *flags):
    return closeranks("release", "--kubeconfig", kubeconfig, *flags)


def suspended(workload, name, annotations=None):
    path = "spec.runPolicy.suspend" if "kubeflow" in workload["apiVersion"] else "spec.suspend"
    return edited(workload, path, True) | {"metadata": {"name": name, "annotations": annotations}}


def still_gated(cluster):
    return [pod["metadata"]["name"] for pod in cluster.list("Pod") if is_gated(pod)]


def test_only_our_gate_goes_and_the_pod_then_runs(cluster, namespace, gated):
    cluster.create(builders.node("only"))
    ours, both = gated("ours"), gated("both", gates=(OTHER_GATE, GATE))
    theirs = gated("theirs", gates=(OTHER_GATE,))

    result = release(cluster.kubeconfig, "--all")

    *names, total = result.stdout.splitlines()
    assert (result.exit_code, total) == (0, "Released 2 pods.")
    assert sorted(names) == [f"{namespace}/both", f"{namespace}/ours"]
    assert cluster.get(both)["spec"] == both["spec"] | {"schedulingGates": [OTHER_GATE]}
    assert cluster.get(theirs)["spec"] == theirs["spec"]
    wait_for(lambda: cluster.get(ours)["status"]["phase"] == "Running", "the pod to run")
    again = release(cluster.kubeconfig, "--all", "--webhook-configuration=gone-already")
    assert (again.exit_code, again.stdout) == (0, "Released 0 pods.\n")


def test_it_releases_no_more_than_it_was_asked_to(cluster, namespace, gated, proxy):
    gated("here")
    gated("elsewhere", namespace=cluster.create_namespace())

    for flags, cause in (
        (["-n", namespace], "Say --all."),
        (["--all", "--uninstall"], "--uninstall needs --webhook-configuration"),
        (["--all", "-n", ""], "'' is not a valid namespace name"),  # as from an unset variable
        (["--all", "--webhook-configuration="], "'' is not a valid configuration name"),
    ):
        refused = release(proxy.kubeconfig, *flags)
        assert (refused.exit_code, proxy.requests) == (2, [])
        assert cause in refused.stderr

    dry = release(
        proxy.kubeconfig, "--all", "-n", namespace, "--dry-run", "--webhook-configuration=ours"
    )
    assert dry.stdout == f"{namespace}/here\nWould release 1 pod.\n"
    assert {line.split()[0] for line in proxy.requests} == {"GET"}

    assert release(proxy.kubeconfig, "--all", "-n", namespace).exit_code == 0
    assert still_gated(cluster) == ["elsewhere"]


def test_a_passing_fault_is_tried_again_and_a_lasting_one_is_an_error(
    cluster, namespace, gated, proxy
):
    for name in ("easy", "flaky", "stuck"):
        gated(name)
    proxy.answer(500, "PATCH .*/flaky", times=1)
    proxy.answer(403, "PATCH .*/stuck")

    result = release(proxy.kubeconfig, "--all")

    assert (result.exit_code, result.stdout.splitlines()[-1]) == (2, "Released 2 pods.")
    assert f"1 pod still gated, such as {namespace}/stuck" in result.stderr
    assert still_gated(cluster) == ["stuck"]


def test_what_closeranks_has_suspended_is_resumed_and_what_its_owner_has_is_not(cluster, namespace):
    kinds = [builders.job(), job_set(), pytorch_job(), mpi_job()]
    install_crds(cluster, kinds, schemas=False)  # and TrainJob is not installed
    ours = [cluster.create(suspended(each, "ours", REQUEUED), namespace) for each in kinds]
    theirs = [cluster.create(suspended(each, "theirs"), namespace) for each in kinds]
    elsewhere = cluster.create(suspended(kinds[0], "ours", REQUEUED), cluster.create_namespace())
    names = [f"{each['kind']} {namespace}/ours" for each in ours]

    dry = release(cluster.kubeconfig, "--all", "-n", namespace, "--dry-run")
    done = release(cluster.kubeconfig, "--all", "-n", namespace)

    assert dry.stdout.splitlines() == [*names, "Would resume 4 workloads.", "Would release 0 pods."]
    *named, resumed, released = done.stdout.splitlines()
    assert (done.exit_code, done.stderr, sorted(named)) == (0, "", sorted(names))
    assert (resumed, released) == ("Resumed 4 workloads.", "Released 0 pods.")
    for each in map(cluster.get, ours):
        assert each["spec"].get("runPolicy", each["spec"])["suspend"] is False
        assert not REQUEUED.keys() & each["metadata"].get("annotations", {}).keys()
    for each in (*theirs, elsewhere):
        assert cluster.get(each)["spec"] == each["spec"]


def test_a_replica_that_was_being_moved_is_given_back_to_its_replica_set(cluster, namespace):
    replica = builders.pod("replica", namespace=namespace)
    replica["metadata"]["labels"] = {"app": "serve", "closeranks.dev/detached": "5d8f"}
    replica = cluster.create(replica)

    result = release(cluster.kubeconfig, "--all", "-n", namespace)

    assert (result.exit_code, "Called off the move of 1 replica." in result.stdout) == (0, True)
    labels = cluster.get(replica)["metadata"]["labels"]
    assert labels == {"app": "serve", "pod-template-hash": "5d8f"}


def tied_services(cluster, namespace, *workloads):
    """As admission stored them, each with two running pods."""
    site = Site(create_all(cluster, builders.leaves({"a": 2, "b": 2, "c": 2, "d": 2})))
    stored, running = [], []
    for each in workloads:
        stored.append(cluster.create(site.store(each), namespace))
        running.append(uids(await_running(cluster, stored[-1])))
    assert all(map(is_tied, stored))
    return stored, running


def is_tied(workload):
    return REQUIRED in workload["spec"]["template"]["spec"]["affinity"]["podAffinity"]


def test_an_uninstall_lets_services_outgrow_their_leaf_and_replaces_no_running_pod(
    cluster, namespace
):
    (*ours, asked), running = tied_services(
        cluster,
        namespace,
        builders.stateful_set("set", 2),
        builders.deployment("web", 2, subdomain="web"),
        builders.stateful_set("asked", 2, settings={"level": "bottom"}),
    )
    for each in ours:
        cluster.patch(each, {"spec": {"replicas": 3}})
        wait_for(lambda each=each: len(pods_of(cluster, each)) == 3, "a pod that has no room")
    names = [f"StatefulSet {namespace}/set", f"Deployment {namespace}/web"]

    dry = release(cluster.kubeconfig, *UNINSTALL, "--dry-run")
    done = release(cluster.kubeconfig, *UNINSTALL)

    assert dry.stdout.splitlines()[:2] == names
    *named, loosened, _ = done.stdout.splitlines()
    assert (done.exit_code, set(named)) == (0, set(names))
    assert loosened == "Made our podAffinity preferred in 2 workloads."
    for each, before in zip(ours, running, strict=False):
        assert uids(await_running(cluster, each, 3)) > before
        now = cluster.get(each)
        assert not is_tied(now)
        assert now["spec"] | {"template": each["spec"]["template"], "replicas": 2} == each["spec"]
    assert len(cluster.list("ReplicaSet", namespace)) == 1
    assert cluster.get(ours[0])["status"]["updatedReplicas"] == 3
    assert cluster.get(asked)["spec"] == asked["spec"]
    assert release(cluster.kubeconfig, *UNINSTALL).stdout == "Released 0 pods.\n"


def test_an_uninstall_that_was_cut_off_rolls_nothing_and_the_next_finishes_it(
    cluster, namespace, proxy, monkeypatch
):
    monkeypatch.setattr("webhook.cli.release._MOST_ROUNDS", 2)
    canary = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
    stored, running = tied_services(
        cluster,
        namespace,
        builders.stateful_set("set", 2, spec=canary),
        builders.deployment("web", 2, subdomain="web"),
    )
    proxy.answer(403, "PATCH .*/(pods/set-1|replicasets/)")

    cut_off = release(proxy.kubeconfig, *UNINSTALL)
    finished = release(cluster.kubeconfig, *UNINSTALL)

    assert (cut_off.exit_code, finished.exit_code) == (2, 0)
    assert "2 workloads still to be finished by another run" in cut_off.stderr
    assert [uids(await_running(cluster, each)) for each in stored] == running
    for each, now in zip(stored, map(cluster.get, stored), strict=True):
        assert now["spec"] | {"template": each["spec"]["template"]} == each["spec"]
        assert "closeranks.dev/loosening" not in now["metadata"]["annotations"]


def test_workloads_that_cannot_be_read_or_resumed_hold_up_no_pod(cluster, namespace, gated, proxy):
    cluster.create(suspended(builders.job(), "train", REQUEUED), namespace)

    for status, request, exit_code, said in (
        (403, "GET /apis/batch/", 0, "Warning: you may not list jobs.batch."),
        (500, "GET /apis/batch/", 2, "the API server refused: 500"),
        (403, "PATCH .*/jobs", 2, f"1 workload still suspended, such as Job {namespace}/train"),
    ):
        gated(f"pod-{status}-{exit_code}")
        proxy.heal()
        proxy.answer(status, request)

        result = release(proxy.kubeconfig, "--all")

        assert (result.exit_code, result.stdout.splitlines()[-1]) == (exit_code, "Released 1 pod.")
        assert result.stderr.count(said) == 1


def test_pods_that_cannot_be_listed_are_an_error_and_not_a_clean_run(proxy):
    proxy.answer(403)
    result = release(proxy.kubeconfig, "--all")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "403" in result.stderr
