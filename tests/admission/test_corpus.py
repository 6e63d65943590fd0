"""Public manifests. Every expected value is worked out from the file, as its comment shows."""

import pytest

from tests.admission.corpus import FILES, able_nodes, objects
from tests.admission.site import GANG, Site
from tests.builders import policy

POD = "spec.template"
JOB_0 = "spec.replicatedJobs.0.template.spec.template"
MASTER, WORKER = (f"spec.pytorchReplicaSpecs.{role}.template" for role in ("Master", "Worker"))
MPI_WORKER = "spec.mpiReplicaSpecs.Worker.template"
LEADER, FOLLOWER = (f"spec.leaderWorkerTemplate.{role}Template" for role in ("leader", "worker"))
RAY_WORKERS = "spec.workerGroupSpecs.0.template"
RAY_JOB_HEAD = "spec.rayClusterSpec.headGroupSpec.template"
RAY_JOB_WORKERS = "spec.rayClusterSpec.workerGroupSpecs.0.template"
TRAINER = f"spec.runtimePatches.0.trainingRuntimeSpec.template.{JOB_0}"

# How many gangs, the pods in each, the templates in the gang, and whether we add affinity.
GANGS = {
    # 3 workers, for Kueue. The etcd Deployment is one CPU pod.
    "adt-imagenet-team-a": (1, 3, {WORKER}, False),
    # 18 workers with their own term on the clique. The launcher has no GPU.
    "adt-nccl-gb200": (1, 18, {MPI_WORKER}, False),
    "aioneks-mpijob-llama-neuron": (1, 4, {MPI_WORKER}, True),
    # 2 Neuron workers for Volcano, whose level would bind the CPU head on other nodes too.
    "aioneks-raycluster-trn1": (1, 2, {RAY_WORKERS}, True),
    "aioneks-timeslicing": (1, 2, {POD}, True),
    # These three give Kueue a level themselves.
    "ctk-a3u-nccl-jobset": (1, 4, {JOB_0}, False),
    "ctk-a4xmax-nccl-jobset": (1, 2, {JOB_0}, False),
    "ctk-tas-block-job": (1, 2, {POD}, False),
    "ctk-tcpx-indexed-job": (1, 2, {POD}, True),
    "doeks-imagenet-gpu": (1, 2, {WORKER}, True),
    "doeks-nccl-tests-efa": (1, 2, {MPI_WORKER}, True),
    "doeks-vcjob": (1, 2, {"spec.tasks.0.template"}, False),
    # These two name a Kueue queue.
    "gke-finetune-indexed-job": (1, 2, {POD}, False),
    "gke-kueue-generatename-job": (1, 3, {POD}, False),
    "gke-lws-405b-a3": (1, 2, {LEADER, FOLLOWER}, True),
    # For KAI: a master and 2 workers, and a head and 2 workers, all with a GPU.
    "kai-pytorchjob": (1, 3, {MASTER, WORKER}, False),
    "kai-rayjob": (1, 3, {RAY_JOB_HEAD, RAY_JOB_WORKERS}, False),
    # 1 replica of 4 hosts.
    "kuberay-raycluster-tpu-multihost": (1, 4, {RAY_WORKERS}, True),
    "kuberay-rayjob-resnet": (1, 4, {RAY_JOB_WORKERS}, True),
    # 2 replicas of size 3, whose leader has no GPU.
    "kueue-lws-tas": (2, 2, {FOLLOWER}, False),
    "lws-tensorrt-llm": (1, 2, {LEADER, FOLLOWER}, True),
    "lws-vllm-gpu": (2, 2, {LEADER, FOLLOWER}, True),
    "mpi-tf-benchmarks": (1, 2, {MPI_WORKER}, True),
    "trainer-lammps-gpu-trainjob": (1, 2, {TRAINER}, True),
    # $NUM_NODES is taken for the smallest gang.
    "templated/adt-fsdp-70b": (1, 2, {WORKER}, True),
}
# Gangs on g5 and g4dn, which report no topology, and their sizes where the nodes do.
WITHOUT_TOPOLOGY = {
    "adt-nemo-rl-rayjob": ("g5.8xlarge", 2, {RAY_JOB_HEAD, RAY_JOB_WORKERS}),
    "aioneks-bionemo-esm1": ("g5.12xlarge", 8, {WORKER}),
    "doeks-karpenter-scale-1az": ("g4dn.metal", 2, {POD}),
}
UNCHANGED = {
    "one accelerator pod": """aioneks-genaiperf aioneks-rayservice-sdxl-inf2 ctk-g4-nccl-job
        aioneks-trn1-mlp-karpenter k8sex-vllm-deployment kai-gpu-fraction-pod kueue-dra-job""",
    "bare Pods that name no size": "aicr-gang-dra-pods cea-managed-rdma-pods ctk-a3mega-pods",
    "exclusive-topology": "aioneks-lws-405b-trn1 ctk-tpu-multislice jobset-exclusive-placement",
    "no accelerator": """cea-notebook-statefulset gke-whereami-zone-spread k8sex-cockroachdb
        k8sex-guestbook kueue-cronjob kueue-pod-group volcano-mpi volcano-volcano-cronjob""",
    "no kind that we place": "trainer-torchtune-runtime templated/adt-fsdp-hyperpodpytorchjob",
    "resources that can't be seen": "templated/adt-pointworld-trainjob templated/adt-qlora-mig",
    "denied": "templated/rlinf-statefulset-spread-on-layer2",
}
LEFT = sorted(name for names in UNCHANGED.values() for name in names.split())


def templates_in(value, path=()):
    """Every map with a pod's spec, found with no help from the adapters."""
    if isinstance(value, dict) and {"containers", "affinity"} & set(value.get("spec") or ()):
        yield ".".join(map(str, path)), value
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from templates_in(child, (*path, step))


def rewritten(site, name):
    (found,) = [
        (sent, outcome) for sent in objects(f"{name}.yaml") if (outcome := site.admit(sent)).changed
    ]
    sent, outcome = found
    before, after = dict(templates_in(sent)), dict(templates_in(outcome.object))
    changed = {path for path, each in after.items() if each != before.get(path)}
    is_a_gang = "independent" not in outcome.text
    assert {GANG in after[path]["metadata"].get("labels", {}) for path in changed} == {is_a_gang}
    affinity = {
        after[path]["spec"].get("affinity") != before.get(path, {}).get("spec", {}).get("affinity")
        for path in changed
    }
    return outcome, changed, affinity


def test_every_file_is_accounted_for():
    assert sorted(f"{name}.yaml" for name in (*GANGS, *WITHOUT_TOPOLOGY, *LEFT)) == FILES


@pytest.mark.parametrize("name", GANGS)
@pytest.mark.parametrize("live", [False, True], ids=["offline", "live"])
def test_the_gangs_their_sizes_and_their_roles(name, live):
    gangs, size, roles, adds_affinity = GANGS[name]
    outcome, changed, affinity = rewritten(Site(able_nodes("p5.48xlarge") if live else None), name)
    assert (outcome.note("gang-size"), changed, affinity) == (str(size), roles, {adds_affinity})
    said = f"{'A gang' if gangs == 1 else f'{gangs} gangs'} of {size} pods"
    assert ("2 independent pods" if name == "aioneks-timeslicing" else said) in outcome.text


@pytest.mark.parametrize("name", WITHOUT_TOPOLOGY)
def test_a_family_without_topology_is_placed_only_on_nodes_that_have_labels(name):
    instance_type, size, roles = WITHOUT_TOPOLOGY[name]
    assert not any(Site().admit(sent).changed for sent in objects(f"{name}.yaml"))
    outcome, changed, _ = rewritten(Site(able_nodes(instance_type)), name)
    assert (outcome.note("gang-size"), changed, outcome.note("domain")) == (str(size), roles, "a")


@pytest.mark.parametrize("name", LEFT)
def test_the_rest_are_unchanged(name):
    for site in (Site(), Site(able_nodes("p5.48xlarge"))):
        outcomes = [site.admit(sent) for sent in objects(f"{name}.yaml")]
        assert not any(outcome.changed for outcome in outcomes)
        assert any(outcome.denied for outcome in outcomes) is (name == UNCHANGED["denied"])


def test_a_required_term_on_the_clique_is_taken_as_written():
    outcome, _, _ = rewritten(Site(), "adt-nccl-gb200")
    assert outcome.warned == ["not-counted"]
    assert "required on nvidia.com/gpu.clique" in outcome.text


def test_a_policy_file_adds_hyperpods_own_kind():
    role = {"template": "spec.replicaSpecs.*.template", "replicas": "spec.replicaSpecs.*.replicas"}
    names = {"group": "sagemaker.amazonaws.com", "kind": "HyperPodPyTorchJob"}
    site = Site(None, policy("hyperpod", "WorkloadKind", roles=[role], **names))
    _, changed, _ = rewritten(site, "templated/adt-fsdp-hyperpodpytorchjob")
    assert changed == {"spec.replicaSpecs.0.template"}


@pytest.mark.parametrize("file", FILES)
def test_a_second_pass_is_empty_also_after_capacity_changes(file):
    for sent in objects(file):
        assert not Site().admit(Site().admit(sent).object).changed
        site = Site(able_nodes("p5.48xlarge"))
        once = site.admit(sent).object
        assert not site.fill(*(f"a-{index:02}" for index in range(18))).admit(once).changed
