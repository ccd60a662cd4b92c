"""BLEU (Papineni et al. 2002), equal to sacreBLEU's `corpus_bleu` and `sentence_bleu`."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from sacrebleu import BLEU

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.metrics.base import StringMetric, sacrebleu_signature
from tutti.jobs.metrics.ngrams import Comparison, ngram_totals, pairwise_matches
from tutti.jobs.metrics.tokens import SymbolIds

ORDER = 4


class Bleu(StringMetric):
    """The statistics are the length, the closest reference's length, four counts of matches and four of n-grams."""

    columns = 2 + 2 * ORDER
    reference_length = 1

    def corpus(self, sums: Floats) -> Floats:
        return np.where(sums[..., -1] > 0, self.sentence(sums), 0.0)

    def sentence(self, statistics: Floats) -> Floats:
        columns = np.moveaxis(statistics, -1, 0)
        return _bleu(columns[0], columns[1], columns[2 : 2 + ORDER], columns[2 + ORDER :])

    def score(self, statistics: Floats) -> float:
        # The formula on arrays can differ from sacreBLEU's in the last bit. A reported figure should not.
        length, reference_length, *counts = map(int, statistics.sum(axis=0))
        return BLEU.compute_bleu(counts[:ORDER], counts[ORDER:], length, reference_length, "exp").score

    def signature(self, reference_count: int) -> str:
        metric = BLEU(lowercase=self.settings.lowercase, tokenize=self.settings.tokenizer)
        return sacrebleu_signature(metric, reference_count)

    def _statistics(self, texts: list[str], references: list[list[str]], owners: Indices) -> Floats:
        pairs = Comparison(SymbolIds.of_words(self._words(chain(texts, *references))), owners, len(references))
        matches = [pairs.per_text(found, np.logical_or.reduce(matched)) for found, matched in pairs.matches(ORDER)]
        ascending = np.sort(pairs.reference_lengths, axis=0)  # Of two that are equally close, the shorter counts.
        closest = ascending[np.abs(ascending - pairs.lengths).argmin(axis=0), np.arange(len(texts))]
        return np.column_stack([pairs.lengths, closest, *matches, *ngram_totals(pairs.lengths, ORDER)])

    def _pairwise(self, lists: list[Sequence[str]]) -> Iterator[Floats]:
        tokens = SymbolIds.of_words(self._words(chain(*lists)))
        for lengths, matches in pairwise_matches(tokens, list(map(len, lists)), ORDER):
            totals = ngram_totals(lengths[:, None], ORDER)
            yield _bleu(totals[0], totals[0].T, matches.astype(np.float64), totals)


def _bleu(length: Floats, reference_length: Floats, matches: Floats, totals: Floats) -> Floats:
    """`matches` and `totals` are [ORDER, ...]. Only the orders that the text is long enough to have count."""
    exists = totals > 0
    missed = ((matches == 0) & exists).sum(axis=0)
    # Exponential smoothing: the k-th order without a match is given 1 / 2^k of one.
    product = np.maximum(matches, 1).prod(axis=0) / np.maximum(totals, 1).prod(axis=0)
    log_precision = (np.log(product) - missed * (missed + 1) * (np.log(2) / 2)) / np.maximum(exists.sum(axis=0), 1)
    log_brevity = np.minimum(1 - reference_length / np.maximum(length, 1), 0)
    return np.where(matches[0] > 0, 100 * np.exp(log_precision + log_brevity), 0.0)
