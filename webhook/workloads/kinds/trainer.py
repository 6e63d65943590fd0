"""TrainJob. Its pod template lives in a runtime, so we write to a runtime patch of our own.

A TrainJob has no role here if it leaves its size or resources to the runtime, or if it patches in
an affinity, which ours would replace. Its JobSet, which shows all of these, is placed instead.
"""

from collections.abc import Iterator

from webhook import keys
from webhook.workloads.kinds.batch import COMPLETION_INDEX, SUSPEND
from webhook.workloads.kinds.jobset import JOB_SET
from webhook.workloads.objects import Json, Path, dig, has_condition, mapping, sequence
from webhook.workloads.shape import PodShape
from webhook.workloads.workload import Kind, Role, Workload, count_of, role_at

MANAGER = keys.PREFIX + "placement"
_TRAINER = "node"  # the name that Kubeflow's runtimes give to the training Job
_JOBS = ("trainingRuntimeSpec", "template", "spec", "replicatedJobs")
_TEMPLATE = ("template", "spec", "template")


def _train_job(kind: Kind, obj: Json) -> Workload:
    patches = sequence(obj, "spec", "runtimePatches")
    ours = next((i for i, p in enumerate(patches) if dig(p, "manager") == MANAGER), len(patches))
    nodes = dig(obj, "spec", "trainer", "numNodes")
    resources = dig(obj, "spec", "trainer", "resourcesPerNode")
    roles = []
    theirs = _trainer_spec(patches[:ours] + patches[ours + 1 :])
    if nodes is not None and resources and not theirs.get("affinity"):
        jobs = {"template": {"spec": {"replicatedJobs": [{"name": _TRAINER}]}}}
        role = role_at(
            obj,
            _TRAINER,
            ("spec", "runtimePatches", ours, *_JOBS, 0, *_TEMPLATE),
            count_of(nodes),
            rank_labels=((COMPLETION_INDEX, 1),),
            scaffold={"manager": MANAGER, "trainingRuntimeSpec": jobs},
        )
        role.shape, role.unreadable = _patched_shape(patches, resources)
        for status in sequence(obj, "status", "jobsStatus"):
            if dig(status, "name") == _TRAINER and dig(status, "succeeded"):
                role.left = 0
        roles.append(role)
    return Workload(
        kind,
        obj,
        roles,
        idle=dig(obj, *SUSPEND) is True or has_condition(obj, "Complete", "Failed"),
        suspend_path=SUSPEND,
        overrides=tuple(_overrides(obj)),
    )


def settings_patch(settings: Json) -> Json:
    """The runtime patch that gives these annotations to the JobSet."""
    job_set = {"metadata": {"annotations": settings}}
    return {"manager": keys.PREFIX + "settings", "trainingRuntimeSpec": {"template": job_set}}


def _overrides(obj: Json) -> Iterator[Path]:
    """In the forms of Trainer 2.0, 2.1, and 2.2 onwards."""

    def entries(*path: str | int) -> list[Path]:
        return [(*path, index) for index in range(len(sequence(obj, *path)))]

    yield from entries("spec", "podSpecOverrides")
    yield from ((*entry, "spec") for entry in entries("spec", "podTemplateOverrides"))
    for patch in entries("spec", "runtimePatches"):
        yield from ((*job, *_TEMPLATE, "spec") for job in entries(*patch, *_JOBS))


def _trainer_spec(patches: list[Json]) -> Json:
    spec: Json = {}
    for job in (job for patch in patches for job in sequence(patch, *_JOBS)):
        if dig(job, "name") == _TRAINER:
            spec |= mapping(job, *_TEMPLATE, "spec")
    return spec


def _patched_shape(patches: list[Json], resources: Json) -> tuple[PodShape, bool]:
    spec = _trainer_spec(patches)
    # The runtime's tolerations can't be seen from here. The scheduler goes by the real pods.
    spec |= {"containers": [{"resources": resources}], "tolerations": [{"operator": "Exists"}]}
    merged = Role(_TRAINER, (), {"spec": spec}, 1)
    return merged.shape, merged.unreadable


TRAIN_JOB = Kind(
    *("trainer.kubeflow.org", "v1alpha1", "TrainJob", "trainjobs", _train_job),
    run_label=JOB_SET.run_label,
    makes=("JobSet",),
)
KINDS = (TRAIN_JOB,)
