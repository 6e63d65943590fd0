"""`closeranks demo`."""

import shlex

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from webhook.cli.main import main
from webhook.demo.exchange import patched
from webhook.server.patch import diff


def run(*args):
    return CliRunner().invoke(main, args, catch_exceptions=False)


@pytest.fixture(scope="module")
def shown():
    result = run("demo")
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(
    "part",
    [
        "serving https://127.0.0.1:",
        "p5.48xlarge 67 nodes",
        "layer-3 11 12 nodes 17",
        "Admitted It gets leaf-c,",
        "+ topologyKey: topology.k8s.aws/network-node-layer-3",
        "16 x p5.48xlarge in one layer-3 domain; the emptiest has 12 free; 2 nodes are cordoned",
        "+ schedulingGates: + - name: closeranks.dev/gang",
        "Denied topologySpreadConstraints",
    ],
)
def test_it_shows_the_fleet_the_diffs_a_wait_and_a_denial(shown, part):
    assert part in " ".join(shown.split())


def test_it_is_short_and_fits_a_hundred_columns(shown):
    lines = shown.splitlines()
    assert len(lines) < 100
    assert max(map(len, lines)) <= 100


def test_the_commands_that_it_suggests_work(shown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for step in shown.partition("\nNext\n")[2].replace("&&", "\n").strip().splitlines():
        program, *args = shlex.split(step)
        if program == "cd":
            monkeypatch.chdir(*args)
        else:
            assert run(*args).exit_code == 0, step
    assert "job-pretrain-70b" in (tmp_path / "demo" / "fleet.html").read_text()
    assert "<dd>500<span> of 500" in (tmp_path / "demo" / "waits.html").read_text()


def test_saving_overwrites_no_file_of_yours(tmp_path):
    (tmp_path / "pretrain.yaml").write_text("mine")
    result = run("demo", "--save", str(tmp_path))
    assert result.exit_code == 2
    assert "already holds another pretrain.yaml" in result.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("pretrain.yaml", "mine")
    ]


KEYS = st.sampled_from(["a", "-", "0", "x/y", "~1"])
VALUES = st.recursive(
    st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_any_patch_of_the_servers_is_applied_as_meant(before, after):
    assert patched(before, diff(before, after)) == after
