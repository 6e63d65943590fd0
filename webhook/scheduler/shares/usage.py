"""What the leader says of each share. Encoded as it stands, it is stored in the ShareUsage."""

import msgspec


class ShareUsage(msgspec.Struct, frozen=True, rename="camel"):
    """In accelerators."""

    name: str  # empty for the work that is in no share
    owned: int = 0
    used: int = 0
    borrowed: int = 0
    waiting: int = 0
    limit: int | None = None
    weight: float = 1
    instance_types: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
