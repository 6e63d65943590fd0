"""Gangs whose nodes were together until their labels changed."""

from itertools import groupby

from webhook.placement.standing import Standing


def split_keys(standing: Standing) -> frozenset[str]:
    """The keys on which the gang's nodes differ, or those of one of its partitions."""
    fleet, terms = standing.world.fleet, standing.terms
    everyone = standing.nodes(standing.present)
    groups = [(key, everyone) for key in (terms.level, terms.limit) if key]
    if terms.partition_level:
        partitions = groupby(standing.present, lambda seat: standing.partition(seat.rank))
        groups += [(terms.partition_level, standing.nodes(seats)) for _, seats in partitions]
    return frozenset(key for key, nodes in groups if len({fleet.label(n, key) for n in nodes}) > 1)


def split_message(standing: Standing, key: str) -> str:
    fleet = standing.world.fleet
    values = sorted({fleet.label(n, key) or "none" for n in standing.nodes(standing.present)})
    what = "A partition" if key not in (standing.terms.level, standing.terms.limit) else "The gang"
    return (
        f"{what} is no longer in one {fleet.levels.name(key)} domain, since the topology has "
        f"changed: the gang's nodes are in {', '.join(values)}. Nothing is evicted. "
        "Restart it to have it placed together again."
    )
