"""The paired bootstrap (Koehn 2004), with sacreBLEU's test and its resamples."""

from collections.abc import Sequence

import numpy as np

from tutti.jobs.arrays import Floats

RESAMPLES = 1000
SEED = 12345
DRAWS_AT_ONCE = 1 << 20


def resampled_sums(tables: Sequence[Floats], resamples: int = RESAMPLES) -> list[Floats]:
    """For each table of statistics [sentences, columns], its sums [resamples, columns] over the same resampled sets."""
    joined, generator = np.hstack(tables), np.random.default_rng(SEED)
    sentences, sums = len(joined), []
    for start in range(0, resamples, step := DRAWS_AT_ONCE // sentences + 1):
        draws = generator.integers(sentences, size=(min(step, resamples - start), sentences))
        sums.append(np.array([np.bincount(row, minlength=sentences) for row in draws], np.float64) @ joined)
    return np.hsplit(np.vstack(sums), np.cumsum([table.shape[1] for table in tables[:-1]], dtype=np.int64))


def margin(scores: Floats) -> float:
    """Half the width of the 95% interval of resampled scores."""
    ordered, tail = np.sort(scores), len(scores) // 40
    return float(ordered[-1 - tail] - ordered[tail]) / 2


def p_value(scores: Floats, baseline_scores: Floats, difference: float) -> float:
    """How often chance alone gives a difference as large as the one on the whole set."""
    differences = np.abs(scores - baseline_scores)
    # sacreBLEU counts only larger differences, and so gives two identical systems its smallest p-value.
    return share_as_large(differences - differences.mean(), difference)


def share_as_large(by_chance: Floats, difference: float) -> float:
    return float((by_chance >= abs(difference) - 1e-9).sum() + 1) / (len(by_chance) + 1)
