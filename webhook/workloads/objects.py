"""Reading plain Kubernetes objects, in which any field may be absent or null."""

from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str | int, ...]


def dig(value: Any, *path: str | int) -> Any:
    """The value at `path`, or None where the way there is missing."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def mapping(value: Any, *path: str | int) -> Json:
    for step in path:  # `dig`, written out for the usual steps: a review calls this very often
        value = value.get(step) if type(value) is dict else dig(value, step)
    return value if isinstance(value, dict) else {}


def sequence(value: Any, *path: str | int) -> list[Any]:
    for step in path:
        value = value.get(step) if type(value) is dict else dig(value, step)
    return value if isinstance(value, list) else []


def labels(obj: Json) -> Json:
    return mapping(obj, "metadata", "labels")


def annotations(obj: Json) -> Json:
    return mapping(obj, "metadata", "annotations")


def annotation_path(key: str) -> Path:
    return ("metadata", "annotations", key)


def has_condition(obj: Json, *types: str) -> bool:
    """Whether a status condition of one of these types is true."""
    return any(
        dig(condition, "type") in types and dig(condition, "status") == "True"
        for condition in sequence(obj, "status", "conditions")
    )


def name_of(obj: Json) -> str:
    metadata = mapping(obj, "metadata")
    return str(metadata.get("name") or metadata.get("generateName") or "")


def api_group(obj: Json) -> str:
    return str(obj.get("apiVersion")).rpartition("/")[0]


def clone(value: Any) -> Any:
    """A deep copy that shares nothing, not even what YAML anchors shared."""
    return msgspec.json.decode(msgspec.json.encode(value))


def dotted(path: Path) -> str:
    """`spec.containers[0].name`, as kubectl names a field."""
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).lstrip(".")
