"""The arrays that jobs pass around. Ragged data is one flat array, with offsets that mark where each row starts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
IdLists = Sequence[Sequence[int]]


def offsets_of(sizes: Sequence[int] | Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
