"""The two trained rerankers of Liu et al. (2018): regression onto sentence scores, and pairwise rank."""

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.reranking.problem import Problem, centred

PENALTY = 10.0
"""The L2 penalty, in lists: it holds weights back on a small dev set, and fades on a large one."""


def regression(problem: Problem) -> Floats:
    """Ridge regression within lists. On raw values it would mostly learn which sentences are easy."""
    from sklearn.linear_model import Ridge

    sizes = np.diff(problem.offsets)
    model = Ridge(alpha=PENALTY, fit_intercept=False)
    model.fit(problem.features, centred(problem.gains, problem.offsets), sample_weight=np.repeat(1 / sizes, sizes))
    return np.asarray(model.coef_, float)


def pairwise_rank(problem: Problem, top: int, bottom: int) -> Floats:
    """Each good candidate, of rank i, should outscore each bad one, of rank j, by the margin 1/i - 1/j."""
    from sklearn.svm import LinearSVC

    differences, margins, shares = pairs(problem, top, bottom)
    if not len(margins):
        return problem.start
    # (m - w.d)+ squared is m^2 * (1 - w.d/m)+ squared: an ordinary SVM on d/m. Mirrored pairs give it two classes.
    points, weights = differences / margins[:, None], shares * margins**2
    signs = np.resize([1.0, -1.0], len(points) + 1)
    points, weights = np.vstack([points, points[:1] * 0]) * signs[:, None], np.append(weights, weights[0])
    model = LinearSVC(C=0.5 / PENALTY, fit_intercept=False, dual=False).fit(points, signs, sample_weight=weights)
    return np.asarray(model.coef_[0], float)


def pairs(problem: Problem, top: int, bottom: int) -> tuple[Floats, Floats, Floats]:
    """For each pair: good minus bad [pairs, features], its margin, and its share of its list."""
    differences, margins, shares = [], [], []
    for rows in np.split(problem.by_gain, problem.offsets[1:-1]):
        r = max(1, min(top, len(rows) * top // (top + bottom)))
        k = min(bottom, len(rows) - r)
        i, j = np.repeat(np.arange(r), k), np.tile(np.arange(len(rows) - k, len(rows)), r)
        unequal = problem.gains[rows[i]] > problem.gains[rows[j]]
        i, j = i[unequal], j[unequal]
        differences.append(problem.features[rows[i]] - problem.features[rows[j]])
        margins.append(1 / (i + 1) - 1 / (j + 1))
        shares.append(np.full(len(i), 1 / max(r * k, 1)))
    return np.vstack(differences), np.concatenate(margins), np.concatenate(shares)
