"""Looking at a workload's pods, and at its Events, on a control plane."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from tests.builders import GPU, LAYER_3, job
from tests.harness.client import Client, Object
from tests.harness.waiting import wait_for

GATE = {"name": "closeranks.dev/gang"}
NO_RETRY = {"backoffLimit": 0}
STRICT = {"level": "layer-3"}  # without a level, a Deployment's pods are independent


def create_all(cluster: Client, objects: Iterable[Object]) -> list[Object]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(cluster.create, objects))


def accelerators(nodes: Iterable[Object]) -> int:
    return sum(int(node["status"]["allocatable"].get(GPU, 0)) for node in nodes)


def is_gated(pod: Object) -> bool:
    return GATE in pod["spec"].get("schedulingGates", [])


def is_live(pod: Object) -> bool:
    finished = pod["status"]["phase"] in ("Succeeded", "Failed")
    return not finished and "deletionTimestamp" not in pod["metadata"]


def pods_of(cluster: Client, workload: Object) -> list[Object]:
    """Its live pods, by name, which for an Indexed Job is by rank."""
    metadata = workload["metadata"]
    label = "batch.kubernetes.io/job-name" if workload["kind"] == "Job" else "app"
    pods = cluster.list("Pod", metadata["namespace"], labelSelector=f"{label}={metadata['name']}")
    return sorted(filter(is_live, pods), key=lambda pod: (rank(pod), pod["metadata"]["name"]))


def rank(pod: Object) -> int:
    labels = pod["metadata"]["labels"]
    index = labels.get("batch.kubernetes.io/job-completion-index")
    return int(index or labels.get("apps.kubernetes.io/pod-index", 0))


def hosts(pods: Iterable[Object]) -> list[str]:
    return [pod["spec"].get("nodeName", "") for pod in pods]


def uids(pods: Iterable[Object]) -> set[str]:
    return {pod["metadata"]["uid"] for pod in pods}


def domains(cluster: Client, pods: Iterable[Object], key: str = LAYER_3) -> set[str]:
    labels = {node["metadata"]["name"]: node["metadata"]["labels"] for node in cluster.list("Node")}
    return {labels[host][key] for host in hosts(pods)}


def note(cluster: Client, workload: Object, key: str) -> str | None:
    """One of our annotations, as it is stored now."""
    notes: dict[str, str] = cluster.get(workload)["metadata"].get("annotations", {})
    return notes.get(f"closeranks.dev/{key}")


def ours(value: object, path: tuple[object, ...] = ()) -> dict[tuple[object, ...], object]:
    """All that admission could have written: our keys, affinities and gates."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    found = {}
    for key, inner in value.items() if isinstance(value, dict) else ():
        if str(key).startswith("closeranks.dev/") or key in ("affinity", "schedulingGates"):
            found[*path, key] = inner
        elif key != "managedFields":
            found |= ours(inner, (*path, key))
    return found


def has_not_failed(cluster: Client, workload: Object) -> bool:
    status = cluster.get(workload)["status"]
    return not status.get("failed") and not status.get("uncountedTerminatedPods", {}).get("failed")


def await_running(cluster: Client, workload: Object, pods: int | None = None) -> list[Object]:
    wanted = pods or _size(workload)

    def running() -> list[Object] | None:
        found = pods_of(cluster, workload)
        return found if [pod["status"]["phase"] for pod in found] == ["Running"] * wanted else None

    return wait_for(running, f"{wanted} running pods of {workload['metadata']['name']}")


def await_replaced(cluster: Client, workload: Object, old: Iterable[Object]) -> list[Object]:
    """All of its pods, once they run and none of `old` is among them."""
    gone = uids(old)
    wait_for(lambda: not gone & uids(pods_of(cluster, workload)), "the old pods to go")
    return await_running(cluster, workload)


def await_gated(cluster: Client, workload: Object, pods: int | None = None) -> list[Object]:
    wanted = pods or _size(workload)

    def gated() -> list[Object] | None:
        found = list(filter(is_gated, pods_of(cluster, workload)))
        return found if len(found) == wanted else None

    return wait_for(gated, f"{wanted} gated pods of {workload['metadata']['name']}")


def full_with_one_waiting(cluster: Client, namespace: str) -> tuple[list[Object], Object]:
    """On two nodes: the pods of a Job that fills them, and a second Job at the gate."""
    running = await_running(cluster, cluster.create(job("running", 2, namespace=namespace)))
    waiting = cluster.create(job("waiting", 2, namespace=namespace))
    await_gated(cluster, waiting)
    return running, waiting


def events(cluster: Client, obj: Object, reason: str | None = None) -> list[Object]:
    """Ours, oldest first."""
    selector = f"involvedObject.uid={obj['metadata']['uid']},source=closeranks"
    found = cluster.list("Event", obj["metadata"]["namespace"], fieldSelector=selector)
    return [event for event in found if reason in (None, event["reason"])]


def await_event(cluster: Client, obj: Object, reason: str, saying: str = "") -> str:
    def messages() -> list[str]:
        return [e["message"] for e in events(cluster, obj, reason) if saying in e["message"]]

    return wait_for(messages, f"the Event {reason} {saying}")[-1]


def await_gang(cluster: Client, workload: Object, saying: str = "", **fields: object) -> Object:
    """The status of a Gang of the workload, once it has these fields and its message says that."""

    def status() -> Object | None:
        for gang in cluster.list("Gang", workload["metadata"]["namespace"]):
            is_own = gang["spec"]["workload"]["uid"] == workload["metadata"]["uid"]
            found: Object = gang["status"]
            has_all = all(key in found and found[key] == value for key, value in fields.items())
            if is_own and has_all and saying in found.get("message", ""):
                return found
        return None

    return wait_for(status, f"a Gang that says {saying!r} and has {fields}")


def await_message(cluster: Client, workload: Object, saying: str) -> None:
    """In its Gang's status, which unlike an Event follows every change at once."""
    await_gang(cluster, workload, saying)


def await_phase(cluster: Client, obj: Object, phase: str) -> None:
    name = obj["metadata"]["name"]
    wait_for(lambda: cluster.get(obj)["status"].get("phase") == phase, f"{name} to be {phase}")


def await_first_try(cluster: Client, workload: Object, pods: int | None = None) -> list[Object]:
    """Its running pods, which closeranks placed, and of which kube-scheduler refused none."""
    running = await_running(cluster, workload, pods)
    reasons = wait_for(
        lambda: (
            {event["reason"] for event in events(cluster, workload)} - {"Waiting", "Provisioning"}
        ),
        "an Event",
    )
    assert reasons <= {"Placed", "Widened"}, reasons
    return running


def _size(workload: Object) -> int:
    return int(workload["spec"].get("parallelism") or workload["spec"]["replicas"])
