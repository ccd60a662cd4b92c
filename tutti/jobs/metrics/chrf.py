"""chrF (Popović 2015) and chrF++ (Popović 2017), equal to sacreBLEU's."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from string import punctuation
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sacrebleu import CHRF

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.metrics.base import StringMetric, sacrebleu_signature
from tutti.jobs.metrics.ngrams import Comparison, ngram_totals, pairwise_matches
from tutti.jobs.metrics.tokens import SymbolIds

ORDER = 6
BETA = 2


class Chrf(StringMetric):
    """The statistics are, for each order, the text's n-grams, the reference's, and the matches."""

    word_order: ClassVar[int] = 0
    columns = 3 * ORDER

    def corpus(self, sums: Floats) -> Floats:
        columns = np.moveaxis(sums, -1, 0)
        return _chrf(columns[0::3], columns[1::3], columns[2::3])

    def signature(self, reference_count: int) -> str:
        return sacrebleu_signature(CHRF(word_order=self.word_order, lowercase=self.settings.lowercase), reference_count)

    def _statistics(self, texts: list[str], references: list[list[str]], owners: Indices) -> Floats:
        units = self._units(chain(texts, *references))
        counts = np.concatenate([_counts(Comparison(ids, owners, len(references)), order) for ids, order in units])
        best = _chrf(*counts.swapaxes(0, 1)).argmax(axis=0)
        return counts.reshape(self.columns, len(references), -1)[:, best, np.arange(len(texts))].T

    def _pairwise(self, lists: list[Sequence[str]]) -> Iterator[Floats]:
        units = [pairwise_matches(ids, list(map(len, lists)), order) for ids, order in self._units(chain(*lists))]
        for found in zip(*units, strict=True):
            totals = np.concatenate([ngram_totals(lengths, len(matches)) for lengths, matches in found])
            yield _chrf(totals[:, :, None], totals[:, None, :], [order for _, matches in found for order in matches])

    def _units(self, texts: Iterable[str]) -> Iterator[tuple[SymbolIds, int]]:
        """The texts as characters and perhaps as words, each with its longest n-gram."""
        texts = list(self._cased(texts))
        yield SymbolIds.of_characters(texts), ORDER
        if self.word_order:
            words = (list(chain.from_iterable(map(_unpunctuated, text.split()))) for text in texts)
            yield SymbolIds.of_words(words), self.word_order


class ChrfPlusPlus(Chrf):
    """Word unigrams and bigrams count as two more orders."""

    word_order = 2
    columns = 3 * (ORDER + word_order)


@lru_cache(1 << 16)
def _unpunctuated(word: str) -> tuple[str, ...]:
    """chrF++ splits one ASCII punctuation mark off a word: its last character, or else its first."""
    if len(word) > 1 and word[-1] in punctuation:
        return word[:-1], word[-1]
    return (word[0], word[1:]) if len(word) > 1 and word[0] in punctuation else (word,)


def _counts(pairs: Comparison, order: int) -> Floats:
    """[order, 3, files, texts]: the statistics against each reference."""
    matches = np.array([[pairs.per_text(found, row) for row in matched] for found, matched in pairs.matches(order)])
    reference_totals = ngram_totals(pairs.reference_lengths, order)
    totals = ngram_totals(pairs.lengths[None], order) * (reference_totals > 0)
    return np.stack([totals, reference_totals, matches], axis=1)


def _chrf(totals: Floats, reference_totals: Floats, matches: Floats | Sequence[NDArray[np.float32]]) -> Floats:
    """All are [orders, ...]. Only the orders that both sides are long enough to have count."""
    orders = np.maximum(((totals > 0) & (reference_totals > 0)).sum(axis=0, dtype=np.uint8), 1)
    precision = sum(found / np.maximum(total, 1) for found, total in zip(matches, totals, strict=True)) / orders
    recall = sum(found / np.maximum(total, 1) for found, total in zip(matches, reference_totals, strict=True)) / orders
    mean = BETA**2 * precision + recall
    return np.asarray(100 * ((1 + BETA**2) * precision * recall / np.where(mean > 0, mean, 1)))
