"""NIST (Doddington 2002), equal to NLTK's `corpus_nist` on BLEU's tokens."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.metrics.base import VARIABLE, References, StringMetric
from tutti.jobs.metrics.ngrams import Comparison, ngram_totals
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.tokens import SymbolIds

ORDER = 5
BETA = math.log(0.5) / math.log(1.5) ** 2
"""Makes the brevity penalty one half at two thirds of the reference's length."""


class Nist(StringMetric):
    """The statistics are the length, the reference's, five sums of matched information and five counts of n-grams."""

    columns = 2 + 2 * ORDER

    def __init__(self, settings: MetricSettings, corpus: Iterable[str] | None = None) -> None:
        """An n-gram's information comes from `corpus`, or without one from all the references given to `statistics`."""
        super().__init__(settings)
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._information: dict[str, Floats] = {}
        self._has_corpus = corpus is not None
        for words in self._words(corpus or ()):
            self._counts[()] += len(words)
            self._counts.update(chain.from_iterable(_ngrams(words, n) for n in range(1, ORDER + 1)))

    def informed_by(self, corpus: Iterable[str]) -> "Nist":
        return Nist(self.settings, corpus)

    def statistics(
        self, texts: Sequence[str], references: References, owners: Indices | None = None, sources: Sequence[str] = ()
    ) -> Floats:
        if not self._has_corpus:
            return self.informed_by(chain(*references)).statistics(texts, references, owners)
        try:
            return super().statistics(texts, references, owners)
        finally:
            self._information.clear()

    def corpus(self, sums: Floats) -> Floats:
        precision = (sums[..., 2 : 2 + ORDER] / np.maximum(sums[..., 2 + ORDER :], 1)).sum(axis=-1)
        ratio = np.clip(sums[..., 0] / np.maximum(sums[..., 1], 1e-9), 1e-9, 1)
        return np.asarray(precision * np.exp(BETA * np.log(ratio) ** 2))

    def signature(self, reference_count: int) -> str:
        case = "lc" if self.settings.lowercase else "mixed"
        count = "var" if reference_count == VARIABLE else reference_count
        return f"nrefs:{count}|case:{case}|tok:{self.settings.tokenizer}|n:{ORDER}|as:nltk"

    def _statistics(self, texts: list[str], references: list[list[str]], owners: Indices) -> Floats:
        pairs = Comparison(SymbolIds.of_words(self._words(chain(texts, *references))), owners, len(references))
        gains, lengths = self._gains(pairs, references), pairs.reference_lengths
        # Each order takes the reference that gives it the most, and of two such the longer.
        best = gains.max(axis=1)
        reference_length = np.where(gains == best[:, None], lengths, 0).max(axis=1).mean(axis=0)
        return np.column_stack([pairs.lengths, reference_length, *best, *ngram_totals(pairs.lengths, ORDER)])

    def _gains(self, pairs: Comparison, references: list[list[str]]) -> Floats:
        """[ORDER, files, texts]: the information in each text's matches."""
        rows = np.repeat(np.arange(len(pairs.owners)), pairs.lengths)
        information = [np.zeros((ORDER, len(rows))), *map(self._information_in, chain(*references))]
        by_position, gains = np.concatenate(information, axis=1), np.zeros((ORDER, pairs.files, len(pairs.owners)))
        for n, (found, matched) in enumerate(pairs.matches(ORDER)):
            by_ngram = np.zeros(len(found.ngrams))
            by_ngram[found.ngrams] = by_position[n, found.positions]  # The last to be written is a reference's.
            firsts = found.positions[np.arange(len(found.ranks)) - found.ranks]
            for file, row in enumerate(matched):
                # Summed in NLTK's order, since rounding decides between references that tie.
                weights = np.zeros(len(rows))
                weights[firsts[row]] = by_ngram[found.ngrams[row]]
                times = np.bincount(firsts[row], minlength=len(rows))
                gains[n, file] = np.bincount(rows, weights * times, minlength=len(pairs.owners))
        return gains

    def _information_in(self, reference: str) -> Floats:
        """[ORDER, words]: log2 of count(w1 ... wn-1) / count(w1 ... wn), for the n-gram that starts at each word."""
        if reference not in self._information:
            (words,) = self._words([reference])
            information, before = np.zeros((ORDER, len(words))), [max(self._counts[()], 1)] * len(words)
            for n in range(ORDER):
                counts = [self._counts.get(ngram, 1) for ngram in _ngrams(words, n + 1)]
                information[n, : len(counts)] = [math.log(a / b, 2) for a, b in zip(before, counts, strict=False)]
                before = counts
            self._information[reference] = information
        return self._information[reference]


def _ngrams(words: list[str], n: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(n)), strict=False)
