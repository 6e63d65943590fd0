"""Amounts over time, in steps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]
Span = tuple[float, float, float]  # a start, an end, and the amount that is held between them


def mean_held(spans: Sequence[Span], edges: Series) -> Series:
    """In each step from one edge to the next."""
    starts, ends, amounts = np.array(spans, float).reshape(-1, 3).T
    totals = [amounts @ (np.clip(edge, starts, ends) - starts) for edge in edges]
    mean: Series = np.diff(totals) / np.diff(edges)
    return mean
