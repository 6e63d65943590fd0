"""Accelerators that come through claims, in a dry run."""

import json

import pytest

from tests.builders import job, leaves, policy
from tests.devices import (
    CHANNEL,
    claim,
    claim_template,
    claiming,
    classes,
    device_class,
    gpu_slice,
    wanting,
)
from tests.manifests.samples import closeranks

CAP = policy(
    rules=[{"name": "cap", "require": "workload.accelerators <= 32", "message": "At most 32."}]
)
NODES = leaves({"a": 4, "b": 6}, gpus=0)
FLEET = [*NODES, *classes(), *(gpu_slice(each["metadata"]["name"]) for each in NODES)]


@pytest.fixture
def lint(tmp_path):
    def run(*objects, nodes=None):
        (tmp_path / "policies").mkdir(exist_ok=True)
        for name, content in (("policies/cap", [CAP]), ("in", objects), ("nodes", nodes or ())):
            (tmp_path / f"{name}.yaml").write_text("\n---\n".join(map(json.dumps, content)))
        given = ["--nodes", tmp_path / "nodes.yaml"] if nodes else []
        return closeranks("lint", tmp_path / "in.yaml", "--policies", tmp_path / "policies", *given)

    return run


@pytest.mark.parametrize(
    ("wanted", "most_pods"),
    [
        ([wanting(8)], 4),
        ([wanting(2), wanting(2, of="mig.nvidia.com"), wanting(of=CHANNEL)], 8),
        ([[wanting(2), wanting(4)]], 8),
        ([wanting(8), wanting(8, adminAccess=True)], 4),
        ([wanting(8, of="fast")], 4),
    ],
)
def test_a_cap_counts_claimed_accelerators(lint, wanted, most_pods):
    given = claim_template("gpus", *wanted), device_class("fast", "device.driver == 'gpu.amd.com'")

    results = [lint(*given, job(pods=n, **claiming("gpus"))) for n in (most_pods, most_pods + 1)]

    assert [each.exit_code for each in results] == [0, 1]
    assert "could not be evaluated" not in results[1].stdout


def test_a_shared_claim_counts_once(lint):
    assert lint(claim("ours", wanting(8)), job(pods=9, **claiming(named=["ours"]))).exit_code == 0


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ([], "the ResourceClaimTemplate gpus is missing"),
        ([claim_template("gpus", wanting(of="fast"))], "the DeviceClass fast is missing"),
        ([claim_template("gpus", wanting("All"))], "it is not known how many of gpu.nvidia.com"),
    ],
)
def test_what_cant_be_counted_is_not_taken_for_none(lint, given, why):
    result = lint(*given, job(pods=2, **claiming("gpus")))

    assert result.exit_code == 1
    assert f"its accelerators can't be counted, as {why}" in result.stdout


def test_slices_and_classes_come_from_the_nodes_file(lint):
    template = claim_template("gpus", wanting("All"))

    four, five = (lint(template, job(pods=n, **claiming("gpus")), nodes=FLEET) for n in (4, 5))

    assert (four.exit_code, five.exit_code) == (0, 1)
    assert ", in a (policy site)" in four.stdout


def test_nodes_without_slices_give_no_domain_and_say_so(lint):
    result = lint(claim_template("gpus", wanting(8)), job(**claiming("gpus")), nodes=NODES)

    assert "its pods start one by one: no ResourceSlice can be seen" in result.stdout


def test_a_compute_domain_stands_for_the_template_that_it_makes(lint):
    domain = {
        "apiVersion": "resource.nvidia.com/v1beta1",
        "kind": "ComputeDomain",
        "metadata": {"name": "mine"},
        "spec": {"channel": {"resourceClaimTemplate": {"name": "channel"}}},
    }
    on_gb200 = {"nodeSelector": {"node.kubernetes.io/instance-type": "p6e-gb200.36xlarge"}}
    given = domain, claim_template("gpus", wanting(4))

    whole, lacking = (
        lint(*given, job(**claiming(*c), **on_gb200)) for c in (["gpus", "channel"], ["gpus"])
    )

    assert "0 errors, 0 warnings" in whole.stdout
    assert "[no-compute-domain]" in lacking.stdout
