"""The softmax of one row, and its gradient."""

from typing import Any

import numpy as np
from numba import njit

from tutti.jobs.kernels.simd import LANES, exp, highest, load, maximum, spread, store, total


@njit(inline="always")
def softmax_terms(values: Any, row: int, count: int, keep: bool) -> Any:
    """The peak of `values[row, :count]` and the sum of exp(value - peak). With `keep`, those terms replace the values.

    The row must be filled up to a whole vector with -inf.
    """
    peaks = load(values, (row, 0))
    for column in range(LANES, count, LANES):
        peaks = maximum(peaks, load(values, (row, column)))
    peak, sums = highest(peaks), spread(0)
    for column in range(0, count, LANES):
        terms = exp(load(values, (row, column)) + spread(-peak))
        sums = sums + terms
        if keep:
            store(values, (row, column), terms)
    return peak, total(sums)


@njit(inline="always")
def softmax_gradient(weights: Any, row: int, gradient: Any, own: int, count: int, in_order: bool) -> None:
    """Turn `gradient[own, :count]` from the gradient at a softmax, `weights[row]`, into that at its scores.

    The weights must be filled up to a whole vector with zeros. `in_order` takes their sum one term after another and
    not by lanes. The two round differently, so a caller that changed it would change the weights that it trains.
    """
    mean = np.float32(0)
    if in_order:
        for column in range(np.uintp(count)):
            mean += weights[row, column] * gradient[own, column]
    else:
        sums = spread(0)
        for start in range(0, count, LANES):
            sums = sums + load(weights, (row, start)) * load(gradient, (own, start))
        mean = total(sums)
    for start in range(0, count, LANES):
        store(gradient, (own, start), load(weights, (row, start)) * (load(gradient, (own, start)) + spread(-mean)))
