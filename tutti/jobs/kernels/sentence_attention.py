"""Attention between whole sentences, and its gradient, a sentence and a head at a time.

A sentence's matrices are so small that BLAS spends longer setting up than multiplying, and padding them to one size
would double the work. Arrays are [tokens, heads, size] in float32, where `size` is a multiple of LANES. `queries` and
`keys` are the offsets of the sentences.
"""

from typing import Any

import numpy as np
from numba import njit

from tutti.jobs.kernels.compiling import kernel
from tutti.jobs.kernels.simd import LANES, load, spread, store
from tutti.jobs.kernels.softmax import softmax_gradient, softmax_terms


@njit(error_model="numpy")
def _multiply(left: Any, right: Any, out: Any, rows: int, inner: int, columns: int) -> None:
    """`out = left @ right`, four rows by one vector at a time. The last row fills any gap."""
    for a in range(0, rows, 4):
        b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
        for column in range(0, columns, LANES):
            sum_a = sum_b = sum_c = sum_d = spread(0)
            for k in range(np.uintp(inner)):
                vector = load(right, (k, column))
                sum_a = sum_a + vector * spread(left[np.uintp(a), k])
                sum_b = sum_b + vector * spread(left[np.uintp(b), k])
                sum_c = sum_c + vector * spread(left[np.uintp(c), k])
                sum_d = sum_d + vector * spread(left[np.uintp(d), k])
            for row, sums in ((a, sum_a), (b, sum_b), (c, sum_c), (d, sum_d)):
                store(out, (row, column), sums)


@njit(error_model="numpy")
def _scaled_dots(left: Any, right: Any, transposed: Any, out: Any) -> None:
    """`out = left @ right.T / sqrt(size)`, through the buffer `transposed`."""
    count, size = right.shape
    scale = np.float32(1) / np.sqrt(np.float32(size))
    for row in range(count):
        for column in range(size):
            transposed[column, row] = right[row, column] * scale
    _multiply(left, transposed, out, len(left), size, count)


@njit(error_model="numpy")
def _softmax(scores: Any, rows: int, columns: int, causal: bool) -> None:
    """In place, with zeros in the columns that a row may not see."""
    for row in range(rows):
        seen = row + 1 if causal else columns
        store(scores, (row, seen), spread(-np.inf))
        share = spread(np.float32(1) / softmax_terms(scores, row, seen, True)[1])
        for column in range(0, seen, LANES):
            store(scores, (row, column), load(scores, (row, column)) * share)
        for column in range(seen, columns + LANES, LANES):
            store(scores, (row, column), spread(0))


@njit(error_model="numpy")
def _buffers(size: int, queries: Any, keys: Any) -> tuple[Any, Any]:
    """For transposed keys and for weights: a column for each key of the longest sentence, and room to run over."""
    rows = columns = 0
    for end in range(1, len(keys)):
        rows, columns = max(rows, queries[end] - queries[end - 1]), max(columns, keys[end] - keys[end - 1])
    return np.zeros((size, columns + 2 * LANES), np.float32), np.zeros((rows, columns + 2 * LANES), np.float32)


@kernel(f"void({'f4[:,:,:], ' * 4}i8[::1], i8[::1], b1)")
def forward(query: Any, key: Any, value: Any, out: Any, queries: Any, keys: Any, causal: bool) -> None:
    _, heads, size = query.shape
    transposed, weights = _buffers(size, queries, keys)
    for sentence in range(len(queries) - 1):
        q, k = slice(queries[sentence], queries[sentence + 1]), slice(keys[sentence], keys[sentence + 1])
        rows, columns = q.stop - q.start, k.stop - k.start
        for head in range(heads):
            _scaled_dots(query[q, head], key[k, head], transposed, weights)
            _softmax(weights, rows, columns, causal)
            _multiply(weights, value[k, head], out[q, head], rows, columns, size)


@kernel(f"void({'f4[:,:,:], ' * 7}i8[::1], i8[::1], b1)")
def backward(
    query: Any,
    key: Any,
    value: Any,
    to_out: Any,
    to_query: Any,
    to_key: Any,
    to_value: Any,
    queries: Any,
    keys: Any,
    causal: bool,
) -> None:
    _, heads, size = query.shape
    transposed, weights = _buffers(size, queries, keys)
    to_scores = np.zeros_like(weights)
    for sentence in range(len(queries) - 1):
        q, k = slice(queries[sentence], queries[sentence + 1]), slice(keys[sentence], keys[sentence + 1])
        rows, columns = q.stop - q.start, k.stop - k.start
        for head in range(heads):
            _scaled_dots(query[q, head], key[k, head], transposed, weights)
            _softmax(weights, rows, columns, causal)
            _multiply(weights.T, to_out[q, head], to_value[k, head], columns, rows, size)
            _scaled_dots(to_out[q, head], value[k, head], transposed, to_scores)
            for row in range(rows):
                softmax_gradient(weights, row, to_scores, row, columns, False)
            _multiply(to_scores, key[k, head], to_query[q, head], rows, columns, size)
            _multiply(to_scores.T, query[q, head], to_key[k, head], columns, rows, size)
