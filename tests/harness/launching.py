"""How each real operator and scheduler is started: its shipped settings, on free ports."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import yaml

from tests.builders import node
from tests.harness.client import Object, refusal
from tests.harness.control_plane import ControlPlane
from tests.harness.processes import free_port
from tests.harness.projects import Project, documents, why_not_runnable
from webhook.tls.files import generate_folder

_NO_PORTS = ("--metrics-bind-address=0", "--health-probe-bind-address=0")


def _manager(project: Project, flags: Sequence[str], extra: Object | None = None) -> None:
    """One that takes a Configuration file, and issues its own certificates."""
    configuration = project.shipped("controller_manager_config.yaml") | {
        "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"port": project.port},
        "leaderElection": {"leaderElect": False},
        **(extra or {}),
    }
    project.run(project.name, f"--config={project.write('config.yaml', configuration)}", *flags)
    project.mount_certificates()
    project.await_webhooks()


def _trainer(project: Project, flags: Sequence[str]) -> None:
    _manager(project, flags, {"statusServer": {"port": free_port()}})
    for runtime in documents("trainer-runtimes.yaml"):
        project.await_true(lambda r=runtime: not refusal(project.cluster, r), "runtimes")
        project.cluster.create(runtime)


def _kueue(project: Project, flags: Sequence[str]) -> None:
    """Start it last: it takes up the kinds that it finds. Each flag is `[FIELD, VALUE]`."""
    shipped = project.shipped("controller_manager_config.yaml")["integrations"]["frameworks"]
    integrations = {"frameworks": [*shipped, "kubeflow.org/pytorchjob"]}
    extra = {"integrations": integrations, "featureGates": {"VisibilityOnDemand": False}}
    _manager(project, (), extra | dict(map(yaml.safe_load, flags)))


def _training_operator(project: Project, flags: Sequence[str]) -> None:
    project.run(project.name, *_NO_PORTS, f"--webhook-server-port={project.port}", *flags)
    project.mount_certificates()
    project.await_webhooks()


def _mpi_operator(project: Project, flags: Sequence[str]) -> None:
    project.run(project.name, "--kube-api-qps=100", "--kube-api-burst=100", *flags)


def _kuberay(project: Project, flags: Sequence[str]) -> None:
    quiet = "--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election=false"
    project.run(project.name, *quiet, *flags)


def _volcano(project: Project, flags: Sequence[str]) -> None:
    certificates, kubeconfig = project.folder / "issued", "--kubeconfig={kubeconfig}"
    generate_folder(certificates, ["volcano-admission-service.volcano-system.svc"])
    project.run(
        "volcano-admission",
        kubeconfig,
        "--enabled-admission=/jobs/mutate,/jobs/validate,/podgroups/validate,/queues/mutate,"
        "/queues/validate,/hypernodes/validate,/cronjobs/validate",
        f"--tls-cert-file={certificates}/tls.crt",
        f"--tls-private-key-file={certificates}/tls.key",
        f"--ca-cert-file={certificates}/ca.crt",
        "--webhook-namespace=volcano-system",
        "--webhook-service-name=volcano-admission-service",
        f"--port={project.port}",
    )
    project.await_webhooks()
    configuration = project.shipped("volcano-scheduler.conf")
    configuration["tiers"][-1]["plugins"].append({"name": "network-topology-aware"})
    alone = kubeconfig, "--leader-elect=false"
    project.run("volcano-controllers", *alone)
    project.run(
        "volcano-scheduler",
        *alone,
        f"--scheduler-conf={project.write('scheduler.conf', configuration)}",
        "--cache-dumper=false",
        env={"DEBUG_SOCKET_DIR": str(project.folder)},
    )
    project.await_true(lambda: project.cluster.find("Queue", "default"), "its default queue")


def _kai(project: Project, flags: Sequence[str]) -> None:
    unlimited = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    resources = dict.fromkeys(("cpu", "gpu", "memory"), unlimited)
    for name, spec in (("root", {}), ("default-queue", {"parentQueue": "root"})):
        queue = {"apiVersion": "scheduling.run.ai/v2", "kind": "Queue", "metadata": {"name": name}}
        project.cluster.create(queue | {"spec": spec | {"resources": resources}})
    ports = f"--listen-address=127.0.0.1:{free_port()}", f"--plugin-server-port={free_port()}"
    project.run("kai-scheduler", *ports)
    project.run("kai-binder", *_NO_PORTS)
    project.run("kai-podgrouper", *_NO_PORTS)


def _coscheduling(project: Project, flags: Sequence[str]) -> None:
    profile = {
        "schedulerName": "scheduler-plugins-scheduler",
        "plugins": {
            "multiPoint": {"enabled": [{"name": "Coscheduling"}]},
            "queueSort": {"enabled": [{"name": "Coscheduling"}], "disabled": [{"name": "*"}]},
        },
    }
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(project.cluster.kubeconfig)},
        "profiles": [profile],
    }
    path = project.write("config.yaml", configuration)
    project.run(project.name, f"--config={path}", "--secure-port=0")


def _yunikorn(project: Project, flags: Sequence[str]) -> None:
    project.run(project.name)


def _karpenter(project: Project, flags: Sequence[str]) -> None:
    """With its kwok provider, which has one instance type, of eight GPUs."""
    zone, on_demand = (
        ("topology.kubernetes.io/zone", "zone-a"),
        ("karpenter.sh/capacity-type", "on-demand"),
    )
    requirements = [{"key": k, "operator": "In", "values": [v]} for k, v in (zone, on_demand)]
    instance_type = {
        "name": "p5.48xlarge",
        "offerings": [{"Price": 1, "Available": True, "Requirements": requirements}],
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": node("any")["status"]["allocatable"],
    }
    (types := project.folder / "types.json").write_text(json.dumps([instance_type]))
    ports = f"--metrics-port={free_port()}", f"--health-probe-port={free_port()}"
    project.run(
        project.name,
        *ports,
        "--disable-leader-election=true",
        f"--instance-types-file-path={types}",
    )
    node_class = {"kind": "KWOKNodeClass", "name": "default", "group": "karpenter.kwok.sh"}
    template = {"spec": {"nodeClassRef": node_class, "requirements": []}}
    for version, kind, spec in (
        ("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", {}),
        ("karpenter.sh/v1", "NodePool", {"template": template}),
    ):
        head = {"apiVersion": version, "kind": kind, "metadata": {"name": "default"}}
        project.cluster.create(head | {"spec": spec})


def _cluster_autoscaler(project: Project, flags: Sequence[str]) -> None:
    """Likewise."""
    settings = {
        "apiVersion": "v1alpha1",
        "readNodesFrom": "configmap",
        "nodegroups": {"fromNodeLabelKey": "node.kubernetes.io/instance-type"},
        "nodes": {"skipTaint": True},
        "configmap": {"name": "kwok-provider-templates"},
    }
    template = node("template")
    template["metadata"]["annotations"] = {"example.com/any": ""}  # the provider panics on none
    templates = {"apiVersion": "v1", "kind": "List", "items": [template]}
    for name, content in (("config", settings), ("templates", templates)):
        head = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": f"kwok-provider-{name}"},
        }
        project.cluster.create(head | {"data": {name: yaml.safe_dump(content)}}, "kube-system")
    project.run(
        project.name,
        "--kubeconfig={kubeconfig}",
        "--cloud-provider=kwok",
        "--leader-elect=false",
        "--enable-provisioning-requests=true",
        f"--address=127.0.0.1:{free_port()}",
        env={"KWOK_PROVIDER_MODE": "local", "POD_NAMESPACE": "kube-system"},
    )


class _Launcher(NamedTuple):
    start: Callable[[Project, Sequence[str]], None]
    files: Sequence[str] = ()  # besides NAME.yaml. If there are none, the program is NAME.


_LAUNCHERS = {
    "jobset": _Launcher(_manager),
    "lws": _Launcher(_manager),
    "trainer": _Launcher(_trainer, ("trainer", "trainer-runtimes.yaml")),
    "training-operator": _Launcher(_training_operator),
    "mpi-operator": _Launcher(_mpi_operator),
    "kuberay": _Launcher(_kuberay),
    "kueue": _Launcher(_kueue),
    "volcano": _Launcher(
        _volcano, ("volcano-admission", "volcano-controllers", "volcano-scheduler")
    ),
    "kai": _Launcher(_kai, ("kai-scheduler", "kai-binder", "kai-podgrouper")),
    "coscheduling": _Launcher(_coscheduling),
    "yunikorn": _Launcher(_yunikorn),
    "karpenter": _Launcher(_karpenter),
    "cluster-autoscaler": _Launcher(_cluster_autoscaler),
}


def why_not(*names: str) -> str | None:
    files = (f for name in names for f in (f"{name}.yaml", *(_LAUNCHERS[name].files or [name])))
    return why_not_runnable(*files)


@contextmanager
def launched(
    cluster: ControlPlane, flags: Mapping[str, Sequence[str]]
) -> Iterator[dict[str, Project]]:
    """Starts these projects in order, each with its further flags."""
    with ExitStack() as stack:
        projects = {}
        for name, own in flags.items():
            # Both define MPIJob, at different versions.
            is_second = name == "training-operator" and "mpi-operator" in flags
            without = ["mpijobs.kubeflow.org"] if is_second else []
            own = [*own, "--enable-scheme=pytorchjob"] if is_second else own
            projects[name] = stack.enter_context(Project(cluster, name, without))
            _LAUNCHERS[name].start(projects[name], own)
        yield projects
