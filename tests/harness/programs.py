"""Finds the programs that tests run: on PATH, or else fetched into .tools/."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
PACKAGES = (
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "etcd",
    "kubernetes-helm",
    "kustomize",
    "opa",
    "firefox",
    "geckodriver",
    "gtk3",  # these two, which Firefox loads even when headless
    "alsa-lib",
)
# A version such as 1.31.4, for every control plane in place of the usual one.
KUBERNETES_VERSION = os.environ.get("KUBERNETES_VERSION")
# conda-forge's Prometheus comes without promtool.
FROM_DEBIAN = ("prometheus", "promtool")


class ProgramMissing(Exception):
    """A program is not installed and can't be fetched."""


def program(name: str) -> Path:
    """The path of etcd, kube-apiserver, kubectl, helm, opa and the like."""
    if found := shutil.which(name):
        return Path(found)
    if name in FROM_DEBIAN:
        problem, fetched = _unpack_prometheus(TOOLS), TOOLS / "debian" / "usr" / "bin" / name
    else:
        problem, fetched = _fetch(TOOLS, PACKAGES), TOOLS / "env" / "bin" / name
    if problem or not fetched.exists():
        raise ProgramMissing(f"{name} is not on PATH, and {problem or 'not in ' + str(TOOLS)}")
    return fetched


def kubernetes_program(name: str, version: str | None) -> Path:
    """kube-apiserver and the like. Any `version` is fetched, whatever is on PATH."""
    if version is None:
        return program(name)
    tools = TOOLS / f"kubernetes-{version}"
    if problem := _fetch(tools, (f"kubernetes-server={version}",)):
        raise ProgramMissing(f"Kubernetes {version} is not in {TOOLS}, and {problem}")
    return tools / "env" / "bin" / name


@contextmanager
def _locked(tools: Path) -> Iterator[None]:
    tools.mkdir(parents=True, exist_ok=True)
    with (tools / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test workers all arrive here at once.
        yield


@cache
def _unpack_prometheus(tools: Path) -> str | None:
    """Needs no root, and installs nothing. Returns what went wrong, if anything did."""
    with _locked(tools), TemporaryDirectory() as work:
        if (tools / "debian").exists():
            return None
        apt = f"apt-get -qq -o Dir::State::Lists={work} -o Dir::Cache={work}"
        script = f"{apt} update && {apt} download prometheus && dpkg-deb -x *.deb unpacked"
        result = subprocess.run(
            ["/bin/sh", "-c", script], cwd=work, capture_output=True, text=True, timeout=900
        )
        if result.returncode:
            return f"apt-get could not fetch it: {result.stderr.strip()[-500:]}"
        shutil.move(Path(work, "unpacked"), tools / "debian")
        return None


@cache
def _fetch(tools: Path, packages: tuple[str, ...]) -> str | None:
    """Fills `tools` unless that is done already. Returns what went wrong, if anything did."""
    wanted = "\n".join(packages)
    receipt = tools / "installed"
    with _locked(tools):
        if receipt.exists() and receipt.read_text() == wanted:
            return None
        micromamba = shutil.which("micromamba")
        if micromamba is None:
            return "micromamba, which would fetch it, is not installed"
        shutil.rmtree(tools / "env", ignore_errors=True)
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        result = subprocess.run(
            [micromamba, "create", *options, "--prefix", str(tools / "env"), *packages],
            capture_output=True,
            text=True,
            timeout=900,
        )
        if result.returncode:
            return f"micromamba could not fetch it: {result.stderr.strip()[-500:]}"
        receipt.write_text(wanted)
        return None
