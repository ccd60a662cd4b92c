"""What tuning improves, as a function of summed statistics."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from tutti.jobs.arrays import Floats, Indices, offsets_of
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import TARGETS, TargetName, lower_is_better, metric


class TuningMetric:
    """A *quality* is a score with the sign that makes higher better. Times `sign`, it is the score again."""

    def __init__(self, target: TargetName, settings: MetricSettings) -> None:
        self.target, self.settings = target, settings
        self.sign = -1 if lower_is_better(target) else 1
        self.metrics = [metric(name, settings) for name in TARGETS[target]]
        bounds = offsets_of([measure.columns for measure in self.metrics]).tolist()
        factors = [self.sign * weight for weight in TARGETS[target].values()]
        self._terms = list(zip(self.metrics, factors, map(slice, bounds, bounds[1:]), strict=True))

    def statistics(self, texts: Sequence[str], references: Sequence[Sequence[str]], lines: Indices) -> Floats:
        """[texts, k]. Text `i` translates line `lines[i]`."""
        return np.hstack([measure.statistics(texts, references, lines) for measure in self.metrics])

    def corpus(self, sums: Floats) -> Floats:
        """The quality of summed statistics: [..., k] to [...]."""
        return reduce(add, (factor * measure.corpus(sums[..., own]) for measure, factor, own in self._terms))

    def sentence(self, statistics: Floats) -> Floats:
        return reduce(add, (factor * measure.sentence(statistics[..., own]) for measure, factor, own in self._terms))

    def score(self, statistics: Floats) -> float:
        """The corpus score that a user knows, for sentences with these statistics [sentences, k]."""
        return self.sign * float(self.corpus(statistics.sum(axis=0)))
