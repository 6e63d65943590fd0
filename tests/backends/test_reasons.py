"""A backend's reasons, in the statuses that the real ones write."""

import pytest

from tests.builders import job, pod
from webhook.explain.backends import SOURCES, reasons
from webhook.workloads.kinds import Kinds

KUEUE, VOLCANO, KAI = SOURCES
WORKLOAD = Kinds().read(job() | {"metadata": {"name": "train", "uid": "1"}})
NO_QUOTA = {"type": "QuotaReserved", "status": "False", "message": "insufficient\n unused quota."}
RESERVED = {"type": "QuotaReserved", "status": "True", "message": "Quota reserved"}
UNSCHEDULABLE = {"type": "Unschedulable", "status": "True", "message": "4/4 tasks unschedulable"}


def said(source, status, *, owner="1", pods=()):
    metadata = {"name": "group", "ownerReferences": [{"uid": owner}]}
    return reasons(source, [{"metadata": metadata, "status": status}], WORKLOAD, list(pods))


@pytest.mark.parametrize(
    ("source", "status", "wanted"),
    [
        (KUEUE, {"conditions": [NO_QUOTA]}, ["Kueue says: insufficient unused quota."]),
        (KUEUE, {"conditions": [RESERVED, {"type": "Admitted", "status": "True"}]}, []),
        (
            KUEUE,
            {"conditions": [RESERVED], "admissionChecks": [{"name": "nodes", "state": "Pending"}]},
            ["Kueue says: admission check nodes is Pending."],
        ),
        (
            VOLCANO,
            {"phase": "Inqueue", "conditions": [UNSCHEDULABLE]},
            ["Volcano says: 4/4 tasks unschedulable."],
        ),
        (VOLCANO, {"phase": "Running", "conditions": [UNSCHEDULABLE]}, []),
        (KAI, {"schedulingConditions": [{"message": "no domain"}]}, ["KAI says: no domain."]),
    ],
)
def test_only_a_reason_that_still_holds_is_quoted(source, status, wanted):
    assert said(source, status) == wanted


def test_a_group_is_its_own_by_its_owner_or_by_the_name_on_its_pods():
    waiting = {"phase": "Pending", "conditions": [UNSCHEDULABLE]}
    member = pod("a")
    member["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "group"}
    assert not said(VOLCANO, waiting, owner="2")
    assert said(VOLCANO, waiting, owner="2", pods=[member])
