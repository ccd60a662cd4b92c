"""What a metric is: statistics for each sentence, which add up, and a formula that turns them into a score."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.base import Metric as SacreMetric

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.data.normalisation import is_blank
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.tokens import Splitter, word_splitter

References = Sequence[Sequence[str]]
"""One sequence of lines for each reference file, as in sacreBLEU. Where one is blank, the others count alone."""

VARIABLE = -1
"""sacreBLEU's count of references, when some lines have fewer than others."""

BLOCK_CHARACTERS = 1 << 15
"""Text is scored in blocks of about this size, which stay in the processor's cache and bound the memory."""


class Metric(ABC):
    columns: ClassVar[int]
    """How many statistics a sentence has."""
    reference_length: ClassVar[int | None] = None
    """Which of them a brevity penalty compares the length with."""

    def informed_by(self, corpus: Iterable[str]) -> "Metric":
        """For scoring a few sentences at a time: a metric that weighs n-grams takes their weights from `corpus`."""
        return self

    @abstractmethod
    def statistics(
        self, texts: Sequence[str], references: References, owners: Indices | None = None, sources: Sequence[str] = ()
    ) -> Floats:
        """[texts, columns]. Text `i` translates line `owners[i]` of `sources`, by default line `i`."""

    @abstractmethod
    def expected(
        self, lists: Sequence[Sequence[str]], weights: Iterable[Floats], sources: Sequence[str]
    ) -> Iterator[Floats]:
        """For each list, the mean sentence score of each candidate with the list's candidates as its references.

        A list's `weights` [candidates, weightings] add up to one in each column. Its result has the same shape.
        """

    def score(self, statistics: Floats) -> float:
        """The corpus score of sentences with these statistics [sentences, columns]."""
        return float(self.corpus(statistics.sum(axis=0)))

    @abstractmethod
    def corpus(self, sums: Floats) -> Floats:
        """[..., columns] to [...]."""

    def sentence(self, statistics: Floats) -> Floats:
        """[..., columns] to [...], smoothed where the metric needs it."""
        return self.corpus(statistics)

    @abstractmethod
    def signature(self, reference_count: int) -> str:
        """All that it takes to repeat the score."""


class StringMetric(Metric):
    """It compares the characters or words of a translation with those of the references."""

    def __init__(self, settings: MetricSettings) -> None:
        self.settings = settings

    def statistics(
        self, texts: Sequence[str], references: References, owners: Indices | None = None, sources: Sequence[str] = ()
    ) -> Floats:
        lines = {len(reference) for reference in references}
        if len(lines) != 1 or (len(texts) not in lines if owners is None else len(texts) != len(owners)):
            raise ValueError(f"{len(texts)} texts do not fit references of {sorted(lines)} lines")
        owners = np.arange(len(texts)) if owners is None else owners
        statistics, start = np.empty((len(texts), self.columns)), 0
        for block in blocks(texts, len):
            rows = slice(start, start := start + len(block))
            needed, local = np.unique(owners[rows], return_inverse=True)
            theirs = [[reference[line] for line in needed.tolist()] for reference in references]
            statistics[rows] = self._against_present(block, theirs, local)
        return statistics

    def expected(
        self, lists: Sequence[Sequence[str]], weights: Iterable[Floats], sources: Sequence[str]
    ) -> Iterator[Floats]:
        return map(np.matmul, self.pairwise(lists), weights)

    def pairwise(self, lists: Iterable[Sequence[str]]) -> Iterator[Floats]:
        """For each list, [size, size]: at `[i, j]`, the sentence score of candidate `i` with `j` as its reference."""
        for block in blocks(lists, lambda texts: sum(map(len, texts))):
            yield from self._pairwise(block)

    @abstractmethod
    def _statistics(self, texts: list[str], references: list[list[str]], owners: Indices) -> Floats:
        """`statistics` for one block."""

    def _against_present(self, texts: list[str], references: list[list[str]], owners: Indices) -> Floats:
        """Lines that lack the same references are scored together. A blank one would cancel the brevity penalty."""
        missing = missing_references(references)
        if not missing.any():
            return self._statistics(texts, references, owners)
        statistics = np.empty((len(texts), self.columns))
        for absent in np.unique(missing, axis=1).T:
            rows = np.flatnonzero((absent == missing.T).all(axis=1)[owners])
            present = list(compress(references, ~absent))
            statistics[rows] = self._statistics([texts[row] for row in rows.tolist()], present, owners[rows])
        return statistics

    def _pairwise(self, lists: list[Sequence[str]]) -> Iterator[Floats]:
        """`pairwise` for one block. This serves any metric; most have a faster way."""
        for texts in lists:
            owners = np.tile(np.arange(len(texts)), len(texts))
            repeated = list(chain.from_iterable([text] * len(texts) for text in texts))
            yield self.sentence(self.statistics(repeated, [texts], owners)).reshape(len(texts), len(texts))

    def _cased(self, texts: Iterable[str]) -> Iterable[str]:
        return map(str.lower, texts) if self.settings.lowercase else texts

    def _words(self, texts: Iterable[str]) -> Iterator[list[str]]:
        return map(self._split, self._cased(texts))

    @cached_property
    def _split(self) -> Splitter:
        return word_splitter(self.settings.tokenizer)


def missing_references(references: References) -> NDArray[np.bool_]:
    """[files, lines]: the blank references. A line that has no other keeps its first."""
    if len(references) == 1:
        return np.zeros((1, len(references[0])), np.bool_)
    blank = np.array([list(map(is_blank, lines)) for lines in references], np.bool_)
    blank[0] &= ~blank.all(axis=0)
    return blank


def count_references(references: References) -> int:
    """How many each line has, for a signature."""
    if not references:
        return 0
    counts = np.unique((~missing_references(references)).sum(axis=0))
    return int(counts[0]) if len(counts) == 1 else VARIABLE


def blocks[T](items: Iterable[T], characters: Callable[[T], int]) -> Iterator[list[T]]:
    block, size = [], 0
    for item in items:
        block.append(item)
        if (size := size + characters(item) + 1) >= BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


def sacrebleu_signature(metric: SacreMetric, reference_count: int) -> str:
    metric.num_refs = reference_count
    return metric.get_signature().format()
