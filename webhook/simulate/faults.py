"""A table of the times at which nodes were out of service."""

import math
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple, TypeVar

from webhook.errors import InputError
from webhook.simulate.cells import Cells
from webhook.simulate.table import Header, read_table

T = TypeVar("T")

_HEADINGS = {
    "node": ("node", "nodename", "nodeid", "host", "hostname"),
    "start": ("start", "starttime"),
    "end": ("end", "endtime"),
    "duration": ("duration",),
    "cordon": ("cordon", "cordoned"),
}


class NodeFault(NamedTuple):
    """On the history's clock."""

    node: str
    start: float
    end: float  # infinite if it never comes back
    is_cordon: bool = False  # what runs there goes on


def read_faults(path: str | Path, nodes: Container[str]) -> list[NodeFault]:
    header, rows, source = read_table(path, _HEADINGS, _needed, "node, start and end")
    moments = [text for _, row in rows for text in (row["start"], row.get("end")) if text]
    cells, faults = Cells(header.separator, moments), []
    for line, row in rows:
        try:
            faults.append(_fault(row, cells, nodes))
        except ValueError as error:
            raise InputError(str(error), source=source, line=line) from None
    return sorted(faults)


def _needed(header: Header) -> tuple[str, ...]:
    return "node", "start", "duration" if "duration" in header.columns else "end"


def _fault(row: dict[str, str], cells: Cells, nodes: Container[str]) -> NodeFault:
    def read(column: str, reader: Callable[[str], T]) -> T:
        try:
            return reader(row[column])
        except ValueError as error:
            raise ValueError(f"{column} {row[column][:40]!r} {error}") from None

    if row["node"] not in nodes:
        raise ValueError(f"node {row['node'][:63]!r} is not in service in the --nodes file")
    start, end = read("start", cells.moment), math.inf
    if row.get("end"):
        end = read("end", cells.moment)
    elif row.get("duration"):
        end = start + read("duration", cells.seconds)
    if end < start:
        raise ValueError("it ends before it starts")
    is_cordon = bool(row.get("cordon")) and read("cordon", cells.truth)
    return NodeFault(row["node"], start, end, is_cordon)
