"""Whatever a tenant writes under our keys, another tenant's gang still starts."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

from tests import builders
from tests.builders import LAYER_3, deployment, job, leaves
from tests.forged_keys import BAD, LABELS, placement
from tests.harness import Refused, wait_for
from tests.harness.client import refusal
from tests.harness.gangs import GATE, await_first_try, events, is_gated
from webhook import keys

UNREVIEWED = "unreviewed"  # a label that keeps an object from the webhooks, as an outage would


def test_every_key_of_ours_has_bad_values_here():
    """If this fails, give the new key a row in BAD."""
    names = (value for name, value in vars(keys).items() if name.isupper() and name != "PREFIX")
    ours = {each for each in names if isinstance(each, str) and each.startswith(keys.PREFIX)}
    assert ours == BAD.keys()
    assert all(BAD.values())


def forged(obj, resource, name, key, value, labels):
    """As admission would leave it, but for one key."""
    labels = {keys.GANG: name, **labels} | ({key: value} if key in LABELS else {})
    notes = {keys.GANG_SIZE: "2", keys.PLACEMENT: placement(resource), key: value}
    for holder in filter(None, (obj, obj["spec"].get("template"))):
        metadata = holder.setdefault("metadata", {})
        metadata["labels"] = metadata.get("labels", {}) | labels
        metadata["annotations"] = metadata.get("annotations", {}) | notes
    return obj


def forge(cluster, namespace, name, key, value, labels):
    """A Job with its pods, a Deployment, and bare Pods at the gate and past it."""
    own = {"namespace": namespace, "nodeSelector": {LAYER_3: "own"}}

    def create(obj, resource):
        with suppress(Refused):  # by our webhook, which is one good answer
            return cluster.create(forged(obj, resource, name, key, value, labels))

    def pod(suffix, **traits):
        return builders.pod(f"{name}-{suffix}", **own, **traits)

    owner = create(job(name, 2, spec={"managedBy": "example.com/nobody"}, **own), "jobs.batch")
    for index in range(2) if owner else ():
        member = pod(index, gpus=1, schedulingGates=[GATE])
        reference = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "controller": True}
        member["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
        create(member, "jobs.batch")
    create(deployment(name, 2, spec={"paused": True}, **own), "deployments.apps")
    create(pod("gated", gpus=1, schedulingGates=[GATE]), "pods")
    return create(pod("loose", schedulerName="nobody"), "pods")


def let_unreviewed_objects_pass(cluster, namespace):
    passes = {"key": UNREVIEWED, "operator": "DoesNotExist"}
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        configuration = cluster.get(kind, "closeranks")
        for webhook in configuration["webhooks"]:
            webhook["objectSelector"].setdefault("matchExpressions", []).append(passes)
        cluster.replace(configuration)
    probe = job(namespace=namespace, settings={"level": "no-such"}, labels={UNREVIEWED: "yes"})
    wait_for(lambda: not refusal(cluster, probe), "the webhooks to be passed by")


def test_no_value_of_any_key_stops_another_tenants_gang(cluster, namespace, serve):
    closeranks = serve(leaves({"own": 2, "theirs": 2}))
    enabled, not_enabled = cluster.create_namespace(), cluster.create_namespace(enabled=False)
    let_unreviewed_objects_pass(cluster, enabled)
    ways = [(enabled, {}), (enabled, {UNREVIEWED: "yes"}), (not_enabled, {})]
    names = (f"bad-{number}" for number in count())
    # The hosts come last, so that no room they might hold has run out before it is needed.
    cases = [
        (where, next(names), key, value, labels)
        for key in sorted(BAD, key=keys.HOST.__eq__)
        for value in BAD[key]
        for where, labels in ways
    ]
    with ThreadPoolExecutor(4) as pool:
        created = list(pool.map(lambda case: forge(cluster, *case), cases))
    assert all(created[1::3] + created[2::3])

    def have_gathered():
        """A gang that lacks pods is given some seconds, and only then is room sought for it."""
        said = [gang["status"].get("message", "") for gang in cluster.list("Gang", enabled)]
        return said and not [each for each in said if "the rest" in each or "isn't known" in each]

    wait_for(have_gathered, "the forged gangs to reach the queue")
    theirs = job(pods=2, namespace=namespace, nodeSelector={LAYER_3: "theirs"})
    await_first_try(cluster, theirs := cluster.create(theirs))
    assert not [e for e in events(cluster, theirs, "Waiting") if "free" in e["message"]]

    assert not cluster.list("Pod", "kube-public")  # no placeholder was bought

    # Outside the enabled namespaces a gate holds no place in the queue: it is lifted.
    def held():
        pods = filter(is_gated, cluster.list("Pod", not_enabled))
        return [p for p in pods if p["metadata"]["annotations"][keys.PLACEMENT] == placement()]

    wait_for(lambda: not held(), "the gates to be lifted")
    assert not closeranks.errors()
