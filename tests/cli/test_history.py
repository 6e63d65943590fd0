"""What `history` and `usage` print."""

import csv
import io
import json

import pytest
from msgspec.structs import replace

from tests.manifests.samples import closeranks
from webhook.cluster.crds import all_crds
from webhook.cluster.run_logs import to_object
from webhook.runs.record import Outcome, Run

NOON = 1_700_049_600  # 2023-11-15
TRAIN = Run(
    *("1", "g", "Job", "train", "", "=ada", "vision", "p5", 0, 0, NOON - 600, NOON),
    *(((0, 16), (7200, 0)), 16, 2, (("layer-3", ("a", "b")),), Outcome.INTERRUPTED, "Requeue", 1),
)
SERVING = replace(TRAIN, id="2", user="bob", share="", steps=((0, 1),), outcome=None)


def test_a_period_cuts_usage_and_picks_runs_by_their_end(cluster, namespace):
    def ask(*words, code=0):
        done = closeranks(*words, "-n", namespace, "--kubeconfig", cluster.kubeconfig)
        assert done.exit_code == code, done.output
        return done.output

    assert "closeranks crds | kubectl apply" in ask("history", code=2)
    for crd in all_crds():
        cluster.install_crd(crd)
    started = replace(TRAIN, steps=((0, 16),), outcome=None)
    cluster.create(to_object(namespace, 0, [started, SERVING], NOON))
    cluster.create(to_object(namespace, 1, [TRAIN], NOON))

    assert ask("history").splitlines()[1].split() == [
        *("2023-11-15T14:00:00Z", namespace, "Job/train", "=ada", "vision", "16", "10m", "2h"),
        *("1", "Interrupted", "(Requeue)", "2", "of", "layer-3"),
    ]
    [row] = csv.DictReader(io.StringIO(ask("history", "--format=csv", "--since=2023-11-15")))
    assert (row["duration"], row["num_gpu"], row["user"]) == ("7200", "16", "'=ada")
    assert "No run has ended" in ask("history", "--until=2023-11-15T15:00+02:00")
    period = "--since=2023-11-15T13:00:00Z", "--until=2023-11-16"
    assert json.loads(ask("usage", "--by=user", "--format=json", *period))["rows"] == [
        {"name": "=ada", "acceleratorHours": 16},
        {"name": "bob", "acceleratorHours": 11},
    ]
    assert ask("usage", "--by=share", *period).split()[3:] == [
        *("vision", "16.00", "(none)", "11.00", "Total", "27.00")
    ]

    later = to_object(namespace, 2, [TRAIN], NOON)
    cluster.create(later | {"spec": later["spec"] | {"version": 2}})
    assert "from a later closeranks" in ask("usage", code=2)


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (["history", "--since=yesterday"], "an age such as 30d"),
        (["history", "--since=30"], "an age such as 30d"),
        (["usage", "--since=1d", "--until=2d"], "--since is later than --until"),
        (["usage", "-A", "-n", "team"], "either --namespace or --all-namespaces"),
        (["hold", "train"], "KIND/NAME"),
        (["top", "jbo/train"], "did you mean 'job'"),
        (["requeue", "job/train", "--reason", "x" * 257], "at most 256"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(words, saying):
    done = closeranks(*words)

    assert (done.exit_code, saying in done.output) == (2, True), done.output
