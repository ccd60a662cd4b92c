"""Rotary positions, in place."""

from typing import Any

import numpy as np

from tutti.jobs.kernels.compiling import kernel
from tutti.jobs.kernels.simd import LANES, load_some, spread, store_some


@kernel()
def rotate(projected: Any, turns: Any, sign: int) -> None:
    """Turn the queries and keys in [n, 3, heads, size] by `turns` [n or 1, 2, size], or with a sign of -1 back."""
    rows, _, heads, size = projected.shape
    half = size // 2
    for row in range(rows):
        for k in range(0, half, LANES):
            own, count = min(row, len(turns) - 1), half - k
            cosines = load_some(turns, (own, 0, k), count)
            sines = load_some(turns, (own, 1, half + k), count) * spread(np.float32(sign))
            for part in range(2):
                for head in range(heads):
                    first, second = (row, part, head, k), (row, part, head, half + k)
                    a, b = load_some(projected, first, count), load_some(projected, second, count)
                    store_some(projected, first, count, a * cosines + b * sines * spread(-1))
                    store_some(projected, second, count, b * cosines + a * sines)
