import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webhook.cluster import framing
from webhook.cluster.framing import LineSplitter

seeded = settings(derandomize=True, deadline=None, database=None)


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@seeded
@given(st.lists(st.text("ab{}", min_size=1).map(str.encode)), st.integers(1, 20))
def test_lines_are_whole_however_they_were_chunked(lines, size):
    splitter = LineSplitter()
    data = b"".join(line + b"\n" for line in lines)
    assert [line for piece in pieces(data, size) for line in splitter.feed(piece)] == lines


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(framing, "MAX_LINE_BYTES", 10)
    with pytest.raises(ValueError, match="longer than 10 bytes"):
        LineSplitter().feed(b"x" * 11)
