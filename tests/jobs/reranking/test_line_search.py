from itertools import combinations, pairwise

import numpy as np
import pytest

from tutti.jobs.arrays import offsets_of
from tutti.jobs.reranking.line_search import best_step, winners


def test_the_first_of_equals_wins():
    assert winners(np.array([1.0, 3, 3, 0, 2, 2]), np.array([0, 3, 4, 6])).tolist() == [1, 3, 4]


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_no_point_on_the_line_beats_the_search(whole_numbers):
    """Whole numbers give parallel lines, equal lines and several crossings at one point."""
    rng = np.random.default_rng(0)
    for _ in range(100):
        offsets = offsets_of(rng.integers(1, 7, size=4))
        intercepts, slopes = (2 * rng.normal(size=(2, offsets[-1]))).round(0 if whole_numbers else 9)
        statistics = rng.integers(1, 9, size=(offsets[-1], 2)).astype(float)

        def ratio(sums):
            return sums[..., 0] / sums[..., 1]

        crossings = {
            round((intercepts[i] - intercepts[j]) / (slopes[j] - slopes[i]), 9)
            for i, j in combinations(range(offsets[-1]), 2)
            if slopes[i] != slopes[j]
        }
        points = [(a + b) / 2 for a, b in pairwise([-1e6, *sorted(crossings), 1e6])]
        points.append(best_step(intercepts, slopes, offsets, statistics, ratio))
        *tried, found = [ratio(statistics[winners(intercepts + x * slopes, offsets)].sum(axis=0)) for x in points]
        assert found == max(tried)
