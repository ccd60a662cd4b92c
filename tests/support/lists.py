"""N-best lists of damaged references."""

import numpy as np

from tutti.jobs.nbest import NBest


def corrupted(sentences=40, size=12, seed=0):
    """Lists and their references. The feature `good` knows the damage well, `score` badly, and `noise` not at all."""
    rng = np.random.default_rng(seed)
    references, lists, damage = [], [], []
    for _ in range(sentences):
        words = rng.integers(50, size=rng.integers(8, 14))
        references.append(" ".join(f"w{word}" for word in words))
        wrong = rng.random((rng.integers(size // 2, size + 1), len(words))) < 0.25
        lists.append(
            [" ".join(f"w{word}" for word in row) for row in words + wrong * rng.integers(50, 99, wrong.shape)]
        )
        damage.extend(wrong.sum(axis=1))
    damage = np.array(damage, float)
    noise = rng.normal(size=(3, len(damage)))
    features = {"score": -damage + 4 * noise[0], "good": 100 * (0.7 * noise[1] - damage), "noise": noise[2]}
    lists = NBest.of(lists, references).with_features(features)
    return lists.ranked(features["score"]), [references]
