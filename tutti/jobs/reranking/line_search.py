"""Och's exact line search (2003), and the loop that every trial runs: the best candidate of each list."""

from collections.abc import Callable

import numpy as np
from numba import njit

from tutti.jobs.nbest import Floats, Indices


@njit(cache=True)
def winners(scores: Floats, offsets: Indices) -> Indices:
    """The row of each list's highest score; of equals, the first."""
    rows = offsets[:-1].copy()
    for index in range(len(rows)):
        for row in range(offsets[index] + 1, offsets[index + 1]):
            if scores[row] > scores[rows[index]]:
                rows[index] = row
    return rows


@njit(cache=True)
def envelope(intercepts: Floats, slopes: Floats, offsets: Indices) -> tuple[Indices, Floats, Indices, Indices]:
    """Follow the winner of each list as x grows, where a candidate scores `intercept + x * slope`.

    Returns the winners far to the left, and for each change of winner its x, the row that leaves and the row that
    enters. Few candidates ever win, so finding each next one by a scan is faster than sorting the lines.
    """
    first, count = offsets[:-1].copy(), 0
    places, leaving, entering = np.empty(len(slopes)), np.empty(len(slopes), np.int64), np.empty(len(slopes), np.int64)
    for index in range(len(first)):
        start, end = offsets[index], offsets[index + 1]
        best = start
        for row in range(start + 1, end):
            if slopes[row] < slopes[best] or (slopes[row] == slopes[best] and intercepts[row] > intercepts[best]):
                best = row
        first[index] = best
        while True:
            following, place = best, np.inf
            for row in range(start, end):
                if slopes[row] > slopes[best]:
                    x = (intercepts[best] - intercepts[row]) / (slopes[row] - slopes[best])
                    if x < place or (x == place and slopes[row] > slopes[following]):
                        following, place = row, x
            if place == np.inf:
                break
            places[count], leaving[count], entering[count] = place, best, following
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
    order = np.argsort(places, kind="stable")
    changes = statistics[entering[order]] - statistics[leaving[order]]
    qualities = quality(np.cumsum(np.vstack([statistics[first].sum(axis=0), changes]), axis=0))
    edges = np.concatenate([[places.min() - 1], places[order], [places.max() + 1]])
    qualities[np.diff(edges) < 1e-9] = -np.inf  # Rounding would decide who wins in so narrow an interval.
    middles = ((edges[:-1] + edges[1:]) / 2)[qualities == qualities.max()]
    return float(middles[np.abs(middles).argmin()])
