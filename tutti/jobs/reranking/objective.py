"""What tuning improves, as a function of summed statistics."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from tutti.jobs.arrays import Floats, offsets_of
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import MetricName, metric
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.settings import Target

TERMS: dict[Target, dict[MetricName, float]] = {
    "bleu": {"bleu": 1},
    "chrf": {"chrf": 1},
    "ter": {"ter": -1},
    "ter-bleu": {"ter": -0.5, "bleu": 0.5},
}


class Objective:
    """A *quality* is a score with the sign that makes higher better. Times `sign`, it is the score again."""

    def __init__(self, target: Target, settings: MetricSettings) -> None:
        self.target = target
        self.sign = -1 if "ter" in TERMS[target] else 1
        self.metrics = [metric(name, settings) for name in TERMS[target]]
        bounds = offsets_of([measure.columns for measure in self.metrics]).tolist()
        self._terms = list(zip(self.metrics, TERMS[target].values(), map(slice, bounds, bounds[1:]), strict=True))

    def statistics(self, lists: NBest, references: Sequence[Sequence[str]]) -> Floats:
        """[candidates, k]."""
        return np.hstack([measure.statistics(lists.texts, references, lists.owners) for measure in self.metrics])

    def corpus(self, sums: Floats) -> Floats:
        """The quality of summed statistics: [..., k] to [...]."""
        return reduce(add, (factor * measure.corpus(sums[..., own]) for measure, factor, own in self._terms))

    def sentence(self, statistics: Floats) -> Floats:
        return reduce(add, (factor * measure.sentence(statistics[..., own]) for measure, factor, own in self._terms))

    def score(self, statistics: Floats) -> float:
        """The corpus score that a user knows, for sentences with these statistics [sentences, k]."""
        return self.sign * float(self.corpus(statistics.sum(axis=0)))
