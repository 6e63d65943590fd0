"""docs/tutorial.md, with its files and commands as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.builders import leaves
from tests.harness import wait_for
from tests.harness.chart import DEPLOY, Installed
from tests.harness.gangs import create_all
from tests.harness.programs import program
from webhook.policy.loading import load_policies

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (DEPLOY.parent / "docs/tutorial.md").read_text(), re.S)
# What a command must come to print. Those that only read are run until they do.
EXPECTED = {
    "closeranks doctor": "ok",
    "closeranks capacity": "32 of 32 GPUs free",
    "closeranks lint --cluster --policies site\n": "[would-be-gang]",
    "closeranks test": "1 passed, 0 failed",
    "closeranks lint --cluster --policies site --against": "[placement-changed]",
    "closeranks queue": "UTC (in ",
    "closeranks shares": "team-a  16     24    8         24",
    "closeranks history": "team-a",
}


class Reader(Installed):
    """Types the commands. Only helm is given more: a port that a test may listen on."""

    def __init__(self, cluster, folder):
        super().__init__(cluster)
        self.steps = iter(steps())
        self.checked = set()
        self._folder = folder
        (folder / "deploy").symlink_to(DEPLOY)
        tools = os.pathsep.join([str(Path(sys.executable).parent), str(program("kubectl").parent)])
        home = {f"HELM_{kind}_HOME": str(folder) for kind in ("CACHE", "CONFIG", "DATA")}
        self._env = os.environ | home | {"KUBECONFIG": str(cluster.kubeconfig), "COLUMNS": "200"}
        self._env["PATH"] = tools + os.pathsep + self._env["PATH"]

    def follow_until_helm(self):
        for name, text in self.steps:
            if name:
                (self._folder / name).parent.mkdir(exist_ok=True)
                (self._folder / name).write_text(text)
            elif start := next((each for each in EXPECTED if f"{text}\n".startswith(each)), None):
                wait_for(lambda t=text, s=start: EXPECTED[s] in (self._type(t) or ""), text)
                self.checked.add(start)
            else:
                assert self._type(text) is not None, text
                if text.startswith("helm"):
                    return

    def _install(self):
        self.follow_until_helm()

    def _await_calls(self):
        """Audit mode denies no probe. The tutorial's `doctor` waits instead."""

    def _type(self, command):
        values = f"servicePort={self.port},drainSeconds=1,replicas=1"
        helm = f'helm() {{ {program("helm")} "$@" --set {values}; }}'
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"{helm}; {command}"],
            cwd=self._folder,
            env=self._env,
            capture_output=True,
            text=True,
            timeout=180,
        )
        print("$", command, "\n" + done.stdout + done.stderr)
        return None if done.returncode else done.stdout


def steps():
    """Each file as its name and text, and each command with no name."""
    for language, text in BLOCKS:
        if language == "yaml":
            yield text.split("\n")[0].removeprefix("# "), text
        else:
            yield from ((None, line) for line in text.replace("\\\n", "").splitlines())


def test_the_tutorial(cluster, tmp_path):
    create_all(cluster, leaves({"a": 4}))
    cluster.create_namespace("team-a", enabled=False)

    with Reader(cluster, tmp_path) as reader:
        reader.follow_until_helm()
        reader.mount()
        revision = load_policies(tmp_path / "site").revision
        wait_for(lambda: reader.replicas[0].metric("policy_info", revision=revision), "the reload")
        reader.follow_until_helm()

        assert (next(reader.steps, None), reader.checked) == (None, set(EXPECTED))
        assert not reader.errors()
