import numpy as np
import pytest

from tutti.jobs.nbest import NBest


@pytest.fixture(scope="session")
def corrupted():
    """Makes lists of damaged references. `good` knows the damage well, `score` badly, `noise` not at all."""

    def make(sentences=40, size=12, seed=0):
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

    return make
