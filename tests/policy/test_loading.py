import json
import shutil

import pytest

from tests.manifests.samples import GANG, values, write
from webhook.errors import InputError
from webhook.policy import files
from webhook.policy.loading import DEFAULTS, load_policies


def policy(spec="{}", *, kind="PlacementPolicy", name="mine"):
    """Line 5 is the first of `spec`."""
    body = "".join(f"  {line}\n" for line in spec.splitlines())
    head = f"apiVersion: closeranks.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\n"
    return f"{head}spec:\n{body}"


def load(folder, **texts):
    folder.mkdir(exist_ok=True)
    return load_policies(write(folder, {f"{name}.yaml": text for name, text in texts.items()}))


def names(policies):
    return [placement.name for placement in policies.placements]


def rule(expression):
    return policy(f"rules:\n- name: a\n  message: Mend it.\n  require: {expression}")


def exception(rule_id, expires="2030-01-01"):
    return policy(f"rule: {rule_id}\nexpires: {expires}\nreason: Why.", kind="PolicyException")


def worths(text, name="mine"):
    return policy(f"resources:\n  {text}", kind="Accelerators", name=name)


def share(text):
    return policy(f"match: {{namespaces: [a]}}\n{text}", kind="Share")


def window(text="", start="2027-01-05T06:00:00Z", duration="4h"):
    spec = f"nodeSelector: {{}}\nstart: {start}\nduration: {duration}\n{text}"
    return policy(spec.strip(), kind="MaintenanceWindow")


FAULTS = [
    (window(start="Tuesday"), 6, "spec.start", "such as 2027-03-30T06:00:00Z"),
    (window(start="1798783200"), 6, "spec.start", "such as 2027-03-30T06:00:00Z"),
    (window(start="0001-01-01T00:00:00+05:00"), 6, "spec.start", "from 1970"),
    (window(duration="4"), 7, "spec.duration", "has no unit"),
    (window(duration="0"), 7, "spec.duration", "longer than 0"),
    (window(duration="999999999d"), 7, "spec.duration", "ten years"),
    (window("timeZone: Europe/Berln"), 8, "spec.timeZone", "'Europe/Berlin'"),
    (window("timeZone: ../etc"), 8, "spec.timeZone", "not a time zone"),
    (window("repeatEvery: 36h"), 8, "spec.repeatEvery", "whole days"),
    (window("repeatEvery: 1d\nleadTime: 20h"), 8, "spec.repeatEvery", "duration and leadTime"),
    (window("usableBy: {}"), 8, "spec.usableBy", "needs namespaces"),
    (
        policy("start: 2027-01-05\nduration: 4h", kind="MaintenanceWindow"),
        4,
        "spec.node",
        "required",
    ),
    (policy("conditions: [{type: A, status: bad}]", kind="NodeHealth"), 5, "spec.cond", "'True'"),
    (share("accelerators: -8"), 6, "spec.accelerators", 'such as "50%"'),
    (share("accelerators: 0.5"), 6, "spec.accelerators", 'such as "50%"'),
    (share("accelerators: true"), 6, "spec.accelerators", 'such as "50%"'),
    (share("accelerators: 120%"), 6, "spec.accelerators", "at most 100%"),
    (share("accelerators: 8\nlimit: 4"), 4, "spec: ", "`limit` is below"),
    (share("accelerators: 8\nweight: 0"), 7, "spec.weight", "greater than 0"),
    (share("accelerators: 8\ninstanceType: [p5]"), 7, "spec.instanceType", "'instanceTypes'"),
    (policy("match: {when: 'true'}\naccelerators: 8", kind="Share"), 5, "spec.match", "`when`"),
    (policy("match: {kinds: [Jbo]}\naccelerators: 8", kind="Share"), 5, "spec.match", "'Job'"),
    (worths("example.com/npu: half"), 6, "spec.resources", "such as 1, 0.5 or 1/7"),
    (worths("example.com/npu: -1"), 6, "spec.resources", "such as 1, 0.5 or 1/7"),
    (worths("example.com/npu: 1/0"), 6, "spec.resources", "such as 1, 0.5 or 1/7"),
    (worths("npu: 1"), 6, "spec.resources", "such as example.com/npu"),
    (f"{worths('a.b/c: 1')}---\n{worths('a.b/c: 2', 'b')}", 13, "spec.resources", "another number"),
    (policy("colocate:\n  levle: bottom"), 6, "spec.colocate.levle: unknown", "mean 'level'"),
    (policy("colocate:\n  level: layer2"), 6, "spec.colocate.level: ", "mean 'layer-2'"),
    (policy("colocate: {level: layer-2, widenTo: layer-3}"), 5, "spec.colocate.widenTo", "above"),
    (policy("colocate:\n  widenAfter: 10m"), 5, "spec.colocate: ", "needs widenTo"),
    (policy("colocate:\n  widenAfter: 10"), 6, "spec.colocate.widenAfter: ", "a duration"),
    (policy("mode: Enforce"), 5, "spec.mode: ", "'enforce', 'warn' or 'audit'"),
    (policy("match:\n  kinds:\n  - Job\n  - Deploymnet"), 8, "spec.match.kinds[1]", "'Deployment'"),
    (policy("match:\n  namespaces: research"), 6, "spec.match.namespaces: ", "should be a list"),
    (policy("match:\n  selector: {matchLabels: {a: true}}"), 6, "spec.match.selector", "quotes"),
    (
        policy("match:\n  selector:\n    matchExpressions: [{key: a, operator: In}]"),
        7,
        "spec.match.selector.matchExpressions[0]: ",
        "In needs values",
    ),
    (policy("match:\n  when: workload.podz > 1"), 6, "spec.match.when: ", "mean 'pods'"),
    (rule("objet.spec == 1"), 8, "spec.rules[0].require: ", "mean 'object'"),
    (rule("object.spec =="), 8, "spec.rules[0].require: ", "column"),
    (policy("rules:\n- {name: a, require: true}"), 6, "spec.rules[0].message: ", "is required"),
    (policy(kind="PlacmentPolicy"), 2, "kind: ", "mean 'PlacementPolicy'"),
    (policy(kind=""), 2, "kind: ", "is required"),
    (policy().replace("closeranks.dev", "closerank.dev"), 1, "apiVersion: ", "closeranks.dev"),
    (exception("network-spred"), 5, "spec.rule: ", "mean 'network-spread'"),
    (exception("default/absent"), 5, "spec.rule: ", "no rule is named"),
    (exception("no-room", "01/02/2030"), 6, "spec.expires: ", "a date such as"),
    (policy("taint: {key: a}\nnodeLabels: {a: b}", kind="HardwareTier"), 4, "spec.match", "requ"),
    (policy("bottomLevels: {p9: leaf}", kind="InstanceFamilies"), 5, "spec.bottomLevels.p9", "eks"),
    (json.dumps(values(policy())), 1, "is a bare list", "---"),
    ("spec: [", 1, "is not valid YAML", ""),
]


@pytest.mark.parametrize(("text", "line", "field", "hint"), FAULTS, ids=[f[2] for f in FAULTS])
def test_a_fault_is_given_with_its_file_line_and_field(tmp_path, text, line, field, hint):
    with pytest.raises(InputError) as raised:
        load(tmp_path, a=policy(name="sound"), b=text)
    assert str(raised.value).startswith(f"{tmp_path / 'b.yaml'}:{line}: {field}")
    assert hint in raised.value.reason


def test_two_of_one_name_are_refused_with_both_places(tmp_path):
    with pytest.raises(InputError, match=r"b\.yaml:3: metadata\.name: .*a\.yaml:1 has a"):
        load(tmp_path, a=policy(), b=policy())


def test_a_folder_that_is_not_there_is_not_taken_for_an_empty_one(tmp_path):
    with pytest.raises(InputError, match="is not a folder"):
        load_policies(tmp_path / "polices")


def test_policies_add_to_the_defaults_by_priority_and_then_by_name(tmp_path):
    texts = {"x": policy(name="b"), "y": policy(name="a"), "z": policy("priority: 1", name="c")}
    assert names(load(tmp_path, **texts)) == ["c", "a", "b", "default"]


def test_a_default_is_replaced_whole_and_only_by_its_own_kind(tmp_path):
    levels = "levels: [{name: rack, key: example.com/rack}]"
    policies = load(tmp_path, a=policy("mode: warn", name="default"))
    [default] = policies.placements
    assert (default.spec.mode, default.spec.priority) == ("warn", 0)
    policies = load(tmp_path, a=policy(levels, kind="Topology", name="default"))
    assert policies.placements == load_policies().placements


def test_a_replaced_topology_takes_its_levels_with_it(tmp_path):
    mine = policy("levels: [{name: rack, key: example.com/rack}]", kind="Topology", name="gke")
    assert not load_policies().levels.unknown("subblock")
    levels = load(tmp_path, a=mine).levels
    assert levels.unknown("subblock")
    assert not levels.unknown("rack")


def test_an_exception_may_name_a_rule_in_a_later_file(tmp_path):
    assert len(load(tmp_path, a=exception("mine/a"), b=rule("true")).exceptions) == 1


def test_what_is_no_policy_may_lie_in_the_folder(tmp_path):
    others = {
        "job.yaml": GANG,
        "kueue.yaml": "{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology}",
        "test.yaml": policy("anything: 1", kind="PolicyTest"),
        "README.md": "[",
        ".draft.yaml": "[",
        ".git/config.yaml": "[",
    }
    assert load_policies(write(tmp_path, others)).revision == load_policies().revision


def test_a_loop_of_links_is_read_once(tmp_path):
    write(tmp_path, {"team/a.yaml": policy()})
    (tmp_path / "team/up").symlink_to("..")
    assert names(load_policies(tmp_path)) == ["mine", "default"]


def swap(folder, version, texts):
    """The kubelet's first step. It mends the visible links afterwards."""
    write(folder / version, texts)
    (folder / "..data_tmp").symlink_to(version)
    (folder / "..data_tmp").rename(folder / "..data")


@pytest.fixture
def mounted(tmp_path):
    swap(tmp_path, "..1", {"a.yaml": policy(name="old-a"), "team/b.yaml": policy(name="old-b")})
    for name in ("a.yaml", "team"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    return tmp_path


def test_a_mounted_config_map_is_read_once(mounted):
    assert names(load_policies(mounted)) == ["old-a", "old-b", "default"]


def test_a_config_map_is_whole_before_its_links_are_mended(mounted):
    swap(mounted, "..2", {"c.yaml": policy(name="new-c")})
    assert names(load_policies(mounted)) == ["new-c", "default"]


def test_a_fault_in_a_config_map_is_given_under_its_key(mounted):
    swap(mounted, "..2", {"a.yaml": policy("mode: no")})
    with pytest.raises(InputError) as raised:
        load_policies(mounted)
    assert raised.value.source == str(mounted / "a.yaml")


def test_a_swap_in_the_middle_of_a_load_mixes_nothing(mounted, monkeypatch):
    read_bytes = files.read_bytes

    def read_and_then_swap(path):
        data = read_bytes(path)
        if (mounted / "..1").exists():
            texts = {"a.yaml": policy(name="new-a"), "team/b.yaml": policy(name="new-b")}
            swap(mounted, "..2", texts)
            shutil.rmtree(mounted / "..1")
        return data

    monkeypatch.setattr(files, "read_bytes", read_and_then_swap)
    assert names(load_policies(mounted)) == ["new-a", "new-b", "default"]


def test_the_revision_follows_the_content_and_not_how_it_is_saved(tmp_path):
    first, second = policy("priority: 1\nmode: warn", name="a"), policy(name="b")
    revision = load(tmp_path / "plain", a=first, b=second).revision
    forms = [
        {"all": f"# Both.\n{second}---\n---\n{first}"},
        {"z": first.replace("\n", "\r\n").encode("utf-16"), "y": "\ufeff" + second},
        {"a": json.dumps(values(first)[0], sort_keys=True), "b": second},
    ]
    for number, form in enumerate(forms):
        assert load(tmp_path / str(number), **form).revision == revision
    edited = load(tmp_path / "edited", a=first.replace("warn", "audit"), b=second).revision
    assert len({revision, edited, load_policies().revision}) == 3


def test_a_copy_of_the_defaults_has_their_revision():
    assert load_policies(DEFAULTS).revision == load_policies().revision
