"""The chart, installed as a user would. No kubelet runs, so its containers are played here."""

import json
import os
import signal
import subprocess
import tempfile
from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from tests.builders import deployment, job
from tests.harness.balancer import Balancer
from tests.harness.client import Object, refusal
from tests.harness.closeranks import COMMAND, Closeranks, Replica
from tests.harness.control_plane import ControlPlane
from tests.harness.processes import free_port
from tests.harness.programs import program
from tests.harness.proxy import FaultProxy
from tests.harness.volumes import project
from tests.harness.waiting import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "chart"
NAMESPACE = "closeranks-system"
CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


class Installed(Closeranks):
    """Replicas with the Deployment's arguments and its ServiceAccount's token, and no more.

    The API server finds them through the chart's Service, which is made a name for loopback.
    With `proxied`, each reaches the API server through a fault proxy of its own, in `proxies`.
    """

    def __init__(
        self,
        cluster: ControlPlane,
        command: Sequence[str] = COMMAND,
        *,
        chart: Path = CHART,
        proxied: bool = False,
        **values: Any,
    ) -> None:
        super().__init__(cluster)
        self.port = free_port()
        self.values = {"servicePort": self.port, "drainSeconds": 1, **values}
        self.proxies: dict[Replica, FaultProxy] = {}
        self.chart = chart
        self.command = command
        self._proxied = proxied
        self._endpoints: list[Replica] = []

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self._stack.enter_context(Balancer(("127.0.0.1", self.port), self._ports))
            self._install()
            loopback = {"spec": {"type": "ExternalName", "externalName": "localhost"}}
            self._cluster.patch("Service", loopback, "closeranks", NAMESPACE)
            self.mount()
            self.join(*(self.add_replica() for _ in range(self._deployment()["replicas"])))
            self._await_calls()
            self.leader()
            self._stack = self._stack.pop_all()
        return self

    def helm(self, *args: str | Path) -> str:
        home = {f"HELM_{kind}_HOME": str(self.folder) for kind in ("CACHE", "CONFIG", "DATA")}
        done = subprocess.run(
            [program("helm"), f"--kubeconfig={self._cluster.kubeconfig}", "-n", NAMESPACE, *args],
            input=json.dumps(self.values),
            env=os.environ | home,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def upgrade(self, **values: Any) -> None:
        self.values |= values
        self.helm("upgrade", "--install", "closeranks", self.chart, "--values=-")

    def mount(self) -> None:
        """Brings the volumes up to date, as the kubelet does every minute or so."""
        for volume in self._deployment()["template"]["spec"]["volumes"]:
            if "secret" in volume:
                data = self._cluster.get("Secret", volume["secret"]["secretName"], NAMESPACE)[
                    "data"
                ]
                files = {name: b64decode(text).decode() for name, text in data.items()}
            else:
                found = self._cluster.find("ConfigMap", volume["configMap"]["name"], NAMESPACE)
                assert found or volume["configMap"]["optional"]
                files = (found or {}).get("data", {})
            project(self.folder / volume["name"], files)

    def add_replica(self, port: int | None = None, kubeconfig: Path | None = None) -> Replica:
        pod = self._deployment()["template"]["spec"]
        [container] = pod["containers"]
        command, *flags = container["args"]
        assert command == "serve"
        for mount in container["volumeMounts"]:
            flags = [f.replace(mount["mountPath"], str(self.folder / mount["name"])) for f in flags]
        flags = [flag for flag in flags if not flag.startswith("--listen")]
        token = self._cluster.token_for(pod["serviceAccountName"], NAMESPACE)
        proxy = self._stack.enter_context(self._cluster.proxy(token)) if self._proxied else None
        own = proxy.kubeconfig if proxy else self._cluster.write_kubeconfig({"token": token})
        flags.append(f"--kubeconfig={kubeconfig or own}")
        replica = self._stack.enter_context(Replica(flags, self.folder, port, self.command))
        self.replicas.append(replica)
        if proxy:
            self.proxies[replica] = proxy
        return replica

    def join(self, *replicas: Replica) -> None:
        """Puts them behind the Service, once they are ready."""
        for replica in replicas:
            replica.await_ready(300)
            self._endpoints.append(replica)

    def terminate(self, replica: Replica) -> None:
        """As when its pod is deleted: the Service sends it no new connection."""
        replica.signal(signal.SIGTERM)
        self._endpoints.remove(replica)

    def bundles(self) -> set[str]:
        configurations = (self._cluster.get(kind, "closeranks") for kind in CONFIGURATIONS)
        webhooks = (webhook for each in configurations for webhook in each["webhooks"])
        return {webhook["clientConfig"].get("caBundle", "") for webhook in webhooks}

    def _ports(self) -> list[int]:
        return [replica.port for replica in self._endpoints if replica.running]

    def _await_calls(self) -> None:
        wrong = {"namespace": self._cluster.create_namespace(), "settings": {"level": "no-such"}}
        probes = {
            "workloads": job(**wrong),
            "validate": deployment(**wrong) | {"kind": "ReplicaSet"},
        }
        for webhook, probe in probes.items():
            verdict = f'"{webhook}.closeranks.dev" denied'
            wait_for(
                lambda v=verdict, p=probe: v in refusal(self._cluster, p),  # type: ignore[misc]
                f"the API server to call {webhook}",
            )

    def _install(self) -> None:
        self._cluster.kubectl("apply", "-f", DEPLOY / "namespace.yaml")
        self.upgrade()

    def _deployment(self) -> Mapping[str, Any]:
        spec: Object = self._cluster.get("Deployment", "closeranks", NAMESPACE)["spec"]
        return spec


class Applied(Installed):
    """The plain manifests, under an overlay that moves the port to one that we may listen on."""

    def _install(self) -> None:
        def moved(kind: str, *paths: str) -> Object:
            edits = [{"op": "replace", "path": path, "value": self.port} for path in paths]
            return {"target": {"kind": kind}, "patch": json.dumps(edits)}

        ports = [f"/webhooks/{index}/clientConfig/service/port" for index in range(4)]
        overlay = {
            "resources": [os.path.relpath(DEPLOY, self.folder.resolve())],
            "patches": [
                moved("Service", "/spec/ports/0/port"),
                moved(CONFIGURATIONS[0], *ports),
                moved(CONFIGURATIONS[1], *ports[:2]),
            ],
        }
        (self.folder / "kustomization.yaml").write_text(json.dumps(overlay))
        self._cluster.kubectl("apply", "-k", self.folder)
