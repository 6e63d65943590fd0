"""`lint` and `mutate` say what the live webhook does, object by object, given the same fleet."""

import json
import re
from copy import deepcopy
from dataclasses import dataclass
from functools import cache

import pytest
import yaml

from tests.admission.corpus import FILES, able_nodes, objects
from tests.admission.site import on_nodes, one_of, spread, together
from tests.builders import (
    GPU,
    LAYER_2,
    LAYER_3,
    LAYER_4,
    deployment,
    job,
    leaves,
    metadata,
    pod,
    policy,
    stateful_set,
)
from tests.devices import efa_slice
from tests.harness import Refused, kueue
from tests.harness.gangs import GATE, create_all
from tests.manifests.samples import closeranks, lint_json
from tests.reference import reference
from tests.workloads.samples import cron_job
from webhook.admission.autoscalers import protect_from_autoscalers
from webhook.admission.mutate.colocation import prefer_our_affinity
from webhook.admission.mutate.single import without_packing
from webhook.server.configuration import WORKLOADS
from webhook.workloads.draft import Draft

CRDS = reference("crds")
OPEN, GOVERNED, TIERED, DISABLED = "open", "governed", "tiered", "disabled"
TAINT = {"key": "hardware", "value": "gpu", "effect": "NoSchedule"}
DEVICES = (GPU, "aws.amazon.com/neuron", "google.com/tpu")
JOURNAL = "closeranks.dev/injected"
RULE = re.compile(r" \[([\w/-]+)\]$")
HAS_TEAM = "object.metadata.?labels.?team.hasValue()"

POLICIES = [
    policy(
        "strict",
        match={"namespaceSelector": {"matchLabels": {"governed": "true"}}},
        colocate={"widenTo": "layer-2", "widenAfter": "5m"},
        domain={"pin": "required", "strategy": "most-free", "whenFull": "deny"},
        rules=[{"name": "small", "require": "workload.pods <= 20", "message": "At most 20 pods."}],
    ),
    policy(
        "advice",
        priority=-2000,
        mode="warn",
        match={"namespaces": [GOVERNED]},
        rules=[{"name": "team", "require": HAS_TEAM, "message": "Name a team."}],
    ),
    policy(
        "a100",
        "HardwareTier",
        taint=TAINT,
        nodeLabels={LAYER_3: "reserved"},
        match={"namespaces": [TIERED]},
    ),
]
OWN_CASES = [
    job("spread", topologySpreadConstraints=spread(LAYER_3)),
    cron_job("spread-nightly", topologySpreadConstraints=spread(LAYER_2, "ScheduleAnyway")),
    job("no-such-level", settings={"level": "aisle"}),
    job("no-such-role", settings={"role": "resting"}),
    job("no-such-domain", settings={"pin": "nowhere"}),
    job("odd-partitions", 5, settings={"partition-size": 2}),
    job("no-room", 20),
    job("too-wide", 30),
    job("misspelt", settings={"levle": "layer-2"}),
    job("silenced", settings={"levle": "layer-2", "ignore": "unknown-annotation"}),
    job("skipped", settings={"skip": "true"}, topologySpreadConstraints=spread(LAYER_3)),
    job("pinned", settings={"pin": "b"}),
    job("partitioned", 8, settings={"level": "layer-2", "partition-size": 4}),
    job("hardcoded", affinity=on_nodes({"matchExpressions": [one_of(LAYER_3, "nn-0123456789ab")]})),
    job("layer-4", labels={"app": "train"}, affinity=together(LAYER_4)),
    job("sweep-"),
    # The API server gives a Job that has no labels those of its template.
    job("inherits-a-team", labels={"team": "vision"}),
    job("inherits-a-queue", labels={"kueue.x-k8s.io/queue-name": "research"}),
    pod("member") | {"metadata": metadata("member", None, {"group": "ring", "group-size": 2})},
    deployment("tolerant", tolerations=[TAINT]),
    deployment("replicas", tolerations=[{"operator": "Exists"}]) | {"kind": "ReplicaSet"},
    deployment("served", 50, settings={"role": "serving"}),
    stateful_set("ranks"),
    pod("squatter", on="reserved-00"),
]
# The API server doesn't take these, with or without a webhook.
LEFT_OUT = {
    "its CRD is not among the references": ["aioneks-rayservice-sdxl-inf2.yaml#1"],
    "a retired version": ["cea-notebook-statefulset.yaml#1", "doeks-nccl-tests-efa.yaml#0"],
    "a placeholder for a number": [
        "templated/adt-fsdp-70b.yaml#0",
        "templated/adt-pointworld-trainjob.yaml#0",
        "templated/adt-qlora-mig.yaml#0",
    ],
}


@dataclass
class Verdict:
    denials: set[str]
    warnings: set[str]
    stored: dict | None


@cache
def cases():
    """By name. Each may go into any namespace."""
    found = {f"own/{each['metadata'].get('name', 'generated')}": each for each in OWN_CASES}
    for file in FILES:
        found |= {f"{file}#{number}": each for number, each in enumerate(objects(file))}
    found = {name: deepcopy(each) for name, each in found.items() if is_sent_to_us(each)}
    for each in found.values():
        each["metadata"].pop("namespace", None)
    return found


def is_sent_to_us(obj):
    group, plural = obj["apiVersion"].rpartition("/")[0], f"{obj['kind'].lower()}s"
    return plural in (*WORKLOADS.get(group, ()), "pods", "replicasets")


class Sides:
    """The commands over files, and the API server with the webhook behind it."""

    def __init__(self, cluster, policies, folder):
        self.cluster, self.folder = cluster, folder
        self.policies, self.fleet = policies, folder / "fleet.json"
        kinds = "nodes,pods,resourceslices"
        self.fleet.write_text(cluster.kubectl("get", kinds, "-A", "-o", "json").stdout)

    def live(self, obj, namespace):
        try:
            stored = self.cluster.create(obj, namespace, dryRun="All")
        except Refused as refusal:
            _, denied, lines = refusal.message.partition('.closeranks.dev" denied the request: ')
            assert denied, refusal.message
            return Verdict(set(lines.split("\n")), self._our_warnings(), None)
        if "closeranks.dev/placement" in stored["metadata"].get("annotations", {}):
            assert stored["spec"].pop("schedulingGates") == [GATE]  # from the pod webhook
        return Verdict(set(), self._our_warnings(), comparable(without_packing(stored)))

    def offline(self, named, namespace, fleet=None, policies=None):
        manifests = self.folder / "manifests.yaml"
        documents = [self.cluster.get("Namespace", namespace), *named.values()]
        # One a line, so that a finding's line says whose it is.
        documents.append(kueue.cluster_queue("other", {}))  # so that no queue is assumed
        manifests.write_text("".join(f"--- {json.dumps(each)}\n" for each in documents))
        arguments = (
            *(manifests, "-n", namespace),
            *("--nodes", fleet or self.fleet, "--policies", policies or self.policies),
        )
        exit_code, report = lint_json(*arguments)
        mutated = closeranks("mutate", *arguments)
        assert (report["unreadable"], mutated.exit_code) == ([], exit_code)
        _, *rewritten, _ = yaml.load_all(mutated.stdout, yaml.CSafeLoader)
        verdicts = {}
        for line, (name, obj) in enumerate(zip(named, rewritten, strict=True), start=2):
            own = [each for each in report["findings"] if each["line"] == line]
            denials = said(own, "error")
            stored = None if denials else comparable(self.with_defaults(as_gated(obj)))
            verdicts[name] = Verdict(denials, said(own, "warning"), stored)
        return verdicts

    def with_defaults(self, obj):
        return self.cluster.create(obj, DISABLED, dryRun="All")

    def is_valid(self, obj):
        try:
            self.with_defaults(obj)
        except (Refused, LookupError):
            return False
        return True

    def _our_warnings(self):
        """The API server has warnings of its own, which name no rule."""
        return {text for text in self.cluster.warnings if RULE.search(text)}


def as_gated(obj):
    """With the affinity and the annotations that the pod webhook leaves on a Pod that it gates."""
    draft = Draft(obj)
    if "closeranks.dev/placement" in obj["metadata"].get("annotations", {}):
        prefer_our_affinity(draft)
        protect_from_autoscalers(draft)
    return draft.object


def said(findings, severity):
    return {
        f"{each['message']} {each['remedy']}".strip() + f" [{each['rule']}]"
        for each in findings
        if each["severity"] == severity
    }


def comparable(stored):
    """Without what the API server makes up for each request, or adds on one side of admission."""
    fields = stored["metadata"]
    text = json.dumps(stored).replace(fields["uid"], "UID")
    result = json.loads(text.replace(fields["name"], "NAME") if "generateName" in fields else text)
    fields, spec = result["metadata"], result["spec"]
    for field in ("namespace", "creationTimestamp", "managedFields"):
        del fields[field]
    if (result["apiVersion"], result["kind"]) == ("batch/v1", "Job"):
        inherited = spec["template"]["metadata"]["labels"].items()
        fields["labels"] = dict(fields.get("labels", {}).items() - inherited)
    notes = fields.pop("annotations", {})
    notes.pop("closeranks.dev/submitter", None)  # which only an API server can name
    fields |= {"annotations": notes} if notes else {}
    if result["kind"] == "Pod":
        del result["status"]  # it tells of the gate
        # Its default tolerations come before ours, and count in the journal's digest.
        spec["tolerations"].sort(key=str)
        if journal := fields.get("annotations", {}).get(JOURNAL):
            fields["annotations"][JOURNAL] = json.loads(journal) | {"inputs": None}
    return result


def disagreements(live, offline):
    """By case, the parts of the verdict that differ."""
    found = {
        name: {part for part, value in vars(live[name]).items() if value != getattr(verdict, part)}
        for name, verdict in offline.items()
    }
    return {name: parts for name, parts in found.items() if parts}


def rules(texts):
    return {RULE.search(text)[1] for text in texts}


@pytest.fixture(scope="module")
def serve_options():
    return {"policies": POLICIES}


@pytest.fixture(scope="module")
def sides(control_plane, shared_closeranks, tmp_path_factory):
    cluster = control_plane
    for path in sorted(CRDS.glob("*.yaml")):
        group, plural = path.stem.split("_")
        if plural in WORKLOADS.get(group, ()):
            cluster.install_crd(path)
    for name in (OPEN, GOVERNED, TIERED, DISABLED):
        cluster.create_namespace(name, enabled=name != DISABLED)
    cluster.patch("Namespace", {"metadata": {"labels": {"governed": "true"}}}, GOVERNED)
    nodes = able_nodes("p5.48xlarge") + leaves({"reserved": 4}, taints=[TAINT])
    create_all(cluster, [*nodes, efa_slice("a-00", [0])])  # or a snapshot wouldn't show the API
    # These leave b, the larger leaf, with less room than a.
    create_all(cluster, [pod(f"tenant-{n}", namespace=DISABLED, on=f"b-0{n}") for n in range(4)])
    devices = (each["status"]["allocatable"].get(name, 0) for each in nodes for name in DEVICES)
    shared_closeranks.await_free(sum(map(int, devices)) - 4 * 8)
    yield Sides(cluster, shared_closeranks.policies, tmp_path_factory.mktemp("agreement"))
    assert not shared_closeranks.errors()


@pytest.fixture(scope="module")
def valid(sides):
    return {name: obj for name, obj in cases().items() if sides.is_valid(obj)}


@pytest.fixture(scope="module")
def live(sides, valid):
    return {
        namespace: {name: sides.live(obj, namespace) for name, obj in valid.items()}
        for namespace in (OPEN, GOVERNED, TIERED)
    }


@pytest.mark.parametrize("namespace", [OPEN, GOVERNED, TIERED])
def test_denials_warnings_and_the_stored_object_agree(sides, valid, live, namespace):
    for name, verdict in sides.offline(valid, namespace).items():
        assert verdict == live[namespace][name], name


def test_only_what_the_api_server_itself_refuses_is_left_out(valid):
    assert cases().keys() - valid.keys() == {name for names in LEFT_OUT.values() for name in names}


def test_the_cases_draw_every_denial_and_many_warnings_and_rewrites(live):
    verdicts = [verdict for by_name in live.values() for verdict in by_name.values()]
    assert rules(text for each in verdicts for text in each.denials) == {
        *("network-spread", "unknown-level", "invalid-annotation", "invalid-partitions"),
        *("invalid-pin", "no-room", "tier-not-allowed", "strict/small"),
    }
    assert rules(text for each in verdicts for text in each.warnings) >= {
        *("advice/team", "backend", "corrected-key", "hardcoded-domain", "no-room"),
        *("not-counted", "serving-spread", "tier-nodes", "unknown-annotation", "wider-level"),
    }
    stored = [each.stored for each in live[OPEN].values() if each.stored]
    assert {each["kind"] for each in stored if "closeranks.dev/gang-size" in str(each)} >= {
        *("Job", "Deployment", "StatefulSet", "Pod", "JobSet", "LeaderWorkerSet"),
        *("PyTorchJob", "MPIJob", "TrainJob", "RayJob", "RayCluster"),
    }


def test_another_fleet_or_other_policies_would_be_noticed(sides, valid, live, tmp_path):
    idle, no_policies = tmp_path / "idle.json", tmp_path / "policies"
    idle.write_text(sides.cluster.kubectl("get", "nodes", "-o", "json").stdout)
    no_policies.mkdir()
    few = {name: valid[name] for name in ("own/ranks", "own/no-room", "own/tolerant")}

    assert disagreements(live[OPEN], sides.offline(few, OPEN, fleet=idle)) == {
        "own/ranks": {"stored"},
        "own/no-room": {"warnings", "stored"},
    }
    found = disagreements(live[OPEN], sides.offline(few, OPEN, policies=no_policies))
    assert found["own/tolerant"] == {"denials", "stored"}
