"""A neural metric as a metric like the others. It loads its model only when it meets text that has no score yet."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import batched, chain

import numpy as np

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.errors import InputError, JobError
from tutti.jobs.metrics.base import VARIABLE, Metric, References, blocks, missing_references
from tutti.jobs.metrics.neural.memory import Memory
from tutti.jobs.metrics.neural.scorer import FunctionScorer, Scorer, Segment
from tutti.jobs.metrics.neural.specs import NeuralModel

SCALE = 100
SEGMENTS_AT_ONCE = 4096
DRAWN, FINALISTS = 32, 16
"""In approximate MBR, all candidates meet so many references, and the best so many meet all references."""


def signature(origin: str, reference_count: int) -> str:
    return f"nrefs:{'var' if reference_count == VARIABLE else reference_count}|{origin}"


@lru_cache(maxsize=4)
def _scores_of(model: str) -> Memory[Segment]:
    """A worker remembers them from step to step, since systems translate many lines alike."""
    return Memory(1 << 20)


class NeuralMetric(Metric):
    """The statistics are a sentence's score and 1. Against several references, the score is the mean."""

    columns = 2

    def __init__(self, model: NeuralModel | None, approximate: bool = False) -> None:
        """Without a model it can only add up stored statistics. `approximate` makes `expected` linear in time."""
        self._model, self._approximate = model, approximate

    @property
    def model(self) -> NeuralModel:
        assert self._model, "These settings name no model for this metric."
        return self._model

    @cached_property
    def _identity(self) -> str:
        return self.model.model_dump_json(exclude={"scores", "embeddings"})

    @cached_property
    def scorer(self) -> Scorer:
        if self.model.kind == "function":
            return FunctionScorer(self.model)
        from tutti.jobs.metrics.neural.loading import load_scorer

        scorer = load_scorer(self._identity)
        scorer.read(self.model.embeddings)
        return scorer

    def corpus(self, sums: Floats) -> Floats:
        return np.asarray(sums[..., 0] / np.maximum(sums[..., 1], 1))

    def signature(self, reference_count: int) -> str:
        return signature(self.model.origin, 0 if self.model.reference == "unused" else reference_count)

    def statistics(
        self, texts: Sequence[str], references: References, owners: Indices | None = None, sources: Sequence[str] = ()
    ) -> Floats:
        segments, rows = self.segments(texts, references, owners, sources)
        means = np.bincount(rows, self.scores(segments), len(texts)) / np.bincount(rows, minlength=len(texts))
        return np.column_stack([means, np.ones(len(texts))])

    def segments(
        self, texts: Sequence[str], references: References, owners: Indices | None, sources: Sequence[str]
    ) -> tuple[list[Segment], Indices]:
        """One for each text and reference, and the index of each one's text."""
        lines = range(len(texts)) if owners is None else owners.tolist()
        if self.model.reference == "unused" or not references:
            if self.model.reference == "needed":
                raise InputError(f"The metric {self.model.origin} needs a reference.")
            pairs = zip(texts, lines, strict=True)
            return [Segment(sources[line].strip(), text.strip(), None) for text, line in pairs], np.arange(len(texts))
        rows, files = np.nonzero(~missing_references(references).T[list(lines)])
        segments = [
            Segment(sources[lines[row]].strip(), texts[row].strip(), references[file][lines[row]].strip())
            for row, file in zip(rows.tolist(), files.tolist(), strict=True)
        ]
        return segments, rows

    def scores(self, segments: Sequence[Segment]) -> Floats:
        memory = _scores_of(self._identity)
        memory.read(self.model.scores)
        parts = (memory.get(part, self._computed) for part in batched(segments, SEGMENTS_AT_ONCE))
        return np.concatenate([np.empty(0), *parts])

    def count_cut(self, segments: Sequence[Segment]) -> int:
        return sum(map(self.scorer.count_cut, batched(segments, SEGMENTS_AT_ONCE)))

    def expected(
        self, lists: Sequence[Sequence[str]], weights: Iterable[Floats], sources: Sequence[str]
    ) -> Iterator[Floats]:
        each = zip(map(str.strip, sources), ([text.strip() for text in texts] for texts in lists), weights, strict=True)
        for block in blocks(each, lambda one: sum(map(len, one[1]))):
            self.scorer.expect(text for source, texts, _ in block for text in chain([source], texts))
            yield from (self._expected(*one) for one in block)

    def _expected(self, source: str, texts: list[str], weights: Floats) -> Floats:
        """A text that the list repeats is scored once, and as a reference has the sum of its weights."""
        if self.model.reference == "unused":
            return np.outer(self.scores([Segment(source, text, None) for text in texts]), np.ones(weights.shape[1]))
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        distinct, rows = list(places), [places[text] for text in texts]
        summed = np.zeros((len(distinct), weights.shape[1]))
        np.add.at(summed, rows, weights)
        # Cosines are cheaper to compute than to estimate.
        if self._approximate and self.model.kind != "embedding" and len(distinct) > 2 * (DRAWN + FINALISTS):
            return self._estimated(source, distinct, summed)[rows]
        return np.asarray(self._checked(self.scorer.grid(source, distinct, distinct)) @ summed)[rows]

    def _estimated(self, source: str, texts: list[str], weights: Floats) -> Floats:
        """Coarse to fine (Eikema and Aziz 2022). The finalists' scores are exact, and all others lie beneath them."""
        shares = weights.mean(axis=1)
        draws = np.searchsorted(np.cumsum(shares), (np.arange(DRAWN) + 0.5) / DRAWN)
        drawn, counts = np.unique(draws, return_counts=True)
        importance = weights[drawn] * (counts / shares[drawn])[:, None]
        grid = self._checked(self.scorer.grid(source, texts, [texts[row] for row in drawn]))
        estimates: Floats = grid @ (importance / np.maximum(importance.sum(axis=0), 1e-300))
        best = np.argsort(-estimates, axis=0, kind="stable")[:FINALISTS]
        finalists = np.unique(np.concatenate([best.ravel(), weights.argmax(axis=0)]))
        exact = self._checked(self.scorer.grid(source, [texts[row] for row in finalists], texts)) @ weights
        runner_up = np.delete(estimates, finalists, axis=0).max(axis=0, initial=-np.inf)
        estimates -= np.maximum(runner_up - exact.min(axis=0) + 1e-6, 0)
        estimates[finalists] = exact
        return estimates

    def _computed(self, segments: list[Segment]) -> Floats:
        return self._checked(self.scorer.scores(segments))

    def _checked(self, scores: Floats) -> Floats:
        if not np.isfinite(scores).all():
            raise JobError(f"This model gives scores that are not numbers: {self.model.origin}.")
        return SCALE * scores.astype(np.float64)
