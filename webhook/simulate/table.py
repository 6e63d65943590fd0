"""A table as people and spreadsheets save it: with any separator, and perhaps under a title."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from webhook.documents import decode_text, read_bytes, source_name
from webhook.errors import InputError

LIMIT_BYTES = 64 * 1024 * 1024

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20

# Each column's headings, with only their letters. The first that a file has is used.
Headings = Mapping[str, tuple[str, ...]]


class Header(NamedTuple):
    line: int
    separator: str
    headings: list[str]  # as they are written
    columns: dict[str, int]

    def has(self, column: str, *letters: str) -> bool:
        return column in self.columns and _letters(self.headings[self.columns[column]]) in letters


class Table(NamedTuple):
    header: Header
    rows: list[tuple[int, dict[str, str]]]  # a line's number, and its cells by column
    source: str


def read_table(
    path: str | Path, known: Headings, needed: Callable[[Header], tuple[str, ...]], wanted: str
) -> Table:
    """`wanted` names the columns, for one who has left some out. Raises InputError."""
    source = source_name(path)
    text = decode_text(read_bytes(path, LIMIT_BYTES), source)
    header = _find_header(text, known, source)
    if missing := [column for column in needed(header) if column not in header.columns]:
        reason = f"has no column {' or '.join(missing)}. It needs a header with {wanted}"
        raise InputError(reason, source=source, line=header.line)
    names, columns = list(map(_letters, header.headings)), header.columns
    if twice := [header.headings[at] for at in columns.values() if names.count(names[at]) > 1]:
        raise InputError(f"has two columns {twice[0]!r}", source=source, line=header.line)
    last_needed = max(columns[column] for column in needed(header))
    return Table(header, list(_rows(text, header, last_needed, source)), source)


def _find_header(text: str, known: Headings, source: str) -> Header:
    lines = enumerate(io.StringIO(text), 1)
    headers = [
        _header(number, line[: csv.field_size_limit()], separator, known)
        for number, line in islice(((n, s) for n, s in lines if s.strip()), _MOST_TITLE_LINES)
        for separator in _SEPARATORS
    ]
    if not headers:
        raise InputError("is empty", source=source)
    return max(headers, key=lambda header: len(header.columns))


def _header(number: int, line: str, separator: str, known: Headings) -> Header:
    cells = next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
    headings = [cell.strip() for cell in cells]
    names, columns = list(map(_letters, headings)), {}
    for column, accepted in known.items():
        if found := [names.index(name) for name in accepted if name in names]:
            columns[column] = found[0]
    return Header(number, separator, headings, columns)


def _letters(heading: str) -> str:
    """Without a unit of seconds. A heading with any other unit is then not recognised."""
    return re.sub(r"[^a-z](s|secs?|seconds)\W?$|[^a-z]", "", heading.lower())


def _rows(
    text: str, header: Header, last_needed: int, source: str
) -> Iterator[tuple[int, dict[str, str]]]:
    lines = list(islice(io.StringIO(text), header.line - 1, None))
    # sacct quotes nothing, so a quotation mark in a job's name is only that.
    is_bare = header.separator == "|" and '"' not in lines[0]
    reader = csv.reader(
        lines,
        delimiter=header.separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL,
    )
    width, line = len(header.headings), header.line
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            # Files that were joined have a header each.
            if any(cells) and cells != header.headings:
                if len(cells) <= last_needed or any(cells[width:]):
                    raise csv.Error(f"has {len(cells)} cells, where the header has {width}")
                if any(header.separator in cell and "\n" in cell for cell in raw[-1:]):
                    raise csv.Error("has a quotation mark that is never closed")
                cells += [""] * (width - len(cells))
                yield line, {column: cells[at] for column, at in header.columns.items()}
            line = header.line + reader.line_num
    except csv.Error as error:
        raise InputError(str(error), source=source, line=line) from None
