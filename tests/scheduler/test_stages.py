"""A JobSet's stages that run in turn never need room at the same time."""

import pytest

from tests.admission.site import Site
from tests.builders import leaves
from tests.workloads.samples import job_set, replicated_job
from webhook.scheduler.cache.owners import read_owner


@pytest.mark.parametrize(
    ("status", "finished", "expected"),
    [("Ready", False, (7, True)), ("Complete", False, (4, False)), ("Complete", True, (3, False))],
)
def test_only_the_stages_that_run_together_are_wanted(status, finished, expected):
    after = {"dependsOn": [{"name": "pretrain", "status": status}]}
    stages = [replicated_job("pretrain", 4), replicated_job("tune", 3) | after]
    site = Site(leaves({"a": 8}))
    stored = site.store(job_set(spec={"replicatedJobs": stages}))
    stored["metadata"] |= {"namespace": "default", "uid": "1"}
    stored["status"] = {"replicatedJobsStatus": [{"name": "pretrain", "succeeded": int(finished)}]}

    owner = read_owner(site.context.policies.kinds.read(stored), None)

    assert (owner.wanted, owner.staged) == expected
