"""What a loaded neural metric offers. Its scores are the model's own, about 0 to 1."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.errors import JobError
from tutti.jobs.metrics.neural.specs import NeuralModel


class Segment(NamedTuple):
    source: str
    translation: str
    reference: str | None


class Scorer(ABC):
    @abstractmethod
    def scores(self, segments: Sequence[Segment]) -> Floats:
        """[segments]. Either all have a reference, or none has."""

    def grid(self, source: str, translations: Sequence[str], references: Sequence[str]) -> Floats:
        """[translations, references]"""
        return np.array([self.scores([Segment(source, text, other) for other in references]) for text in translations])

    def count_cut(self, segments: Sequence[Segment]) -> int:
        """How many are longer than the model can read."""
        return 0

    def expect(self, texts: Iterable[str]) -> None:  # noqa: B027
        """These texts are about to be scored a few at a time. A model may encode them together now."""

    def read(self, embeddings: Path | None) -> None:  # noqa: B027
        """A model that embeds texts may take them from this file."""


class FunctionScorer(Scorer):
    def __init__(self, model: NeuralModel) -> None:
        assert model.function
        self.name, self.function = model.function.label, model.function.load()

    def scores(self, segments: Sequence[Segment]) -> Floats:
        sources, translations, references = map(list, zip(*segments, strict=True))
        returned = self.function(sources, translations, *([] if references[0] is None else [references]))
        return one_number_each(returned, [segment.translation for segment in segments], self.name)


def one_number_each(returned: Iterable[float], texts: Sequence[str], function: str) -> Floats:
    """What a user's function has returned for these translations."""
    try:
        numbers = np.fromiter(map(float, returned), np.float64)
    except (TypeError, ValueError):
        raise JobError(f"{function} must return a list of numbers, but returned {returned!r:.80}.") from None
    if len(numbers) != len(texts):
        raise JobError(f"{function} returned {len(numbers)} numbers for {len(texts)} translations.")
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise JobError(f"{function} returned {numbers[bad[0]]} for {texts[bad[0]]!r}. Every number must be finite.")
    return numbers
