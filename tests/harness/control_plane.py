"""etcd, kube-apiserver, kube-controller-manager and kube-scheduler as plain loopback processes."""

import json
import re
import secrets
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Self

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness.client import Client, Object, Refused
from tests.harness.etcd import Etcd
from tests.harness.kubelet import Kubelet
from tests.harness.processes import Process, free_port
from tests.harness.programs import KUBERNETES_VERSION, kubernetes_program, program
from tests.harness.proxy import FaultProxy
from tests.harness.waiting import wait_for

# No node controllers: made-up nodes must stay Ready.
_CONTROLLERS = (
    "job,cronjob,deployment,replicaset,statefulset,daemonset,garbagecollector,namespace,"
    "resourcequota,disruption,persistentvolume-binder,ephemeral-volume,pvc-protection,pv-protection,"
    "resourceclaim-controller"
)
# What the API server goes on writing for itself after it is ready.
_HOUSEKEEPING = re.compile(
    r"/registry/(apiregistration|flowschemas|prioritylevel|ranges|servicecidrs|masterleases"
    r"|namespaces/(default|kube-(system|public|node-lease))$|leases/kube-system/apiserver-"
    r"|configmaps/kube-system/(extension|kube)-apiserver-|services/specs/default/kubernetes$"
    r"|ipaddresses/127\.1\.0\.1$)"
)


class ControlPlane(Client):
    """A context manager, and an administrator's `Client` for the cluster that it starts.

    The flags of each program are added to the usual ones. Logs are in `folder`.
    `version` is a release of Kubernetes that conda-forge has, such as "1.31.4".
    """

    def __init__(
        self,
        *,
        apiserver_flags: tuple[str, ...] = (),
        scheduler_flags: tuple[str, ...] = (),
        controller_flags: tuple[str, ...] = (),
        version: str | None = KUBERNETES_VERSION,
    ) -> None:
        super().__init__(free_port(), secrets.token_hex(16))
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubelet = Kubelet(self)
        self._apiserver_flags = apiserver_flags
        self._scheduler_flags = scheduler_flags
        self._controller_flags = controller_flags
        self._version = version

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cluster-")))
            self.ca_file = self.folder / "apiserver.crt"
            self._write_credentials()
            self._etcd = Etcd(self.folder)
            stack.enter_context(self._etcd.process)
            self._apiserver = self._launch_apiserver()
            stack.callback(self.stop_apiserver)
            self._await_apiserver()
            self.kubeconfig = self.write_kubeconfig({"token": self.token})
            self._launch_components()
            stack.callback(self._stop_components)
            stack.enter_context(self.kubelet)
            self._built_in = set(self._etcd.keys())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def apiserver(self) -> Process:
        return self._apiserver

    @property
    def scheduler(self) -> Process:
        return self._components[1]

    def kubectl(
        self, *args: str | Path, input: str | Object | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs kubectl. `input` is text or an object, for `-f -`."""
        result = subprocess.run(
            [
                program("kubectl"),
                f"--kubeconfig={self.kubeconfig}",
                f"--cache-dir={self.folder / 'kubectl'}",
                *args,
            ],
            input=json.dumps(input) if isinstance(input, dict) else input or "",
            capture_output=True,
            text=True,
            timeout=120,
        )
        if check and result.returncode:
            raise AssertionError(f"kubectl {' '.join(map(str, args))} failed: {result.stderr}")
        return result

    def create_namespace(self, name: str | None = None, *, enabled: bool = True) -> str:
        name = name or f"test-{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": {"closeranks.dev/enabled": "true"} if enabled else {}}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return name

    def install_crd(self, source: Path | Object) -> None:
        """Creates the definitions in a file (or one object), and waits until they are served."""
        documents = (
            yaml.load_all(source.read_text(), yaml.CSafeLoader)
            if isinstance(source, Path)
            else [source]
        )
        for crd in filter(None, documents):
            if not self.find(crd):
                self.create(crd)
            name = crd["metadata"]["name"]
            wait_for(lambda name=name: self._serves(name), name)  # type: ignore[misc]

    def token_for(self, service_account: str, namespace: str = "default") -> str:
        path = self.path("ServiceAccount", service_account, namespace, "token")
        token: str = self.request("POST", path, {"spec": {}})["status"]["token"]
        return token

    def kubeconfig_for(self, service_account: str, namespace: str = "default") -> Path:
        """A kubeconfig with no more rights than that ServiceAccount, which must exist."""
        return self.write_kubeconfig({"token": self.token_for(service_account, namespace)})

    def write_kubeconfig(self, user: Object, server: str | None = None) -> Path:
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps(config))
        return path

    def proxy(self, token: str | None = None) -> FaultProxy:
        """`with cluster.proxy() as proxy:` gives `proxy.kubeconfig`, and faults to order."""
        port = free_port()
        user = {"token": token or self.token}
        kubeconfig = self.write_kubeconfig(user, f"https://127.0.0.1:{port}")
        return FaultProxy(port, kubeconfig, upstream=self.url, certificate=self.ca_file)

    def stop_apiserver(self) -> None:
        self._apiserver.kill()

    def restart_apiserver(self) -> None:
        """Kills the API server if it runs, starts it again, and waits until it is ready."""
        self.stop_apiserver()
        self._apiserver = self._launch_apiserver()
        self._await_apiserver()
        self._components_backing_off = True

    @contextmanager
    def scheduler_stopped(self) -> Iterator[None]:
        """The next one lists the cluster afresh, so it knows all that happened meanwhile."""
        self._components[1].kill()
        try:
            yield
        finally:
            self._components[1] = self._launch_component("kube-scheduler", *self._scheduler_flags)

    def compact_etcd(self) -> None:
        """Forgets all history, so that older resource versions can no longer be read."""
        self._etcd.compact()

    def reset(self) -> None:
        """Removes everything made since start-up, CRDs included.

        It erases the keys in etcd. Watchers see ordinary deletions, but no finalizer, grace
        period or webhook gets a say.
        """
        if not self._apiserver.running:
            self.restart_apiserver()
        self._erase_all_but(self._built_in)
        bare = {"op": "add", "path": "/metadata/labels", "value": {}}
        self.patch("Namespace", [bare], "default")
        self._resources = []
        self.kubelet.reset()
        if self._components_backing_off:
            self.restart_components()

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Erases what is made inside it, as `reset` does, and leaves the rest."""
        before = set(self._etcd.keys())
        try:
            yield
        finally:
            self._erase_all_but(before)
            self.kubelet.reset()

    def erase(self, unwanted: Callable[[str], bool]) -> None:
        """Erases the objects with these keys, such as /registry/pods/default/a, as `reset` does."""
        # A controller may still create a pod or two before it hears that their owner is gone.
        wait_for(lambda: not self._etcd.erase(unwanted), "the objects to be gone")

    def _erase_all_but(self, kept: set[str]) -> None:
        self.erase(lambda key: key not in kept and not _HOUSEKEEPING.match(key))

    def restart_components(self) -> None:
        """After a restart of the API server, they would else back off for up to 30 s."""
        self._stop_components()
        self._launch_components()

    def _serves(self, resource: str) -> bool:
        try:
            self.list(resource, limit=1)
        except (LookupError, Refused):
            return False
        return True

    def _write_credentials(self) -> None:
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        (self.folder / "accounts.key").write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )

    def _launch(self, name: str, *flags: str) -> Process:
        command = [kubernetes_program(name, self._version), *flags]
        # Collecting garbage less often trades memory for the CPU that parallel tests lack.
        return Process(command, self.folder / f"{name}.log", {"GOGC": "300"})

    def _launch_apiserver(self) -> Process:
        return self._launch(
            "kube-apiserver",
            f"--etcd-servers={self._etcd.url}",
            f"--cert-dir={self.folder}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            f"--service-account-issuer={self.url}",
            "--service-cluster-ip-range=127.1.0.0/24",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self._apiserver_flags,
        )

    def _await_apiserver(self) -> None:
        def ready() -> bool:
            self._etcd.process.check()
            self._apiserver.check()
            try:
                self.tls.load_verify_locations(self.ca_file)
                self.request("GET", "/readyz")
                self.request("GET", "/api/v1/namespaces/default")
            except (OSError, HTTPException, Refused):
                return False
            return True

        wait_for(ready, "the API server to be ready", 180)

    def _launch_component(self, name: str, *flags: str) -> Process:
        return self._launch(
            name,
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            *flags,
        )

    def _launch_components(self) -> None:
        self._components = [
            self._launch_component(
                "kube-controller-manager", f"--controllers={_CONTROLLERS}", *self._controller_flags
            ),
            self._launch_component("kube-scheduler", *self._scheduler_flags),
        ]
        self._components_backing_off = False

    def _stop_components(self) -> None:
        for process in self._components:
            process.kill()
