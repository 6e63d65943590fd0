"""The bad values that the control plane sees on Jobs, Deployments and Pods, on every other kind."""

import json
from copy import deepcopy

import msgspec
import pytest

from tests.admission.site import Site
from tests.admission.stored import NODES
from tests.builders import policy
from tests.forged_keys import BAD, LABELS
from tests.workloads.samples import SAMPLES
from webhook import keys
from webhook.controllers.workloads import WorkloadStore
from webhook.workloads.objects import mapping

RUNTIMES = [
    {"replicatedJobs": [1, {"name": [], "pod": 1, "replicas": -1, "dependsOn": {}}]},
    {
        "replicatedJobs": [
            {"name": "node", "pod": {"metadata": {"annotations": {keys.PLACEMENT: 1}}}}
        ]
    },
    {"mlPolicy": {"numNodes": 1e308, "mpi": 1}, "replicatedJobs": [{"isTrainer": 1}] * 1000},
]
VALUES = [(key, value) for key in BAD for value in BAD[key]]
VALUES += [(keys.RUNTIME, json.dumps(each)) for each in RUNTIMES]


@pytest.mark.parametrize("backend", ["auto", "kai"])
@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"Pod"}))
def test_no_value_is_a_fault(name, backend):
    site = Site(NODES, policy(gang={"backend": backend}))
    admitted = site.store(SAMPLES[name]())
    admitted["metadata"] |= {"namespace": "team", "uid": "uid"}
    workload = site.context.policies.kinds.read(admitted)
    store = WorkloadStore(workload.kind, site.context, lambda old, new: None)
    for key, value in VALUES:
        forged = deepcopy(admitted)
        for path in [(), *(role.path for role in workload.roles)]:
            metadata = mapping(forged, *path).setdefault("metadata", {})
            for field in ("annotations", "labels")[: 1 + (key in LABELS)]:
                metadata.setdefault(field, {})[key] = value

        store.upsert(msgspec.json.encode(forged))
        site.admit(forged, admitted)

        owner = getattr(store.objects.get(("team", "train")), "owner", None)
        spec = owner.spec if owner else None
        assert spec is None or (spec.min_runtime, spec.provisioning) == (0, None)
