"""The loss of a translation, Δ(y, y*): lower is better, and one unit is about the distance from useless to perfect."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.metrics.base import References
from tutti.jobs.metrics.neural.scorer import one_number_each
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import MetricName, entry, metric
from tutti.jobs.plugins import Plugin


class SentenceLoss(Protocol):
    def __call__(self, texts: Sequence[str], owners: Indices, sources: Sequence[str], references: References) -> Floats:
        """One value for each text, which translates line `owners[i]`."""


class MetricLoss:
    def __init__(self, name: MetricName, settings: MetricSettings, corpus: Iterable[str], length_credit: float) -> None:
        """A batch is too small to say how informative an n-gram is, so NIST learns that from `corpus`."""
        self.metric = metric(name, settings).informed_by(corpus)
        self.scale = (-1 if entry(name).higher_is_better else 1) / entry(name).scale
        self.length_credit = length_credit if name == "bleu" else 0.0

    def __call__(self, texts: Sequence[str], owners: Indices, sources: Sequence[str], references: References) -> Floats:
        statistics = self.metric.statistics(texts, references, owners, sources)
        losses = self.scale * self.metric.sentence(statistics)
        if not self.length_credit:
            return losses
        # In a corpus a long sentence makes up for a short one. Sentence BLEU forgets that, and so favours short text.
        length, reference_length = statistics[:, :2].T
        return np.asarray(losses * np.exp(np.clip(1 - reference_length / np.maximum(length, 1), 0, self.length_credit)))


class UserLoss:
    """Of several references, the function sees the first."""

    def __init__(self, plugin: Plugin) -> None:
        self.name, self.function = plugin.label, plugin.load()

    def __call__(self, texts: Sequence[str], owners: Indices, sources: Sequence[str], references: References) -> Floats:
        returned = self.function([sources[line] for line in owners], list(texts), [references[0][i] for i in owners])
        return one_number_each(returned, texts, self.name)
