"""How long a translation may become."""

import numpy as np

from tutti.jobs.arrays import Indices

SPARE_TOKENS = 10
"""What a candidate may have beyond its share of the source's length."""


def length_limits(source_lengths: Indices, ratio: float) -> Indices:
    """The most tokens that each sentence's candidates get before their end. The source's end counts as a token."""
    return ((source_lengths + 1) * ratio).astype(np.int64) + SPARE_TOKENS
