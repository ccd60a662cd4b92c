"""TER (Snover et al. 2006), equal to sacreBLEU's."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
from sacrebleu import TER
from sacrebleu.metrics.lib_ter import translation_edit_rate

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.metrics.base import StringMetric, sacrebleu_signature
from tutti.jobs.metrics.ngrams import Comparison
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.tokens import SymbolIds

UNCOMPILED_WORK = 4e6
"""Loading the compiled kernel takes half a second, and compiling it a few. So a metric first does as much with
sacreBLEU's own function as fits into that half second: some 2,000 short sentences."""


class Ter(StringMetric):
    """The statistics are the fewest edits to any reference, and the references' mean length."""

    columns = 2

    def __init__(self, settings: MetricSettings) -> None:
        super().__init__(settings)
        han = settings.splits_han
        self._sacrebleu = TER(normalized=han, asian_support=han, case_sensitive=settings.ter_case_sensitive)
        self._work = 0.0

    def corpus(self, sums: Floats) -> Floats:
        edits, length = sums[..., 0], sums[..., 1]
        return 100 * np.where(length > 0, edits / np.where(length > 0, length, 1), edits > 0)

    def signature(self, reference_count: int) -> str:
        return sacrebleu_signature(self._sacrebleu, reference_count)

    def _statistics(self, texts: list[str], references: list[list[str]], owners: Indices) -> Floats:
        pairs = Comparison(self._tokens(texts, chain(*references)), owners, len(references))
        edits = self._edits(pairs.tokens, np.tile(np.arange(len(texts)), pairs.files), pairs.reference_rows.ravel())
        return np.column_stack([edits.reshape(pairs.files, -1).min(axis=0), pairs.reference_lengths.mean(axis=0)])

    def _pairwise(self, lists: list[Sequence[str]]) -> Iterator[Floats]:
        for texts in lists:
            tokens, size = self._tokens(texts, texts), len(texts)
            rows, columns = np.divmod(np.arange(size * size), size)
            statistics = np.column_stack([self._edits(tokens, rows, size + columns), tokens.lengths[size + columns]])
            yield self.sentence(statistics.astype(np.float64)).reshape(size, size)

    def _tokens(self, texts: Iterable[str], references: Iterable[str]) -> SymbolIds:
        if self.settings.splits_han:
            # sacreBLEU normalises a reference twice, and the second pass can split it further.
            lines: Iterable[str] = map(self._normalised, chain(texts, map(self._normalised, references)))
        elif self.settings.ter_case_sensitive:
            lines = chain(texts, references)
        else:
            lines = map(str.lower, chain(texts, references))
        return SymbolIds.of_words(map(str.split, lines))

    def _normalised(self, text: str) -> str:
        return str(self._sacrebleu.tokenizer(text.rstrip()))

    def _edits(self, tokens: SymbolIds, texts: Indices, references: Indices) -> Indices:
        """For each pair of rows in `tokens`."""
        lengths = tokens.lengths.astype(np.float64)
        self._work += float((lengths[texts] ** 2 * lengths[references]).sum())
        if self._work > UNCOMPILED_WORK or f"{__package__}.shifts" in sys.modules:
            from tutti.jobs.metrics.shifts import edit_counts

            return edit_counts(tokens.ids, tokens.offsets, texts, references)
        words = [tokens.ids[start:end].tolist() for start, end in pairwise(tokens.offsets)]
        return np.array([translation_edit_rate(words[i], words[j])[0] for i, j in zip(texts, references, strict=True)])
