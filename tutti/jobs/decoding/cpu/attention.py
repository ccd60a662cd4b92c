"""Attention that reads each row's keys where they lie, so that nothing is padded, gathered or reordered."""

from typing import Any

import numpy as np
from numba import njit

from tutti.jobs.simd import LANES, load, softmax_terms, spread, store, total


@njit(
    "void(f4[:,:,:], f4[:,:,:], f4[:,:,:], i8[:,::1], i8[::1], i8[::1], f4[:,:,::1])",
    cache=True,
    nogil=True,
    error_model="numpy",
)
def attend(queries: Any, keys: Any, values: Any, slots: Any, groups: Any, counts: Any, out: Any) -> None:
    """See `Reach`. The size of a head must be a multiple of LANES."""
    rows, heads, size = queries.shape
    weights = np.empty((heads, slots.shape[1] + LANES), np.float32)
    scale = np.float32(size**-0.5)
    for row in range(rows):
        group, count = np.uintp(groups[row]), counts[row]
        for head in range(heads):
            store(weights, (head, count), spread(-np.inf))
            for place in range(count):
                slot, products = slots[group, place], spread(0)
                for lane in range(0, size, LANES):
                    products = products + load(queries, (row, head, lane)) * load(keys, (slot, head, lane))
                weights[head, place] = total(products) * scale
        for head in range(heads):
            share = spread(np.float32(1) / softmax_terms(weights, head, count, True)[1])
            for lane in range(0, size, LANES):
                mean = spread(0)
                for place in range(count):
                    mean = mean + spread(weights[head, place]) * load(values, (slots[group, place], head, lane))
                store(out, (row, head, lane), mean * share)
