import difflib
import re

import pytest

from tests.messages.catalogue import GOLDEN, catalogue, in_python

BANNED = {
    "a coined word": r"\b(owed|spared|stalled|unsettled|outgoing|let go|exempt|recount|unpinned)\b",
    "the best what?": r"\bthe best\b",
    "raw seconds, for which there is wording.period": r"# s(ec(ond)?s?)?\b",
}
# `simulate` shows a figure in seconds only below a minute.
ALLOWED = {"{seconds:.0f} s"}


def test_the_golden_file_has_every_message():
    before, now = GOLDEN.read_text().splitlines(), catalogue().splitlines()
    if changes := "\n".join(difflib.unified_diff(before, now, n=0, lineterm="")):
        advice = "Messages have changed. Read them as their reader would, and run `make messages`."
        pytest.fail(f"{advice}\n{changes}", pytrace=False)


@pytest.mark.parametrize("fault", BANNED)
def test_no_message_has(fault):
    lines = [line for line in GOLDEN.read_text().splitlines() if line not in ALLOWED]
    pattern = re.compile(BANNED[fault], re.IGNORECASE)
    assert [line for line in lines if pattern.search(re.sub(r"\{.*?\}", "#", line))] == []


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ('NEW = {"key": "Say this."}', ["Say this."]),
        ('f"It has {n:g} of {name!r}" + why', ["It has {n:g} of '{name}'{why}"]),
        ("f\"{n} {'is' if n == 1 else 'are'}\"", ["{n} [is|are]"]),
        ("f\"{join(x or 'no node')}\"", ["no node"]),
        ('raise ValueError("empty")', ["empty"]),
        ('headings = ["NAME", "AGE"]', ["NAME", "AGE"]),
        ('@click.command()\ndef run():\n "Run it."', ["Run it."]),
        ('def run():\n "Not shown."\n return obj["spec"]', []),
    ],
)
def test_a_message_is_found_however_it_is_written(source, found):
    assert in_python(source) == found
