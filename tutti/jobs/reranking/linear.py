"""The two trained rerankers of Liu et al. (2018): regression onto sentence scores, and pairwise rank."""

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.reranking.tuning_set import TuningSet, centred

PENALTY = 10.0
"""The L2 penalty, in lists: it holds weights back on a small dev set, and fades on a large one."""


def regression(dev: TuningSet) -> Floats:
    """Ridge regression within lists. On raw values it would mostly learn which sentences are easy."""
    from sklearn.linear_model import Ridge

    sizes = np.diff(dev.offsets)
    model = Ridge(alpha=PENALTY, fit_intercept=False)
    model.fit(dev.features, centred(dev.gains, dev.offsets), sample_weight=np.repeat(1 / sizes, sizes))
    return np.asarray(model.coef_, float)


def pairwise_rank(dev: TuningSet, top: int, bottom: int) -> Floats:
    """Each good candidate, of rank i, should outscore each bad one, of rank j, by the margin 1/i - 1/j."""
    from sklearn.svm import LinearSVC

    differences, margins, shares = pairs(dev, top, bottom)
    if not len(margins):
        return dev.start
    # (m - w.d)+ squared is m^2 * (1 - w.d/m)+ squared: an ordinary SVM on d/m. Mirrored pairs give it two classes.
    points, weights = differences / margins[:, None], shares * margins**2
    signs = np.resize([1.0, -1.0], len(points) + 1)
    points, weights = np.vstack([points, points[:1] * 0]) * signs[:, None], np.append(weights, weights[0])
    model = LinearSVC(C=0.5 / PENALTY, fit_intercept=False, dual=False).fit(points, signs, sample_weight=weights)
    return np.asarray(model.coef_[0], float)


def pairs(dev: TuningSet, top: int, bottom: int) -> tuple[Floats, Floats, Floats]:
    """For each pair: good minus bad [pairs, features], its margin, and its share of its list."""
    differences, margins, shares = [], [], []
    for rows in np.split(dev.by_gain, dev.offsets[1:-1]):
        r = max(1, min(top, len(rows) * top // (top + bottom)))
        k = min(bottom, len(rows) - r)
        i, j = np.repeat(np.arange(r), k), np.tile(np.arange(len(rows) - k, len(rows)), r)
        unequal = dev.gains[rows[i]] > dev.gains[rows[j]]
        i, j = i[unequal], j[unequal]
        differences.append(dev.features[rows[i]] - dev.features[rows[j]])
        margins.append(1 / (i + 1) - 1 / (j + 1))
        shares.append(np.full(len(i), 1 / max(r * k, 1)))
    return np.vstack(differences), np.concatenate(margins), np.concatenate(shares)
