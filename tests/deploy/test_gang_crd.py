"""The Gang CRD: what it describes, how it is installed, and who may read and write a Gang."""

import shutil

import pytest
import yaml

from tests.cluster.objects import config_map
from tests.harness import wait_for
from tests.harness.chart import CHART, DEPLOY, NAMESPACE, Installed
from tests.manifests.samples import closeranks
from webhook.cluster.crds import all_crds, gang_crd
from webhook.cluster.gangs import to_object
from webhook.scheduler.status import Gang, Phase, Spec, Status, WorkloadReference, timestamp

RBAC = "rbac.authorization.k8s.io/v1"
SYSTEM = "system:serviceaccount:kube-system:"


def test_the_charts_copy_is_current():
    assert (CHART / "files/crds.yaml").read_text() == closeranks("crds").stdout, "make manifests"


@pytest.mark.parametrize("crd", all_crds())
def test_every_field_is_described_and_every_column_is_a_field(crd):
    def fields(schema, path=""):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            yield f"{path}.{name}", field
            yield from fields(field, f"{path}.{name}")

    [version] = crd["spec"]["versions"]
    found = dict(fields(version["schema"]["openAPIV3Schema"]))
    assert [path for path, field in found.items() if "description" not in field] == []
    columns = {column["jsonPath"] for column in version["additionalPrinterColumns"]}
    assert columns - found.keys() <= {".metadata.creationTimestamp"}


def test_helm_leaves_a_crd_that_is_not_its_own_and_upgrades_one_that_is(cluster, program, tmp_path):
    program("helm")
    older = next(yaml.safe_load_all(closeranks("crds").stdout))
    del older["spec"]["versions"][0]["additionalPrinterColumns"][0]
    cluster.kubectl("apply", "--filename=-", input=older)
    cluster.create_namespace(NAMESPACE, enabled=False)
    release = Installed(cluster)
    release.folder = tmp_path
    release.upgrade(installCRDs=False)
    with pytest.raises(AssertionError, match="invalid ownership metadata"):
        release.upgrade(installCRDs=True)

    cluster.kubectl("delete", "crd", "gangs.closeranks.dev")
    older_chart = shutil.copytree(CHART, tmp_path / "chart")
    (older_chart / "files/crds.yaml").write_text(yaml.dump(older))
    release.helm("upgrade", "closeranks", older_chart, "--values=-")
    assert cluster.get(older)["spec"]["versions"] == older["spec"]["versions"]

    release.upgrade()
    assert cluster.get(older)["spec"]["versions"] == gang_crd()["spec"]["versions"]


def test_tenants_read_gangs_and_only_the_cluster_wide_write_them(cluster, namespace):
    for each in yaml.load_all((DEPLOY / "closeranks.yaml").read_text(), yaml.CSafeLoader):
        if each and each["kind"].startswith(("ClusterRole", "ValidatingAdmissionPolicy")):
            cluster.create(each)
    cluster.install_crd(gang_crd())
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    role = {"apiVersion": RBAC, "kind": "Role", "metadata": {"name": "all"}, "rules": everything}
    cluster.create(role, namespace)

    def kubectl(*args, user=None, input=None):
        flags = [f"--namespace={namespace}", *([f"--as={user}"] if user else [])]
        return cluster.kubectl(*flags, *args, input=input, check=not user)

    kubectl("create", "rolebinding", "all", "--role=all", "--user=tenant")
    kubectl("create", "rolebinding", "view", "--clusterrole=closeranks-view", "--user=viewer")
    uid = cluster.create(config_map("owner"), namespace)["metadata"]["uid"]
    owner = WorkloadReference(api_version="v1", kind="ConfigMap", name="owner", uid=uid)
    shown = {"accelerators": 32, "time_limit": "2h30m", "expected_start": timestamp(4e9)}
    status = Status(phase=Phase.WAITING, position=7, domain="leaf", message="No room.", **shown)
    gang = to_object(
        Gang(namespace=namespace, spec=Spec(workload=owner, size=4, label="a"), status=status)
    )
    name = f"gang/{gang['metadata']['name']}"
    create = ("create", "--filename=-")
    patch = ("patch", name, "--type=merge", '--patch={"status": {"position": 1}}')
    delete, dry = ("delete", name), "--dry-run=server"

    def is_refused(*write):
        return "Only closeranks" in kubectl(*write, dry, user="tenant", input=gang).stderr

    wait_for(lambda: is_refused(*create), "the policy to take effect")
    ours = f"system:serviceaccount:{NAMESPACE}:closeranks"
    assert kubectl(*create, user=ours, input=gang).stderr == ""
    assert is_refused(*patch)
    assert is_refused(*delete)
    for user, write in (
        (ours, delete),
        (SYSTEM + "generic-garbage-collector", patch),
        (SYSTEM + "generic-garbage-collector", delete),
        (SYSTEM + "namespace-controller", delete),
    ):
        assert kubectl(*write, dry, user=user).stderr == ""

    heading, row = map(str.split, kubectl("get", "gangs", user="viewer").stdout.splitlines())
    assert " ".join(heading) == "NAME PHASE SIZE GPUS LIMIT POSITION STARTS-BY DOMAIN AGE REASON"
    assert " ".join(row[1:8] + row[9:]) == "Waiting 4 32 2h30m 7 2096-10-02T07:06:40Z leaf No room."
    [selector] = cluster.get("ClusterRole", "view")["aggregationRule"]["clusterRoleSelectors"]
    labels = cluster.get("ClusterRole", "closeranks-view")["metadata"]["labels"]
    assert selector["matchLabels"].items() <= labels.items()
