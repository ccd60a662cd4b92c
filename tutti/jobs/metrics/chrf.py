"""chrF (Popović 2015), equal to sacreBLEU's with its defaults."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from sacrebleu import CHRF

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.metrics.base import Metric, sacrebleu_signature
from tutti.jobs.metrics.ngrams import Comparison, ngram_totals, pairwise_matches
from tutti.jobs.metrics.tokens import SymbolIds

ORDER = 6
BETA = 2


class Chrf(Metric):
    """The statistics are, for each order, the text's n-grams, the reference's, and the matches."""

    columns = 3 * ORDER

    def corpus(self, sums: Floats) -> Floats:
        columns = np.moveaxis(sums, -1, 0)
        return _chrf(columns[0::3], columns[1::3], columns[2::3])

    def signature(self, reference_count: int) -> str:
        return sacrebleu_signature(CHRF(lowercase=self.settings.lowercase), reference_count)

    def _statistics(self, texts: list[str], references: list[list[str]], owners: Indices) -> Floats:
        pairs = Comparison(SymbolIds.of_characters(self._cased(chain(texts, *references))), owners, len(references))
        matches = np.array([[pairs.per_text(found, row) for row in matched] for found, matched in pairs.matches(ORDER)])
        reference_totals = ngram_totals(pairs.reference_lengths, ORDER)
        totals = ngram_totals(pairs.lengths[None], ORDER) * (reference_totals > 0)
        best = _chrf(totals, reference_totals, matches).argmax(axis=0)
        statistics = np.stack([totals, reference_totals, matches], axis=1).reshape(self.columns, len(references), -1)
        return statistics[:, best, np.arange(len(texts))].T

    def _pairwise(self, lists: list[Sequence[str]]) -> Iterator[Floats]:
        tokens = SymbolIds.of_characters(self._cased(chain(*lists)))
        for lengths, matches in pairwise_matches(tokens, list(map(len, lists)), ORDER):
            totals = ngram_totals(lengths, ORDER)
            yield _chrf(totals[:, :, None], totals[:, None, :], matches.astype(np.float64))


def _chrf(totals: Floats, reference_totals: Floats, matches: Floats) -> Floats:
    """All are [ORDER, ...]. Only the orders that both sides are long enough to have count."""
    orders = np.maximum(np.minimum((totals > 0).sum(axis=0), (reference_totals > 0).sum(axis=0)), 1)
    precision = sum(matches[n] / np.maximum(totals[n], 1) for n in range(ORDER)) / orders
    recall = sum(matches[n] / np.maximum(reference_totals[n], 1) for n in range(ORDER)) / orders
    mean = BETA**2 * precision + recall
    return np.asarray(100 * ((1 + BETA**2) * precision * recall / np.where(mean > 0, mean, 1)))
