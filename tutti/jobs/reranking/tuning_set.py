"""Lists with references, as the arrays that every method fits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tutti.jobs.arrays import Floats, Indices, offsets_of
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.line_search import winners
from tutti.jobs.reranking.tuning_metric import TuningMetric


@dataclass(frozen=True)
class TuningSet:
    names: tuple[str, ...]
    scales: Floats
    """[features]: the unit of each."""
    features: Floats
    """[candidates, features], centred within each list, since only differences there can change a choice."""
    offsets: Indices
    statistics: Floats
    """[candidates, k]."""
    measure: TuningMetric

    @classmethod
    def of(cls, lists: NBest, statistics: Floats, measure: TuningMetric) -> Self:
        """Leaves out the features that are constant within lists or repeat another. The rest get unit variance."""
        starts, varying = lists.offsets[:-1], dict[str, Floats]()
        for name, values in sorted(lists.features.items(), key=lambda item: item[0] != "score"):
            spread = (np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)).max()
            column = centred(values, lists.offsets)
            if spread > 1e-12 and all(np.abs(column - other).max() > 1e-5 * spread for other in varying.values()):
                varying[name] = column
        features = np.column_stack([np.empty((len(lists.texts), 0)), *varying.values()])
        scales = features.std(axis=0)
        return cls(tuple(varying), scales, np.asfortranarray(features / scales), lists.offsets, statistics, measure)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def gains(self) -> Floats:
        """[candidates]: the quality of each, as a sentence."""
        return self.measure.sentence(self.statistics)

    @cached_property
    def by_gain(self) -> Indices:
        """The rows, with each list from its best candidate to its worst."""
        return np.lexsort((-self.gains, np.repeat(np.arange(len(self)), np.diff(self.offsets))))

    @cached_property
    def start(self) -> Floats:
        """Weights that choose as the lists do: the toolkit's own score, or the rank if the lists do not follow that."""
        for name in ("score", "rank"):
            weights = np.array([other == name for other in self.names], float)
            if weights.any() and np.array_equal(self.choices(weights), self.offsets[:-1]):
                return weights
        return np.zeros(len(self.names))

    def choices(self, weights: Floats) -> Indices:
        """The row that wins each list."""
        rows: Indices = winners(self.features @ weights, self.offsets)
        return rows

    def quality(self, weights: Floats) -> float:
        return self.quality_by(self.features @ weights)

    def quality_by(self, scores: Floats) -> float:
        return float(self.measure.corpus(self.statistics[winners(scores, self.offsets)].sum(axis=0)))

    def subset(self, lists: Indices) -> Self:
        sizes = np.diff(self.offsets)[lists]
        offsets = offsets_of(sizes)
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[lists] - offsets[:-1], sizes)
        features = np.asfortranarray(self.features[rows])
        return replace(self, features=features, offsets=offsets, statistics=self.statistics[rows])

    def named(self, weights: Floats) -> dict[str, float]:
        """The weights of the features in their own units."""
        return dict(zip(self.names, (weights / self.scales).tolist(), strict=True))


def centred(values: Floats, offsets: Indices) -> Floats:
    sizes = np.diff(offsets)
    return values - np.repeat(np.add.reduceat(values, offsets[:-1]) / sizes, sizes)
