"""Operators and functions. Each module lists its overloads, and they are gathered here."""

from webhook.cel.library import (
    arithmetic,
    comparisons,
    conversions,
    formatting,
    lists,
    optionals,
    patterns,
    quantities,
    strings,
    times,
    versions,
)
from webhook.cel.library.registry import gather

FUNCTIONS, METHODS = gather(
    arithmetic.library,
    comparisons.library,
    conversions.library,
    formatting.library,
    lists.library,
    optionals.library,
    patterns.library,
    quantities.library,
    strings.library,
    times.library,
    versions.library,
)
