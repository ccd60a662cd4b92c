"""Dropout whose mask is a hash of the seed and each number's place."""

from typing import Any

import numpy as np
from numba import uint32

from tutti.jobs.kernels.compiling import kernel


@kernel(fastmath=True)
def drop(values: Any, residual: Any, rate: float, seed: int, out: Any) -> None:
    """`out = residual + dropout(values)` for flat arrays. The residual may be None."""
    threshold, scale = uint32(int(rate * 2**32)), np.float32(1 / (1 - rate))
    for index in range(len(values)):
        bits = uint32(uint32(index) * uint32(0x9E3779B9) + uint32(seed))  # Mixed as in MurmurHash3's last step.
        bits = uint32(uint32(bits ^ (bits >> uint32(16))) * uint32(0x85EBCA6B))
        bits = uint32(uint32(bits ^ (bits >> uint32(13))) * uint32(0xC2B2AE35))
        kept = values[index] * (scale if bits >= threshold else np.float32(0))
        out[index] = kept if residual is None else residual[index] + kept
