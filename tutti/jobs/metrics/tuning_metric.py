"""What tuning or a choice on dev improves: a metric or a mix of metrics, as a function of summed statistics."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from tutti.jobs.arrays import Floats, Indices, offsets_of
from tutti.jobs.metrics.base import References
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import TargetName, metric, metric_sign, terms


class TuningMetric:
    """A *quality* is a score with the sign that makes higher better. Times `sign`, it is the score again."""

    def __init__(self, target: TargetName, settings: MetricSettings, stretch: float = 1.0) -> None:
        """In a quality, but not in a `score`, a brevity penalty takes the references as `stretch` times as long."""
        self.target, self.settings, self.stretch = target, settings, stretch
        self.sign = metric_sign(target)
        self.metrics = [metric(name, settings) for name in terms(target)]
        bounds = offsets_of([measure.columns for measure in self.metrics]).tolist()
        self.columns = list(map(slice, bounds, bounds[1:]))
        """Each metric's own among the statistics."""
        factors = [self.sign * weight for weight in terms(target).values()]
        self._terms = list(zip(self.metrics, factors, self.columns, strict=True))
        self._scales = np.ones(bounds[-1])
        for measure, start in zip(self.metrics, bounds, strict=False):
            if measure.reference_length is not None:
                self._scales[start + measure.reference_length] = stretch

    def statistics(
        self, texts: Sequence[str], references: References, lines: Indices | None = None, sources: Sequence[str] = ()
    ) -> Floats:
        """[texts, k]. Text `i` translates line `lines[i]`."""
        return np.hstack([measure.statistics(texts, references, lines, sources) for measure in self.metrics])

    def corpus(self, sums: Floats) -> Floats:
        """The quality of summed statistics: [..., k] to [...]."""
        sums = sums * self._scales
        return reduce(add, (factor * measure.corpus(sums[..., own]) for measure, factor, own in self._terms))

    def sentence(self, statistics: Floats) -> Floats:
        statistics = statistics * self._scales
        return reduce(add, (factor * measure.sentence(statistics[..., own]) for measure, factor, own in self._terms))

    def score(self, statistics: Floats) -> float:
        """The corpus score that a user knows, for sentences with these statistics [sentences, k]."""
        return self.sign * sum(factor * measure.score(statistics[:, own]) for measure, factor, own in self._terms)
