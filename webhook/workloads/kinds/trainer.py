"""TrainJob. Its pod templates live in a runtime, so we write to a runtime patch of our own.

With no runtime to go by, it is taken to have one Job, named `node`. It has no role at all if it
then leaves its size or resources to the runtime, or patches in an affinity. Its JobSet, which shows
all of these, is placed instead.
"""

from collections.abc import Iterator

from webhook import keys
from webhook.workloads.kinds.batch import SUSPEND
from webhook.workloads.kinds.jobset import JOB_SET
from webhook.workloads.kinds.trainer_runtime import (
    GROUP,
    NODE,
    PATCHED_JOBS,
    POD_TEMPLATE,
    VERSION,
    job_set_of,
    noted_runtime,
)
from webhook.workloads.objects import Json, Path, dig, has_condition, mapping, sequence
from webhook.workloads.selectors import Toleration
from webhook.workloads.workload import Kind, Role, Workload

MANAGER = keys.PREFIX + "placement"
PATCHES: Path = ("spec", "runtimePatches")
_POD = {"spec": {"containers": [{"name": NODE}]}}
_USUAL_RUNTIME = {
    "mlPolicy": {"numNodes": 1},
    "replicatedJobs": [{"name": NODE, "isTrainer": True, "pod": _POD}],
}


def _train_job(kind: Kind, obj: Json) -> Workload:
    runtime = noted_runtime(obj)
    return Workload(
        kind,
        obj,
        _assumed_roles(obj) if runtime is None else _roles(obj, runtime),
        idle=dig(obj, *SUSPEND) is True or has_condition(obj, "Complete", "Failed"),
        suspend_path=SUSPEND,
        overrides=tuple(_overrides(obj)),
    )


def own_patch(obj: Json) -> int | None:
    managers = [dig(patch, "manager") for patch in sequence(obj, *PATCHES)]
    return managers.index(MANAGER) if MANAGER in managers else None


def _roles(obj: Json, runtime: Json) -> list[Role]:
    """They are read from the JobSet, and written to our patch."""
    roles = JOB_SET.read(JOB_SET, job_set_of(obj, runtime)).roles
    ours = own_patch(obj)
    patch = (*PATCHES, len(sequence(obj, *PATCHES)) if ours is None else ours)
    jobs = {"template": {"spec": {"replicatedJobs": [{"name": role.name} for role in roles]}}}
    for index, role in enumerate(roles):
        role.path = (*patch, *PATCHED_JOBS, index, *POD_TEMPLATE)
        role.template = mapping(obj, *role.path)
        role.scaffold = {"manager": MANAGER, "trainingRuntimeSpec": jobs}
    return roles


def _assumed_roles(obj: Json) -> list[Role]:
    trainer, patches = mapping(obj, "spec", "trainer"), sequence(obj, *PATCHES)
    theirs = [each for each in patches if dig(each, "manager") != MANAGER]
    jobs = (job for patch in theirs for job in sequence(patch, *PATCHED_JOBS))
    if trainer.get("numNodes") is None or not trainer.get("resourcesPerNode"):
        return []
    if any(dig(j, "name") == NODE and dig(j, *POD_TEMPLATE, "spec", "affinity") for j in jobs):
        return []
    [role] = _roles(obj, _USUAL_RUNTIME)
    # The runtime's tolerations can't be seen from here. The scheduler goes by the real pods.
    role.shape = role.shape.tolerating(Toleration.read({"operator": "Exists"}))
    return [role]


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
    for patch in entries(*PATCHES):
        yield from ((*job, *POD_TEMPLATE, "spec") for job in entries(*patch, *PATCHED_JOBS))


TRAIN_JOB = Kind(
    *(GROUP, VERSION, "TrainJob", "trainjobs", _train_job),
    run_label=JOB_SET.run_label,
    name_labels=JOB_SET.name_labels,
    role_labels=JOB_SET.role_labels,
    makes=("JobSet",),
)
KINDS = (TRAIN_JOB,)
