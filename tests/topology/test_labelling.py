import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.topology.formats import exact, hypernode, snapshot, topology
from webhook.controllers.topology.labelling import Labelling, marker, plan
from webhook.controllers.topology.snapshot import read_snapshot
from webhook.errors import InputError
from webhook.topology.levels import Hierarchy, Level
from webhook.topology.names import is_label_key, is_label_value
from webhook.topology.tree import OWN_KEY_PREFIX, InvalidHierarchy

FILE = {"file": "/topology"}
THREE_TIERS = "SwitchName=l Nodes=n1\nSwitchName=s Switches=l\nSwitchName=c Switches=s"


def fitted(levels, form, content):
    source = topology("dc", levels, **{form: {} if form == "hyperNodes" else FILE})
    content = content.encode() if isinstance(content, str) else content
    labels = read_snapshot(source, content, "file").labels["n1"]
    return {key.removeprefix(OWN_KEY_PREFIX): value for key, value in labels.items()}


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["spine", "leaf"], {"spine": "s", "leaf": "l"}),
        (["tier-3", "tier-1"], {"tier-3": "c", "tier-1": "l"}),
        (["tier-1", "tier-2"], {"tier-1": "s", "tier-2": "l"}),
        ([{"name": "hall", "optional": True}, *"xyz"], {"x": "c", "y": "s", "z": "l"}),
        (["leaf", {"name": "host", "key": "kubernetes.io/hostname"}], {"leaf": "l"}),
    ],
)
def test_levels_take_tiers_by_name_or_else_from_the_narrowest(levels, expected):
    assert fitted(levels, "slurm", THREE_TIERS) == expected


def test_a_source_that_is_too_shallow_is_no_hierarchy():
    with pytest.raises(InvalidHierarchy, match="nothing for level 'w'"):
        fitted("wxyz", "slurm", THREE_TIERS)


def test_an_inventory_is_read_by_key_or_name_and_other_keys_are_ignored():
    text = snapshot({"n1": {"x.io/rack": "r", "x.io/owner": "o", "x.io/zone": "z"}})
    levels = [{"name": "hall", "key": "x.io/zone"}, "rack"]
    assert fitted(levels, "inventory", text) == {"x.io/zone": "z", "rack": "r"}
    with pytest.raises(InputError, match="node 'n1' lacks the level 'row'"):
        fitted(["row", "rack"], "inventory", text)


def test_crusoe_and_hypernodes_give_labels():
    assert fitted(["pod"], "crusoe", '[{"name": "n1", "pod_id": "p"}]') == {"pod": "p"}
    assert fitted(["leaf"], "hyperNodes", ([hypernode("a", 1, exact("n1"))], {})) == {"leaf": "a"}


def test_names_that_no_label_can_hold_are_made_to_fit_and_stay_apart():
    names = ["s" * 70 + "1", "s" * 70 + "2", "a:b", "a+b", "_"]
    values = {fitted(["leaf"], "slurm", f"SwitchName={name} Nodes=n1")["leaf"] for name in names}
    assert len(values) == len(names)
    assert all(map(is_label_value, values))
    assert is_label_key(marker("x.io/" + "k" * 63))


def claim(name, wanted, keys="ab", use="claimed", **fields):
    hierarchy = Hierarchy(name, tuple(Level(key, key) for key in keys), use)
    return Labelling(hierarchy, True, wanted, **fields)


def settle(labels, *claims, in_use=()):
    changes = plan(claims, {"n1": labels}, in_use).changes.get("n1", {})
    return {key: value for key, value in (labels | changes).items() if value is not None}


WANTED = {"n1": {"a": "1", "b": "1"}}
LABELLED = settle({}, claim("dc", WANTED))


@pytest.mark.parametrize(
    "unsure",
    [
        claim("dc", None),
        claim("dc", None, keys="c"),
        claim("renamed", None),
        claim("dc", {"n1": {"a": "older", "b": "older"}}, failing=True),
        claim("dc", {}, failing=True),
    ],
)
def test_a_source_in_doubt_changes_no_labelled_node(unsure):
    assert settle(LABELLED, unsure) == LABELLED


def test_a_node_that_leaves_the_source_loses_even_keys_in_use():
    assert settle(LABELLED, claim("dc", {}), in_use="ab") == {}


def test_two_sources_that_list_one_node_conflict_whatever_their_use():
    claims = claim("dc", WANTED), claim("power", {"n1": {"c": "1"}}, "c", "onRequest")
    assert plan(claims, {"n1": {}}, ()).conflicts.keys() == {"dc", "power"}
    assert settle(LABELLED, *claims, in_use="b") == {"b": "1", marker("b"): "true"}


some_labels = st.dictionaries(st.sampled_from("abc"), st.sampled_from("12"))
claims = st.builds(
    lambda name, labels, known, failing: claim(
        name, ({"n1": labels} if labels else {}) if known else None, labels, failing=failing
    ),
    *(st.sampled_from(["dc", "lab"]), some_labels, st.booleans(), st.booleans()),
)
rounds = st.tuples(
    st.lists(claims, max_size=2, unique_by=lambda claim: claim.hierarchy.name),
    st.sets(st.sampled_from("abc")),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(some_labels, st.lists(rounds, max_size=5))
def test_any_history_spares_others_labels_settles_at_once_and_can_be_undone(theirs, history):
    labels = theirs
    for claims, in_use in history:
        labels = settle(labels, *claims, in_use=in_use)
        assert theirs.items() <= labels.items()
        assert settle(labels, *claims, in_use=in_use) == labels
    assert settle(labels) == theirs
