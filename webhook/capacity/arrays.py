"""The kinds of array that the index is made of."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
Ids: TypeAlias = NDArray[np.signedinteger[Any]]
Counts: TypeAlias = NDArray[np.signedinteger[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Bits: TypeAlias = NDArray[np.object_]  # Python's ints, with a bit for each device of a node

T = TypeVar("T", bound=np.generic)


def grown(array: NDArray[T], capacity: int) -> NDArray[T]:
    larger = np.zeros(capacity, array.dtype)
    larger[: len(array)] = array
    return larger
