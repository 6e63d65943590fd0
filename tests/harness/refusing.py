"""Other people's admission policies."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.harness.client import Client, Object, refusal
from tests.harness.waiting import wait_for


@contextmanager
def refusing(cluster: Client, operation: str, resource: str, when: str) -> Iterator[None]:
    """The API server refuses that operation, such as UPDATE, where the CEL of `when` holds."""
    probe = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "refused"}}

    def rule(operation: str, resource: str, **fields: object) -> Object:
        everywhere = {"apiGroups": ["*"], "apiVersions": ["*"]}
        return everywhere | {"operations": [operation], "resources": [resource], **fields}

    def create(kind: str, **spec: object) -> Object:
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
        return cluster.create(head | {"metadata": {"name": "refusing"}, "spec": spec})

    rules = [
        rule(operation, resource),
        rule("CREATE", "serviceaccounts", resourceNames=["refused"]),
    ]
    allowed = f"request.kind.kind != 'ServiceAccount' && !({when})"
    policy = create(
        "ValidatingAdmissionPolicy",
        matchConstraints={"resourceRules": rules},
        validations=[{"expression": allowed, "message": "the site forbids this"}],
    )
    binding = create(
        "ValidatingAdmissionPolicyBinding", policyName="refusing", validationActions=["Deny"]
    )
    try:
        wait_for(lambda: refusal(cluster, probe), "the admission policy to be in force")
        yield
    finally:
        cluster.delete(binding)
        cluster.delete(policy)
