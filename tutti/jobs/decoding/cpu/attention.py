"""Attention that reads each row's keys where they lie, so that nothing is padded, gathered or reordered."""

from functools import cache
from typing import Any

import numpy as np
from numba import njit

from tutti.jobs.simd import LANES, load, softmax_terms, spread, store, total

SIGNATURE = "void(f4[:, :, :], f4[:, :, :], f4[:, :, :], i8[:, ::1], i8[::1], i8[::1], f4[:, :, ::1])"


@cache
def kernel(size: int) -> Any:
    """`Reach.attend` for heads of one size."""

    @njit(SIGNATURE, cache=True, nogil=True, error_model="numpy")
    def sized(queries: Any, keys: Any, values: Any, slots: Any, groups: Any, counts: Any, out: Any) -> None:
        attend(size, queries, keys, values, slots, groups, counts, out)

    return sized


@njit(inline="always")
def attend(size: int, queries: Any, keys: Any, values: Any, slots: Any, groups: Any, counts: Any, out: Any) -> None:
    """`size` is that of a head, a multiple of LANES. As a constant, it unrolls the inner loops.

    Unsigned indices spare numba's test for negative ones.
    """
    rows, heads, _ = queries.shape
    weights = np.empty((heads, slots.shape[1] + LANES), np.float32)
    for row in range(rows):
        group, count = np.uintp(groups[row]), counts[row]
        for head in range(heads):
            store(weights, (head, count), spread(-np.inf))
            for place in range(count):
                slot, products = slots[group, np.uintp(place)], spread(0)
                for lane in range(0, size, LANES):
                    products = products + load(queries, (row, head, lane)) * load(keys, (slot, head, lane))
                weights[np.uintp(head), np.uintp(place)] = total(products) * np.float32(size**-0.5)
        for head in range(heads):
            share = spread(np.float32(1) / softmax_terms(weights, head, count, True)[1])
            for lane in range(0, size, LANES):
                mean = spread(0)
                for place in range(count):
                    slot, weight = slots[group, np.uintp(place)], weights[np.uintp(head), np.uintp(place)]
                    mean = mean + spread(weight) * load(values, (slot, head, lane))
                store(out, (row, head, lane), mean * share)
