"""What names an object inside its namespace."""

from typing import NamedTuple


class Reference(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str
