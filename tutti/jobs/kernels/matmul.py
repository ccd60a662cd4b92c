"""Matrix multiplication, from operands that are laid out for the purpose, in float32 or in 16-bit integers.

An x86 processor multiplies 16-bit integers about 1.6 times as fast as float32. Each stretch of BLOCK numbers gets its
own scale, which leaves it more exact than bfloat16 would. A row's result is the same, bit for bit, in any batch.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import overload

from tutti.jobs.kernels.compiling import kernel
from tutti.jobs.kernels.simd import (
    LANES,
    floats,
    has,
    inverse_roots,
    load,
    load_some,
    paired,
    spread,
    store,
    store_some,
    total,
)

NORM = 32_000
"""The length of a quantised stretch. By Cauchy-Schwarz, no product of two of them overflows 32 bits."""
BLOCK = 256
TINY = 1e-30
"""Keeps the scale of a stretch of zeros finite."""
ABREAST = 4 if has("avx512f") else 1
"""The panels whose sums the registers can hold at once. Fewer sums would wait for each other."""
CACHED = 1 << 16
"""As many lanes of panels as stay in a core's second-level cache while all rows pass by."""


class Factor(NamedTuple):
    """Vectors that are to be multiplied with others. An integer lane holds two of a vector's numbers."""

    lanes: Any
    """On the left [blocks, groups, vectors of a group, lanes]. On the right [blocks, panels, lanes, LANES vectors]."""
    scales: Any
    """[blocks, vectors or more]"""
    depth: int
    """The lanes of a vector, in all its blocks."""


def left_factor(vectors: Any, block: int | None = BLOCK) -> Factor:
    """Of a matrix [vectors, size], in integers with a scale for each `block` numbers, or with None in float32."""
    if block and vectors.flags.fnc:
        panels, scales, depth = _quantise_columns(vectors.T, block)
        return Factor(panels.swapaxes(2, 3), scales, depth)
    vectors = np.ascontiguousarray(vectors)
    return Factor(*(_quantise_rows(vectors, block) if block else _as_they_are(vectors)))


def right_factor(vectors: Any, block: int | None = BLOCK) -> Factor:
    if block and vectors.flags.fnc:
        return Factor(*_quantise_columns(vectors.T, block))
    lanes, scales, depth = left_factor(vectors, block)
    return Factor(*_panels(lanes, scales), depth)


def multiply(left: Factor, right: Factor, start: Any, out: Any, beta: float = 1, alpha: float = 1) -> None:
    """`out = beta * start + alpha * left @ right.T`. Both are contiguous, and `start` may be one row, or `out`."""
    _multiply(*left, right.lanes, right.scales, start, out, beta, alpha)


@kernel()
def multiply_rows(x: Any, right: tuple[Any, Any], start: Any, out: Any) -> None:
    """`multiply` in one call, from a contiguous matrix and a right factor's lanes and scales."""
    _multiply(*_to_match(x, right[0]), *right, start, out, 1, 1)


def _to_match(matrix: Any, panels: Any) -> tuple[Any, Any, int]:
    """The left factor for these panels. Only numba calls it, and it chooses by their type."""
    raise TypeError


@overload(_to_match, strict=False)
def _choose(matrix: Any, panels: Any) -> Any:
    if panels.dtype == types.float32:
        return lambda matrix, panels: _as_they_are(matrix)
    return lambda matrix, panels: _quantise_rows(matrix, 2 * panels.shape[2])


@kernel()
def _as_they_are(matrix: Any) -> tuple[Any, Any, int]:
    count, size = matrix.shape
    return matrix.reshape(1, 1, count, size), np.ones((1, count), np.float32), size


@njit(inline="always")
def _extent(size: int, block: int) -> tuple[int, int, int]:
    """The blocks of a vector, and its lanes in one block and in all."""
    depth = (size + 2 * LANES - 1) // (2 * LANES) * LANES
    return (size + block - 1) // block, min(block // 2, depth), depth


@kernel()
def _quantise_rows(matrix: Any, block: int) -> tuple[Any, Any, int]:
    count, size = matrix.shape
    blocks, most, depth = _extent(size, block)
    lanes, scales = np.empty((blocks, 1, count, most), np.int32), np.empty((blocks, count), np.float32)
    for row in range(count):
        for part in range(blocks):
            first, end, squares = part * block, min(size, (part + 1) * block), spread(TINY)
            for k in range(first, end, LANES):
                some = load_some(matrix, (row, k), end - k)
                squares = squares + some * some
            scales[part, row] = np.sqrt(total(squares)) * np.float32(1 / NORM)
            inverse = spread(np.float32(1) / scales[part, row])
            for k in range(first, end, 2 * LANES):
                low, high = load_some(matrix, (row, k), end - k), load_some(matrix, (row, k + LANES), end - k - LANES)
                store(lanes, (part, 0, row, (k - first) // 2), paired(low * inverse, high * inverse))
    return lanes, scales, depth


@kernel()
def _quantise_columns(matrix: Any, block: int) -> tuple[Any, Any, int]:
    """Both passes go along the rows, as a panel's own numbers lie too far apart for the cache."""
    size, count = matrix.shape
    blocks, most, depth = _extent(size, block)
    panels = (count + LANES - 1) // LANES
    lanes, scales = np.empty((blocks, panels, most, LANES), np.int32), np.empty((blocks, panels * LANES), np.float32)
    inverses = np.empty(panels * LANES, np.float32)
    for part in range(blocks):
        first, end = part * block, min(size, (part + 1) * block)
        inverses[:] = TINY
        for k in range(first, end):
            for column in range(0, count, LANES):
                some = load_some(matrix, (k, column), count - column)
                store(inverses, (column,), load(inverses, (column,)) + some * some)
        for column in range(0, count, LANES):
            squares = load(inverses, (column,))
            store(inverses, (column,), inverse_roots(squares) * spread(NORM))
            store(scales, (part, column), inverse_roots(squares) * squares * spread(1 / NORM))
        for top in range(first, end, 2 * LANES):
            for column in range(0, count, LANES):
                inverse, width = load(inverses, (column,)), count - column
                for k in range(top, top + LANES):
                    low = load_some(matrix, (k, column), width * (k < end))
                    high = load_some(matrix, (k + LANES, column), width * (k + LANES < end))
                    place = part, column // LANES, (top - first) // 2 + k - top, 0
                    store(lanes, place, paired(low * inverse, high * inverse))
    return lanes, scales, depth


@kernel()
def _panels(lanes: Any, scales: Any) -> tuple[Any, Any]:
    """From one group to panels, filled up with zeros."""
    blocks, _, count, most = lanes.shape
    panels = np.zeros((blocks, (count + LANES - 1) // LANES, most, LANES), lanes.dtype)
    wider = np.zeros((blocks, panels.shape[1] * LANES), np.float32)
    for part in range(blocks):
        for vector in range(np.uintp(count)):
            panel, place = vector // np.uintp(LANES), vector % np.uintp(LANES)
            wider[part, vector] = scales[part, vector]
            for k in range(np.uintp(most)):
                panels[part, panel, k, place] = lanes[part, 0, vector, k]
    return panels, wider


@njit(inline="always")
def _plus(sums: Any, weights: Any, x: Any) -> Any:
    return sums[0] + weights * x[0], sums[1] + weights * x[1], sums[2] + weights * x[2], sums[3] + weights * x[3]


@kernel([f"void({t}[:,:,:,:], f4[:,::1], i8, {t}[:,:,:,::1], {'f4[:,::1], ' * 3}f4, f4)" for t in ("f4", "i4")])
def _multiply(
    left: Any, left_scales: Any, depth: int, panels: Any, scales: Any, start: Any, out: Any, beta: float, alpha: float
) -> None:
    """Four rows by ABREAST panels at a time, with all the sums in registers. The last row or panel fills any gap."""
    rows, columns = out.shape
    blocks, _, size, most = left.shape
    step, last = max(1, CACHED // (most * LANES * ABREAST)) * ABREAST, panels.shape[1] - 1
    zero = spread(left.dtype.type(0))
    for part in range(blocks):
        before, share = (out, spread(1)) if part else (start, spread(beta))
        lanes = np.uintp(min(most, depth - part * most))
        for first in range(0, last + 1, step):
            for row in range(0, rows, 4):
                x, count = left[part, row // size], min(4, rows - row)
                a = np.uintp(row % size)
                b, c, d = a + np.uintp(min(1, count - 1)), a + np.uintp(min(2, count - 1)), a + np.uintp(count - 1)
                for panel in range(first, min(first + step, last + 1), ABREAST):
                    one = two = three = four = zero, zero, zero, zero
                    for k in range(lanes):
                        values = spread(x[a, k]), spread(x[b, k]), spread(x[c, k]), spread(x[d, k])
                        one = _plus(one, load(panels, (part, panel, k, 0)), values)
                        if ABREAST > 1:
                            two = _plus(two, load(panels, (part, min(panel + 1, last), k, 0)), values)
                            three = _plus(three, load(panels, (part, min(panel + 2, last), k, 0)), values)
                            four = _plus(four, load(panels, (part, min(panel + 3, last), k, 0)), values)
                    for place in range(min(ABREAST, last + 1 - panel)):
                        column = (panel + place) * LANES
                        scale, width = load(scales, (part, column)) * spread(alpha), columns - column
                        for own, sums in ((row, one[0]), (row + 1, one[1]), (row + 2, one[2]), (row + 3, one[3])):
                            if own < rows:
                                added = load_some(before, (min(own, len(before) - 1), column), width)
                                product = floats(sums) * scale * spread(left_scales[part, np.uintp(own)])
                                store_some(out, (own, column), width, product + added * share)
                        one, two, three = two, three, four


@kernel()
def multiply_listed(x: Any, x_scales: Any, layer: Any, owners: Any, listed: Any, out: Any) -> None:
    """In integers, only the outputs that are listed for each row's owner, followed by a vector of -inf.

    It takes up to four rows of a sentence by one token at a time. Panels for each sentence would not stay in the cache.
    """
    (weights, scales, bias), (tokens, offsets) = layer, listed
    first = 0
    while first < len(x):
        owner = owners[first]
        last = first + np.searchsorted(owners[first : first + 4], owner, side="right") - 1
        a, b, c, d = np.uintp(first), np.uintp(min(first + 1, last)), np.uintp(min(first + 2, last)), np.uintp(last)
        count = offsets[owner + 1] - offsets[owner]
        for place in range(count):
            token, column = np.uintp(tokens[offsets[owner] + place]), np.uintp(place)
            sum_a = sum_b = sum_c = sum_d = spread(np.int32(0))
            for k in range(0, x.shape[1], LANES):
                own = load(weights, (token, k))
                sum_a, sum_b = sum_a + own * load(x, (a, k)), sum_b + own * load(x, (b, k))
                sum_c, sum_d = sum_c + own * load(x, (c, k)), sum_d + own * load(x, (d, k))
            out[a, column] = total(floats(sum_a)) * scales[token] * x_scales[a] + bias[token]
            out[b, column] = total(floats(sum_b)) * scales[token] * x_scales[b] + bias[token]
            out[c, column] = total(floats(sum_c)) * scales[token] * x_scales[c] + bias[token]
            out[d, column] = total(floats(sum_d)) * scales[token] * x_scales[d] + bias[token]
        for row in range(first, last + 1):
            store(out, (row, count), spread(-np.inf))
        first = last + 1
