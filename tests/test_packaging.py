"""Installed outside the checkout, closeranks has all that it needs.

Dependencies come from the environment that runs the tests, so nothing is downloaded.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import yaml

from webhook import __version__

ROOT = Path(__file__).parents[1]
SOURCES = ("webhook", "policies", "pyproject.toml", "README.md", "LICENSE", ".gitignore")


def run(*command, cwd, **env):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | env, capture_output=True, encoding="utf-8", timeout=180
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree's sources, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (("init",), ("add", "."), (*author, "commit", "--message", "Sources")):
        run("git", *step, cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    return folder


def wheel(source, folder):
    """By way of an sdist, as a release is built."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, cwd=source)
    return next(folder.glob("*.whl"))


def git_url(source, folder):
    return f"git+{source.as_uri()}"


def scripts_and_styles(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*.*"))
    return {path for path in files if path.suffix in (".css", ".js")}


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_and_the_map_work_once_installed(package, source, tmp_path):
    site = tmp_path / "site"
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile")
    install = (sys.executable, "-m", "pip", "install", *offline, "--target", site)
    run(*install, package(source, tmp_path), cwd=tmp_path)

    def python(*args):
        # -S skips the .pth file through which an editable install would lead to the checkout.
        path = os.pathsep.join([str(site), *map(sysconfig.get_path, ("purelib", "platlib"))])
        return run(sys.executable, "-S", *args, cwd=tmp_path, PYTHONPATH=path, PYTHONUTF8="1")

    assert python("-c", "import webhook; print(webhook.__file__)").startswith(str(site))
    assert (site / f"closeranks-{__version__}.dist-info").is_dir()
    shown = python(site / "bin" / "closeranks", "demo", "--save", ".")
    assert "closeranks.dev/domain: leaf-c" in shown
    assert "Denied" in shown
    python(site / "bin" / "closeranks", "capacity", "--nodes", "fleet.json", "--html", "map.html")
    assert "leaf-c" in (tmp_path / "map.html").read_text("utf-8")
    assert scripts_and_styles(site / "webhook") == scripts_and_styles(ROOT / "webhook")
    [licence] = site.glob("*.dist-info/licenses/**/uplot/LICENSE")
    assert "MIT" in licence.read_text()


def test_the_chart_the_plugin_and_the_changelog_have_the_packages_version():
    chart = yaml.safe_load((ROOT / "deploy/chart/Chart.yaml").read_text())
    plugin = yaml.safe_load((ROOT / "integrations/helm/plugin.yaml").read_text())
    latest = re.search(r"^## (\d[\d.]*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    assert {chart["version"], chart["appVersion"], plugin["version"], latest} == {__version__}


def test_every_library_that_the_source_imports_is_a_declared_dependency():
    def plain(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared, providers = set(map(plain, project["dependencies"])), packages_distributions()
    statement = re.compile(r"^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )", re.M)
    imported = {
        "".join(found)
        for file in (ROOT / "webhook").rglob("*.py")
        for found in statement.findall(file.read_text("utf-8"))
    }
    libraries = imported - sys.stdlib_module_names - {"webhook", "pydantic_core"}  # in pydantic
    assert "aiohttp" in libraries
    assert [name for name in libraries if not declared & set(map(plain, providers[name]))] == []
