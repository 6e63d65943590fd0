"""Versions of Kubernetes and Karpenter with known bugs."""

import re
from collections.abc import AsyncIterator

from webhook.doctor.model import Finding, Install
from webhook.workloads.objects import labels

# By minor release: the first patch that takes a resumed Job's new start time.
_RESUME_FIXED: dict[tuple[int, ...], int] = {(1, 32): 10, (1, 33): 6, (1, 34): 2}


async def check_versions(install: Install) -> AsyncIterator[Finding]:
    yield judge_kubernetes((await install.api.get("/version"))["gitVersion"])
    selector = "app.kubernetes.io/name=karpenter"
    async for each in install.api.items("/apis/apps/v1/deployments", labelSelector=selector):
        yield judge_karpenter(labels(each).get("app.kubernetes.io/version", ""))


def judge_kubernetes(version: str) -> Finding:
    number = _number(version)
    if number < (1, 31):
        return Finding("error", f"Kubernetes {version} is too old.", "Upgrade to 1.31 or newer.")
    if number < (fixed := (*number[:2], _RESUME_FIXED.get(number[:2], 0))):
        return Finding(
            "warning",
            f"Kubernetes {version} refuses the status of a Job that is resumed after it has run. "
            "closeranks gets round that only for the Jobs that it resumes itself.",
            f"Upgrade to {'.'.join(map(str, fixed))} or newer.",
        )
    return Finding("ok", f"Kubernetes {version} has no bug that closeranks knows of.")


def judge_karpenter(version: str) -> Finding:
    if (number := _number(version)) >= (1, 5):
        return Finding("ok", f"Karpenter {version} has no bug that closeranks knows of.")
    which = f"is {version}" if number else "has no version label"
    return Finding(
        "warning",
        f"Karpenter {which}. Before 1.5 it launches nothing for a pod that names a host, so "
        "closeranks packs single pods by domain only.",
        "Run Karpenter 1.5 or newer.",
    )


def _number(version: str) -> tuple[int, ...]:
    found = re.match(r"v?(\d+)\.(\d+)\.(\d+)", version)
    return tuple(map(int, found.groups())) if found else ()
