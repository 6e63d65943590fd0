"""The claims in dialect.py, put to a real API server as a ValidatingAdmissionPolicy."""

from tests.cel.dialect import FAILING, OBJECT, TRUE
from tests.harness.waiting import wait_for


def test_the_api_server_gives_the_same_answers(cluster, namespace):
    expected = dict.fromkeys(TRUE, "true") | dict.fromkeys(FAILING, "error")
    # A response has room for few warnings, so each request picks one claim by its field manager.
    validations = [
        {"expression": f"request.options.fieldManager != '{n}' || !({source})", "message": "true"}
        for n, source in enumerate(expected)
    ]
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["configmaps"],
        "resourceNames": [OBJECT["metadata"]["name"]],
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": validations}
    binding = {"policyName": namespace, "validationActions": ["Warn"]}
    cluster.create({**head, "kind": "ValidatingAdmissionPolicy", "spec": policy})
    cluster.create({**head, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding})

    def answer(n):
        cluster.create(OBJECT, namespace, dryRun="All", fieldManager=n)
        if not cluster.warnings:
            return "false"
        (warning,) = cluster.warnings
        return "error" if "resulted in error" in warning else warning.rpartition(": ")[2]

    wait_for(lambda: answer(0) == "true", "the policy to take effect")

    assert {source: answer(n) for n, source in enumerate(expected)} == expected
