"""`closeranks serve` as real processes, registered with a control plane as a user would."""

import http.client
import json
import ssl
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from prometheus_client.parser import text_string_to_metric_families

from tests import builders
from tests.harness.balancer import Balancer
from tests.harness.client import Object, Refused, refusal
from tests.harness.control_plane import ControlPlane
from tests.harness.processes import Process, free_port
from tests.harness.waiting import wait_for
from webhook.cluster.crds import all_crds
from webhook.server.configuration import configurations
from webhook.tls.files import generate_folder

COMMAND = (sys.executable, "-m", "webhook")


class Replica(Process):
    def __init__(
        self,
        flags: Sequence[str | Path],
        folder: Path,
        port: int | None = None,
        program: Sequence[str] = COMMAND,
    ) -> None:
        self.port = port or free_port()
        command = [*program, "serve", f"--listen=127.0.0.1:{self.port}", *flags]
        super().__init__(command, folder / f"serve-{self.port}.log")

    def page(self, path: str, review: Object | None = None) -> tuple[int, str]:
        """As the kubelet asks: without checking the certificate. Status 0 is no answer."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=5)
        try:
            if review is None:
                connection.request("GET", path)
            else:
                media = {"Content-Type": "application/json"}
                connection.request("POST", path, json.dumps(review), media)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException):
            return 0, ""
        finally:
            connection.close()

    def certificate(self) -> str:
        """The one that a new connection is shown, in PEM."""
        return ssl.get_server_certificate(("127.0.0.1", self.port), timeout=30)

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the samples that have these labels. The name is without `closeranks_`."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.page("/metrics")[1])
            for sample in family.samples
            if sample.name == f"closeranks_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def logged(self, **fields: Any) -> list[Object]:
        lines = (json.loads(line) for line in self.output.split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if fields.items() <= line.items()]

    def await_ready(self, timeout: float = 60) -> None:
        def ready() -> bool:
            self.check()
            return self.page("/readyz")[0] == 200

        wait_for(ready, "closeranks to be ready", timeout)


class Closeranks:
    """A context manager. It is in force, with a leader, by the time that it is entered."""

    def __init__(
        self,
        cluster: ControlPlane,
        *flags: str,
        policies: Iterable[Object] = (),
        replicas: int = 1,
        kubeconfig: Path | None = None,
        crd: bool = True,
        program: Sequence[str] = COMMAND,
        **configuration: Any,
    ) -> None:
        self.replicas: list[Replica] = []
        self._cluster = cluster
        self._flags = flags
        self._policies = list(policies)
        self._count = replicas
        self._kubeconfig = kubeconfig or cluster.kubeconfig
        self._crd = crd
        self._program = program
        self._configuration = configuration

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self.policies = self.folder / "policies"
            self.policies.mkdir()
            self.write_policies(self._policies)
            generate_folder(self.folder / "certs", ["127.0.0.1"])
            for crd in all_crds() if self._crd else ():
                self._cluster.install_crd(crd)
            for _ in range(self._count):
                self.add_replica()
            self.port = self.replicas[0].port
            if self._count > 1:
                self.port = free_port()
                self._stack.enter_context(Balancer(("127.0.0.1", self.port), self._ports))
            for replica in self.replicas:
                replica.await_ready(300)
            self._register()
            self.leader()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add_replica(self, port: int | None = None, kubeconfig: Path | None = None) -> Replica:
        flags = [
            f"--cert-dir={self.folder / 'certs'}",
            f"--kubeconfig={kubeconfig or self._kubeconfig}",
            f"--policies={self.policies}",
            "--namespace=kube-public",
            *self._flags,
        ]
        replica = Replica(flags, self.folder, port, self._program)
        self.replicas.append(self._stack.enter_context(replica))
        return replica

    def leader(self) -> Replica:
        def found() -> Replica | None:
            return next((r for r in self.replicas if r.running and r.metric("leader")), None)

        return wait_for(found, "a leader")

    def write_policies(self, policies: Iterable[Object]) -> None:
        (self.policies / "all.yaml").write_text("\n---\n".join(map(json.dumps, policies)))

    def await_free(self, accelerators: int, level: str = "layer-3") -> None:
        """Until every replica's index has caught up to this much free room."""
        for replica in (each for each in self.replicas if each.running):
            wait_for(
                lambda r=replica: (r.metric("free_accelerators", level=level) or 0) == accelerators,  # type: ignore[misc]
                f"{accelerators} free accelerators in the index",
            )

    def errors(self) -> list[Object]:
        return [line for replica in self.replicas for line in replica.logged(level="error")]

    def _ports(self) -> list[int]:
        return [replica.port for replica in self.replicas if replica.running]

    def _register(self) -> None:
        cluster, url = self._cluster, f"https://127.0.0.1:{self.port}"
        authority = (self.folder / "certs" / "ca.crt").read_bytes()
        # The validating one first, so that both are in force once a rewrite is seen.
        for each in reversed(configurations(url=url, ca_bundle=authority, **self._configuration)):
            cluster.create(each)
            self._stack.callback(self._unregister, each)
        probe = builders.job(namespace=cluster.create_namespace(), settings={"level": "no-such"})
        wait_for(
            lambda: "workloads.closeranks.dev" in refusal(cluster, probe),
            "the API server to call the webhook",
        )

    def _unregister(self, configuration: Object) -> None:
        with suppress(Refused, OSError):
            self._cluster.delete(configuration)
