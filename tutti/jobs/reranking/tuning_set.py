"""Lists with references, as the arrays that every method fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from xxhash import xxh3_64

from tutti.jobs.arrays import Floats, Indices, items_of
from tutti.jobs.metrics.tuning_metric import TuningMetric
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.line_search import winners
from tutti.jobs.reranking.split_lines import SplitLines

BLOCK_CANDIDATES = 20_000
"""About as many as have their scores stay in the processor's cache."""


@dataclass(frozen=True)
class TuningSet:
    names: tuple[str, ...]
    scales: Floats
    """[features]: the unit of each."""
    features: Floats
    """[candidates, features], centred within each list, since only differences there can change a choice."""
    offsets: Indices
    lines: Indices
    """As in `NBest`: a long line has a list for each of its parts."""
    statistics: Floats
    """[candidates, k]: of the candidate's line, in which any other part has its first candidate."""
    origins: Indices
    """[candidates]: its row in the lists that `split_lines` knows."""
    split_lines: SplitLines
    measure: TuningMetric

    @classmethod
    def of(cls, lists: NBest, references: Sequence[Sequence[str]], measure: TuningMetric) -> Self:
        """Leaves out the features that are constant within lists or repeat another. The rest get unit variance."""
        starts, varying = lists.offsets[:-1], dict[str, Floats]()
        for name, values in sorted(lists.features.items(), key=lambda item: item[0] != "score"):
            spread = (np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)).max()
            column = centred(values, lists.offsets)
            if spread > 1e-12 and all(np.abs(column - other).max() > 1e-5 * spread for other in varying.values()):
                varying[name] = column
        features = np.column_stack([np.empty((len(lists.texts), 0)), *varying.values()])
        scales, split_lines = features.std(axis=0), SplitLines(lists, references, measure)
        return cls(
            names=tuple(varying),
            scales=scales,
            features=np.asfortranarray(features / scales),
            offsets=lists.offsets,
            lines=lists.lines,
            statistics=split_lines.candidate_statistics,
            origins=np.arange(len(lists.texts)),
            split_lines=split_lines,
            measure=measure,
        )

    def __len__(self) -> int:
        """The number of lines."""
        return len(self.lines) - 1

    @cached_property
    def owners(self) -> Indices:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @cached_property
    def additive_statistics(self) -> Floats:
        """For the line search, which adds up one row of each list. In a split line that sum is only near the truth."""
        if not self._split:
            return self.statistics
        counted_before = self.statistics[self.offsets[:-1]]
        counted_before[self.lines[:-1]] = 0
        return self.statistics - counted_before[self.owners]

    @cached_property
    def _split(self) -> dict[int, slice]:
        """For each line in several parts, its lists."""
        bounds = enumerate(pairwise(self.lines.tolist()))
        return {line: slice(start, end) for line, (start, end) in bounds if end - start > 1}

    @cached_property
    def gains(self) -> Floats:
        """[candidates]: the quality of each, as a sentence."""
        return self.measure.sentence(self.statistics)

    @cached_property
    def by_gain(self) -> Indices:
        """The rows, with each list from its best candidate to its worst."""
        return np.lexsort((-self.gains, self.owners))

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

    def output_statistics(self, rows: Indices) -> Floats:
        """[lines, k]: of the translations that the system writes when these rows win their lists."""
        statistics = self.statistics[rows[self.lines[:-1]]]
        if self._split:
            chosen = tuple(self.origins[rows].tolist())
            statistics[list(self._split)] = self.split_lines.statistics([chosen[each] for each in self._split.values()])
        return statistics

    def score(self, rows: Indices) -> float:
        return self.measure.score(self.output_statistics(rows))

    def quality(self, weights: Floats) -> float:
        return self.quality_by(self.features @ weights)

    def qualities(self, points: Floats) -> list[float]:
        """Of several weights [points, features], for the price of reading the features from memory once."""
        rows = []
        for offsets in self._blocks:
            scores = points @ self.features[offsets[0] : offsets[-1]].T
            rows.append([winners(own, offsets - offsets[0]) + offsets[0] for own in scores])
        sums = np.array([self.output_statistics(own).sum(axis=0) for own in np.hstack(rows)])
        return list(self.measure.corpus(sums).tolist())

    @cached_property
    def _blocks(self) -> list[Indices]:
        """The offsets of each stretch of lists."""
        step = max(1, BLOCK_CANDIDATES * (len(self.offsets) - 1) // len(self.features))
        return [self.offsets[first : first + step + 1] for first in range(0, len(self.offsets) - 1, step)]

    def quality_by(self, scores: Floats) -> float:
        return float(self.measure.corpus(self.output_statistics(winners(scores, self.offsets)).sum(axis=0)))

    def subset(self, chosen: Indices) -> Self:
        """Only these lines."""
        lists, lines = items_of(self.lines, chosen)
        rows, offsets = items_of(self.offsets, lists)
        return replace(
            self,
            features=np.asfortranarray(self.features[rows]),
            offsets=offsets,
            lines=lines,
            statistics=self.statistics[rows],
            origins=self.origins[rows],
        )

    def digest(self) -> str:
        """Of all that the quality of any weights depends on."""
        measure, split = self.measure, self._split and self.split_lines.digest()
        digest = xxh3_64(repr([measure.target, measure.stretch, self.names, split]).encode())
        for array in (self.features, self.offsets, self.lines, self.statistics):
            digest.update(array.tobytes("A"))
        return digest.hexdigest()

    def named(self, weights: Floats) -> dict[str, float]:
        """The weights of the features in their own units."""
        return dict(zip(self.names, (weights / self.scales).tolist(), strict=True))


def centred(values: Floats, offsets: Indices) -> Floats:
    sizes = np.diff(offsets)
    return values - np.repeat(np.add.reduceat(values, offsets[:-1]) / sizes, sizes)
