"""Och's exact line search (2003), and the loop that every trial runs: the best candidate of each list."""

from collections.abc import Callable

import numpy as np
from numba import njit

from tutti.jobs.arrays import Floats, Indices


@njit(cache=True)
def winners(scores: Floats, offsets: Indices) -> Indices:
    """The row of each list's highest score; of equals, the first."""
    rows = offsets[:-1].copy()
    for index in range(len(rows)):
        for row in range(offsets[index] + 1, offsets[index + 1]):
            if scores[row] > scores[rows[index]]:
                rows[index] = row
    return rows


@njit(cache=True, error_model="numpy")
def envelope(intercepts: Floats, slopes: Floats, offsets: Indices) -> tuple[Indices, Floats, Indices, Indices]:
    """Follow the winner of each list as x grows, where a candidate scores `intercept + x * slope`.

    Returns the winners far to the left, and for each change of winner its x, the row that leaves and the row that
    enters. Few candidates ever win, so finding each next one by a scan is faster than sorting the lines.
    """
    size, count = len(slopes), 0
    first, leaving, entering = offsets[:-1].copy(), np.empty(size, np.int64), np.empty(size, np.int64)
    places, crossings = np.empty(size), np.empty(np.diff(offsets).max())
    for index in range(len(first)):
        start, end = offsets[index], offsets[index + 1]
        a, b, best = intercepts[start:end], slopes[start:end], 0
        for row in range(len(b)):
            if b[row] <= b[best] and (b[row] < b[best] or a[row] > a[best]):
                best = row
        first[index] += best
        while True:
            height, slope = a[best], b[best]
            for row in range(len(b)):  # Without a branch, so that it is vectorised.
                crossing = (height - a[row]) / (b[row] - slope)
                crossings[row] = crossing if b[row] > slope else np.inf
            following, place = best, np.inf
            for row in range(len(b)):
                if crossings[row] < place:
                    following, place = row, crossings[row]
            if following == best:
                break
            places[count], leaving[count], entering[count] = place, start + best, start + following
            best, count = following, count + 1
    return first, places[:count], leaving[:count], entering[:count]


def best_step(
    intercepts: Floats, slopes: Floats, offsets: Indices, statistics: Floats, quality: Callable[[Floats], Floats]
) -> float:
    """The x at which the winners' summed `statistics` [candidates, k] have the highest quality.

    Quality is constant between changes of winner. Of the best such intervals, this is the middle of the one nearest 0.
    """
    first, places, leaving, entering = envelope(intercepts, slopes, offsets)
    if not len(places):
        return 0.0
    order = np.argsort(places)
    changes = statistics.take(entering[order], axis=0) - statistics.take(leaving[order], axis=0)
    qualities = quality(np.cumsum(np.vstack([statistics[first].sum(axis=0), changes]), axis=0))
    edges = np.concatenate([[places.min() - 1], places[order], [places.max() + 1]])
    qualities[np.diff(edges) < 1e-9] = -np.inf  # Rounding would decide who wins in so narrow an interval.
    middles = ((edges[:-1] + edges[1:]) / 2)[qualities == qualities.max()]
    return float(middles[np.abs(middles).argmin()])
