"""The arrays that jobs pass around. Ragged data is one flat array, with offsets that mark where each row starts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
IdLists = Sequence[Sequence[int]]


def offsets_of(sizes: Sequence[int] | Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def items_of(offsets: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """Where the items of these rows stand in the flat array, and the rows' offsets among those items."""
    starts = offsets[rows]
    sizes = offsets[rows + 1] - starts
    packed = offsets_of(sizes)
    return np.repeat(starts - packed[:-1], sizes) + np.arange(packed[-1]), packed
