"""Clipped n-gram matches, by sorting.

Number the occurrences of an n-gram within a text. The k-th has a match in another text just when that text has a k-th
too. So clipping needs no `min`, and the matches between all pairs of a list are one product of binary matrices.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tutti.jobs.arrays import Floats, Indices, offsets_of
from tutti.jobs.metrics.tokens import SymbolIds

MATRIX_CELLS = 1 << 23
"""Bounds the binary matrix of a long list, at 32 MB."""


@dataclass(frozen=True)
class Occurrences:
    """Every n-gram of one order in a set of texts, sorted by group, then n-gram, then place."""

    ngrams: Indices
    """Equal for equal n-grams in one group: the index of the first of them."""
    texts: Indices
    positions: Indices
    """Where it starts among all the tokens."""
    ranks: Indices
    """How often it has occurred in its text before."""


def occurrences(tokens: SymbolIds, groups: Indices, order: int) -> Iterator[Occurrences]:
    """For n from 1 to `order`. Texts are compared only within a group, of which each text has one."""
    owners = np.repeat(np.arange(len(groups)), tokens.lengths)
    positions, ngrams, texts = np.arange(len(owners)), groups[owners], owners
    alphabet = tokens.ids.max(initial=0) + 1
    for n in range(order):
        fits = positions + n < tokens.offsets[1:][texts]
        positions = positions[fits]
        keys, positions = _sorted(ngrams[fits] * alphabet + tokens.ids[positions + n], positions)
        texts, index = owners[positions], np.arange(len(positions))
        new_ngram = _changes(keys)
        ngrams = np.maximum.accumulate(index * new_ngram)
        ranks = index - np.maximum.accumulate(index * (new_ngram | _changes(texts)))
        yield Occurrences(ngrams, texts, positions, ranks)


def _sorted(keys: Indices, positions: Indices) -> tuple[Indices, Indices]:
    """By key, then position. Where both fit into one integer, a plain sort is ten times faster."""
    bits = int(positions.max(initial=0)).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = np.lexsort((positions, keys))
        return keys[order], positions[order]
    packed = np.sort(keys << bits | positions)
    return packed >> bits, packed & ((1 << bits) - 1)


def _changes(values: Indices) -> NDArray[np.bool_]:
    changes = np.ones(len(values), np.bool_)
    changes[1:] = values[1:] != values[:-1]
    return changes


def ngram_totals(lengths: Indices, order: int) -> Floats:
    """[order, *lengths.shape]: how many n-grams texts of these lengths have."""
    return np.stack([np.maximum(lengths - n, 0) for n in range(order)]).astype(np.float64)


@dataclass(frozen=True)
class Comparison:
    """Texts and their references in one `SymbolIds`: first the texts, then each reference file in turn."""

    tokens: SymbolIds
    owners: Indices
    """For each text, its line in the reference files."""
    files: int

    @property
    def lines(self) -> int:
        return (len(self.tokens.offsets) - 1 - len(self.owners)) // self.files

    @property
    def lengths(self) -> Indices:
        """[texts]"""
        return self.tokens.lengths[: len(self.owners)]

    @property
    def reference_rows(self) -> Indices:
        """[files, texts]: where each text's references stand in `tokens`."""
        return len(self.owners) + np.arange(self.files)[:, None] * self.lines + self.owners

    @property
    def reference_lengths(self) -> Indices:
        """[files, texts]"""
        return self.tokens.lengths[self.reference_rows]

    def matches(self, order: int) -> Iterator[tuple[Occurrences, NDArray[np.bool_]]]:
        """For each n, all occurrences, and [files, occurrences]: those in a text that the reference matches."""
        groups = np.concatenate([self.owners, np.tile(np.arange(self.lines), self.files)])
        file_of = np.concatenate([np.full(len(self.owners), -1), np.repeat(np.arange(self.files), self.lines)])
        for found in occurrences(self.tokens, groups, order):
            files = file_of[found.texts]
            counts = [np.bincount(found.ngrams[files == file], minlength=len(files)) for file in range(self.files)]
            yield found, np.stack([found.ranks < count[found.ngrams] for count in counts]) & (files < 0)

    def per_text(self, found: Occurrences, matched: NDArray[np.bool_]) -> Indices:
        return np.bincount(found.texts[matched], minlength=len(self.owners))


def pairwise_matches(
    tokens: SymbolIds, sizes: Sequence[int], order: int
) -> Iterator[tuple[Indices, NDArray[np.float32]]]:
    """For each list of texts, their lengths [size] and the matches between them [order, size, size]."""
    groups, offsets, lengths = np.repeat(np.arange(len(sizes)), sizes), offsets_of(sizes), tokens.lengths
    totals = ngram_totals(lengths, order)
    orders = [_shared_columns(found, groups, len(sizes)) for found in occurrences(tokens, groups, order)]
    for index, (start, end) in enumerate(pairwise(offsets.tolist())):
        matches = np.zeros((order, end - start, end - start), np.float32)
        for n, (rows, columns, bounds) in enumerate(orders):
            if (part := slice(bounds[index], bounds[index + 1])).start < part.stop:
                _add_product(matches[n], rows[part] - start, columns[part] - columns[part.start])
        matches.reshape(order, -1)[:, :: end - start + 1] = totals[:, start:end]
        yield lengths[start:end], matches


def _shared_columns(found: Occurrences, groups: Indices, count: int) -> tuple[Indices, Indices, list[int]]:
    """The cells of the binary matrices, and where each list's start. A column that only one text has is left out."""
    columns = found.ngrams + found.ranks
    is_shared = np.bincount(columns) > 1
    keep = is_shared[columns]
    rows = found.texts[keep]
    return rows, np.cumsum(is_shared)[columns[keep]], np.searchsorted(groups[rows], np.arange(count + 1)).tolist()


def _add_product(matches: NDArray[np.float32], rows: Indices, columns: Indices) -> None:
    width, limit = int(columns.max()) + 1, MATRIX_CELLS // len(matches)
    if width > limit:
        left = columns < width // 2
        _add_product(matches, rows[left], columns[left])
        _add_product(matches, rows[~left], columns[~left] - width // 2)
        return
    matrix = np.zeros((width, len(matches)), np.float32)
    matrix[columns, rows] = 1
    matches += matrix.T @ matrix
