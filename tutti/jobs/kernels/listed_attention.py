"""Attention in which row `r` reads the keys at `slots[groups[r], :counts[r]]`, and its gradient.

Keys are read where they lie, so nothing is padded, gathered or reordered.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import njit

from tutti.jobs.kernels.compiling import kernel
from tutti.jobs.kernels.simd import LANES, load, spread, store, total
from tutti.jobs.kernels.softmax import softmax_gradient, softmax_terms

SIGNATURE = "void(f4[:, :, :], f4[:, :, :], f4[:, :, :], i8[:, ::1], i8[::1], i8[::1], f4[:, :, ::1], f4[:, :, ::1])"


@cache
def forward(size: int) -> Any:
    """`attend` for heads of one size."""

    @kernel(SIGNATURE)
    def sized(queries: Any, keys: Any, values: Any, slots: Any, groups: Any, counts: Any, bias: Any, out: Any) -> None:
        attend(size, queries, keys, values, slots, groups, counts, bias, out)

    return sized


@njit(inline="always")
def attend(
    size: int, queries: Any, keys: Any, values: Any, slots: Any, groups: Any, counts: Any, bias: Any, out: Any
) -> None:
    """`size` is that of a head, a multiple of LANES. As a constant, it unrolls the inner loops.

    `bias` [rows, heads, longest] is added to the scores, unless it is empty. Unsigned indices spare numba's test for
    negative ones.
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
            for place in range(np.uintp(count if len(bias) else 0)):
                weights[np.uintp(head), place] += bias[row, head, place]
        for head in range(heads):
            share = spread(np.float32(1) / softmax_terms(weights, head, count, True)[1])
            for lane in range(0, size, LANES):
                mean = spread(0)
                for place in range(count):
                    slot, weight = slots[group, np.uintp(place)], weights[np.uintp(head), np.uintp(place)]
                    mean = mean + spread(weight) * load(values, (slot, head, lane))
                store(out, (row, head, lane), mean * share)


@kernel()
def backward(inputs: Any, layout: Any, gradients: Any) -> None:
    """Adds to the gradients that it is given."""
    (query, key, value, to_out), (to_query, to_key, to_value) = inputs, gradients
    slots, groups, counts, bias = layout
    rows, heads, size = query.shape
    scale = np.float32(size**-0.5)
    terms, slopes = np.zeros((1, slots.shape[1] + LANES), np.float32), np.zeros((1, slots.shape[1] + LANES), np.float32)
    for row in range(rows):
        group, count = np.uintp(groups[row]), counts[row]
        for head in range(heads):
            store(terms, (0, count), spread(-np.inf))
            for place in range(np.uintp(count)):
                score = slope = spread(0)
                for lane in range(0, size, LANES):
                    own, other = (row, head, lane), (slots[group, place], head, lane)
                    score = score + load(query, own) * load(key, other)
                    slope = slope + load(to_out, own) * load(value, other)
                terms[0, place], slopes[0, place] = total(score) * scale, total(slope)
                if len(bias):
                    terms[0, place] += bias[row, head, place]
            share = spread(np.float32(1) / softmax_terms(terms, 0, count, True)[1])
            for start in range(0, count, LANES):
                store(terms, (0, start), load(terms, (0, start)) * share)
            store(terms, (0, count), spread(0))
            softmax_gradient(terms, 0, slopes, 0, count, True)
            for place in range(np.uintp(count)):
                weight, to_score = terms[0, place], spread(slopes[0, place] * scale)
                for lane in range(0, size, LANES):
                    own, other = (row, head, lane), (slots[group, place], head, lane)
                    store(to_query, own, load(to_query, own) + to_score * load(key, other))
                    store(to_key, other, load(to_key, other) + to_score * load(query, own))
                    store(to_value, other, load(to_value, other) + spread(weight) * load(to_out, own))
