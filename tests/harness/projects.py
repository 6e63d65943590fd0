"""Other projects' real operators and schedulers, from a folder that an environment variable names.

Each is installed from its own manifests, and runs as its own service account. This plays the
kubelet's part, as `chart.py` does for closeranks.
"""

import json
import os
import socket
import tempfile
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

import yaml

from tests.harness.client import Object
from tests.harness.control_plane import ControlPlane
from tests.harness.processes import Process, free_port
from tests.harness.volumes import project
from tests.harness.waiting import wait_for

T = TypeVar("T")

FOLDER = "CLOSERANKS_OPERATORS"

# Their programs look here, whatever they are told. Each gets a mount of its own.
_CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"
_MOUNTED = f'mkdir -p {_CERTIFICATES} && mount --bind "$0" {_CERTIFICATES} && exec "$@"'
_NOT_INSTALLED = ("Deployment", "Job", "APIService")


def why_not_runnable(*files: str) -> str | None:
    if FOLDER not in os.environ:
        return f"{FOLDER} names no folder of operators. See docs/kinds.md."
    if missing := [name for name in files if not path_of(name).exists()]:
        return f"the folder in {FOLDER} has no {', '.join(missing)}"
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        return "they listen on every address, so they run only where loopback is the only one"
    return None


def path_of(name: str) -> Path:
    return Path(os.environ[FOLDER], name)


def documents(name: str) -> list[Object]:
    return list(filter(None, yaml.load_all(path_of(name).read_text(), yaml.CSafeLoader)))


class Project:
    """A context manager that installs `NAME.yaml`, less the objects named in `without`."""

    def __init__(self, cluster: ControlPlane, name: str, without: Sequence[str] = ()) -> None:
        self.cluster, self.name = cluster, name
        self.port = free_port()  # of its webhooks
        self.processes: list[Process] = []
        self._objects = [
            each for each in documents(f"{name}.yaml") if each["metadata"]["name"] not in without
        ]
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        self.certificates = self.folder / "certificates"
        self.certificates.mkdir()
        for obj in sorted(self._objects, key=lambda each: each["kind"] != "Namespace"):
            self._install(obj)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, program: str, *flags: str | Path, env: Mapping[str, str] | None = None) -> None:
        """`{kubeconfig}` in a flag is that of its account, which is also in $KUBECONFIG."""
        kubeconfig = str(self._account(program))
        command = [path_of(program), *(str(each).format(kubeconfig=kubeconfig) for each in flags)]
        process = Process(
            ["unshare", "--mount", "sh", "-c", _MOUNTED, self.certificates, *command],
            self.folder / f"{program}.log",
            {"KUBECONFIG": kubeconfig, "TMPDIR": "/tmp", **(env or {})},
        )
        self.processes.append(self._stack.enter_context(process))

    def write(self, name: str, content: Object) -> Path:
        (path := self.folder / name).write_text(json.dumps(content))
        return path

    def shipped(self, key: str) -> Object:
        """The configuration under this key of one of its ConfigMaps."""
        [text] = [each["data"][key] for each in self._of("ConfigMap") if key in each["data"]]
        configuration: Object = yaml.safe_load(text)
        return configuration

    def mount_certificates(self) -> None:
        """Once its program has issued them."""
        [secret] = self._of("Secret")
        data = self.await_true(lambda: self.cluster.get(secret).get("data"), "its certificates")
        project(self.certificates, {name: b64decode(text).decode() for name, text in data.items()})

    def await_webhooks(self) -> None:
        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        self.await_true(listens, "its webhooks")

    def await_true(self, predicate: Callable[[], T | None], what: str) -> T:
        def checked() -> T | None:
            for process in self.processes:
                process.check()
            return predicate()

        return wait_for(checked, f"{self.name}: {what}", 180)

    def _of(self, kind: str) -> list[Object]:
        return [each for each in self._objects if each["kind"] == kind]

    def _install(self, obj: Object) -> None:
        for service in _service_references(obj):
            service["port"] = self.port
        if obj["kind"] == "Service":
            obj["spec"] = {"type": "ExternalName", "externalName": "localhost"}
        if obj["kind"] == "CustomResourceDefinition":
            self.cluster.install_crd(obj)
        elif obj["kind"] not in _NOT_INSTALLED and not self.cluster.find(obj):
            self.cluster.create(obj)

    def _account(self, program: str) -> Path:
        """Outside the tenants' namespaces. Its rights are not what is being tested."""
        account = {"kind": "ServiceAccount", "name": program, "namespace": "kube-public"}
        metadata = {"name": program, "namespace": "kube-public"}
        self.cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        self.cluster.create(
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": f"test-{program}"},
                "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [account],
            }
        )
        return self.cluster.kubeconfig_for(program, "kube-public")


def _service_references(obj: Object) -> Iterator[Object]:
    conversion = obj.get("spec", {}).get("conversion", {}).get("webhook")
    for webhook in [conversion] if conversion else obj.get("webhooks", ()):
        yield webhook["clientConfig"]["service"]
