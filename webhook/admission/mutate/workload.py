"""Every edit, in order."""

from webhook import keys
from webhook.admission.findings import Finding, warning
from webhook.admission.gangs import working_roles
from webhook.admission.mutate.gang import add_gang
from webhook.admission.mutate.serving import keep_apart
from webhook.admission.mutate.single import add_single
from webhook.admission.plan.model import Plan
from webhook.admission.subject import Subject
from webhook.admission.update.digest import digest
from webhook.workloads.journal import Editor
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.kinds.trainer import TRAIN_JOB, settings_patch
from webhook.workloads.objects import Json, annotation_path


def mutate(subject: Subject, plan: Plan) -> tuple[Json, list[Finding]]:
    """The object with the plan in it, and what could not be written as it was asked for."""
    workload = subject.workload
    if workload.kind is CRON_JOB:
        return _pass_settings_to_jobs(subject)
    if workload.kind is TRAIN_JOB and (subject.annotations.skip or not workload.roles):
        return _pass_settings_to_job_set(subject), []
    editor = Editor(workload.object)
    for role, toleration, requirements in plan.tiers:
        if toleration:
            editor.add(role, ("spec", "tolerations"), toleration)
        for requirement in requirements:
            editor.require(role, requirement)
    findings = _place(subject, plan, Editor(editor.draft.object) if plan.audit_only else editor)
    if not editor.edited:
        return workload.object, findings
    return editor.finish(digest(subject) if subject.context.fresh_fleet else ""), findings


def _place(subject: Subject, plan: Plan, editor: Editor) -> list[Finding]:
    for requirement in plan.requirements:
        for role in working_roles(subject.workload):
            editor.require(role, requirement)
    if plan.serving:
        keep_apart(subject.workload, plan, editor)
    if plan.single:
        add_single(subject.workload, plan.single, editor)
    return add_gang(subject, plan.gang, editor) if plan.gang else []


def _pass_settings_to_jobs(subject: Subject) -> tuple[Json, list[Finding]]:
    """A CronJob's Jobs are placed one by one, and don't inherit its annotations."""
    cron_job, notes = subject.workload.object, subject.workload.annotations
    if subject.policy is None or subject.policy.spec.mode == "audit":
        return cron_job, []
    editor, findings = Editor(cron_job), []
    for key in (*subject.annotations.settings, keys.IGNORE):
        if key == keys.PIN and key in notes:
            message = "A CronJob's Jobs outlive any domain, so its pin is not passed on."
            findings.append(warning("unchecked-pin", message, annotation_path(key), "Remove it."))
        elif key in notes:
            path = ("spec", "jobTemplate", *annotation_path(key))
            editor.default(None, path, notes[key])
    return editor.finish(""), findings


def _pass_settings_to_job_set(subject: Subject) -> Json:
    """A TrainJob that isn't placed has its JobSet placed, which inherits no annotation either."""
    editor, settings = Editor(subject.workload.object), subject.annotations.settings
    if settings and subject.policy and subject.policy.spec.mode != "audit":
        editor.add(None, ("spec", "runtimePatches"), settings_patch(settings))
    return editor.finish("")
