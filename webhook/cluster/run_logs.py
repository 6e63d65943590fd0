"""A RunLog as the API server knows it. A namespace's RunLogs are numbered, and only the last grows.

A run that is in several has its latest state in the last of them.
"""

import base64
import re
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from webhook.cluster.api import Api, Object
from webhook.cluster.gangs import GROUP, VERSION, collection_path
from webhook.runs import record
from webhook.runs.record import Run

KIND, PLURAL = "RunLog", "runlogs"
_NAME = re.compile("runs-([0-9]{10})")
_PAGE_SIZE = 16

SUMMARY = (
    "A RunLog holds the records of some runs in its namespace, packed. Only closeranks writes it. "
    "Read it with `closeranks history` or `closeranks usage`."
)
DESCRIPTIONS = {
    "spec": "The records.",
    "spec.version": "The version of the format of data.",
    "spec.runs": "How many runs it has. A run that goes on may be in several RunLogs.",
    "spec.written": "When it last grew. It is deleted 90 days after that, or sooner for room.",
    "spec.data": "A JSON array with an array for each run, compressed with zlib, in base64.",
}
COLUMNS = [
    {"name": "Runs", "type": "integer", "jsonPath": ".spec.runs"},
    {"name": "Written", "type": "date", "jsonPath": ".spec.written"},
]


class Spec(msgspec.Struct, rename="camel"):
    version: int
    runs: int
    written: datetime
    data: str


class RunLog(NamedTuple):
    namespace: str
    number: int
    created: float
    spec: Spec

    @property
    def name(self) -> str:
        return run_log_name(self.number)

    def runs(self) -> list[Run]:
        """Raises ValueError."""
        if self.spec.version != record.VERSION:
            raise ValueError(f"it is of version {self.spec.version}, from a later closeranks")
        return record.unpack(base64.b64decode(self.spec.data))


def run_log_name(number: int) -> str:
    return f"runs-{number:010}"  # a list is in the order of names


def to_object(namespace: str, number: int, runs: Sequence[Run], now: float) -> Object:
    data = base64.b64encode(record.pack(runs)).decode()
    spec = Spec(record.VERSION, len(runs), datetime.fromtimestamp(int(now), UTC), data)
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": KIND,
        "metadata": {"name": run_log_name(number), "namespace": namespace},
        "spec": msgspec.to_builtins(spec),
    }


def from_object(obj: Object) -> RunLog | None:
    """None for one that closeranks can't have written."""
    metadata = obj["metadata"]
    try:
        spec = msgspec.convert(obj.get("spec"), Spec)
    except msgspec.ValidationError:
        return None
    created = datetime.fromisoformat(metadata["creationTimestamp"]).timestamp()
    name = _NAME.fullmatch(metadata["name"])
    return RunLog(metadata["namespace"], int(name[1]), created, spec) if name else None


async def read_run_logs(api: Api, namespace: str | None) -> AsyncIterator[RunLog]:
    """By namespace, and oldest first. Raises ApiError."""
    async for obj in api.items(collection_path(PLURAL, namespace), limit=_PAGE_SIZE):
        if run_log := from_object(obj):
            yield run_log
