"""Interpolated modified Kneser-Ney (Chen and Goodman 1998; Heafield et al. 2013), on arrays.

The corpus is one array of word ids, with each sentence between BOS and EOS. An n-gram is known by the position at
which it first ends.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tutti.jobs.arrays import Floats, Indices

SPECIAL = (b"<unk>", b"<s>", b"</s>")
UNK, BOS, EOS = range(3)

FALLBACK = np.array([0, 0.5, 1, 1.5])
"""The discounts of `lmplz --discount_fallback`."""


@dataclass
class Ngrams:
    """The distinct n-grams of one order."""

    ends: Indices
    suffixes: Indices
    """Without its first word, each is this n-gram of the order below."""
    contexts: Indices
    """Equal for those that differ in the last word only."""
    counts: Indices
    """Adjusted: how many different words precede each, or how often it occurs where none can."""
    singletons: NDArray[np.bool_]


def count(corpus: NDArray[np.int32], ends: Indices, order: int) -> list[Ngrams]:
    """The n-grams of orders 2 to `order` that end at the given positions."""
    tables = list(_distinct(corpus, ends, order))
    for lower, higher in pairwise(tables):
        extensions = np.bincount(higher.suffixes, minlength=len(lower.ends))
        lower.counts = np.where(extensions > 0, extensions, lower.counts)
    return tables


def _distinct(corpus: NDArray[np.int32], ends: Indices, order: int) -> Iterator[Ngrams]:
    """Each order's n-grams are the distinct pairs of an n-gram of the order below and the word before it."""
    shorter, contexts = corpus[ends].astype(np.int64), None
    for length in range(2, order + 1):
        words = corpus[ends - (length - 1)]
        keys, shorter, counts = np.unique(shorter << 32 | words, return_inverse=True, return_counts=True)
        suffixes, firsts = keys >> 32, keys & 0xFFFFFFFF
        contexts = np.unique(firsts if contexts is None else contexts[suffixes] << 32 | firsts, return_inverse=True)[1]
        yield Ngrams(earliest(ends, shorter), suffixes, contexts, counts, counts == 1)
        ends, shorter = ends[words != BOS], shorter[words != BOS]


def earliest(positions: Indices, groups: Indices) -> Indices:
    """The least position in each group."""
    least = np.full(groups.max(initial=-1) + 1, np.iinfo(np.int64).max)
    np.minimum.at(least, groups, positions)
    return least


def counts_of_counts(counts: Indices) -> Indices:
    """How many n-grams have each count from 0 to 4."""
    return np.bincount(np.minimum(counts, 5), minlength=6)[:5]


def discounts(n: Indices) -> Floats | None:
    """What is taken from a count of 0, 1, 2, and 3 or more, given `counts_of_counts`. None for too little text."""
    if not n[1:4].all():
        return None
    k = np.arange(1, 4)
    amounts = k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[2:5] / n[1:4]
    return np.concatenate([[0], amounts]) if (amounts > 0).all() else None


def interpolate(
    counts: Indices, contexts: Indices, discounts: Floats, lower: Floats, pruned: NDArray[np.bool_] | bool = False
) -> tuple[Floats, Floats]:
    """p(w | h) = (c(hw) - D) / c(h) + b(h) p(w | h'), and each context's backoff b(h): the share that D set free."""
    taken = np.where(pruned, counts, discounts[np.minimum(counts, 3)])
    totals = np.bincount(contexts, counts)
    backoffs = np.bincount(contexts, taken) / totals
    return (counts - taken) / totals[contexts] + backoffs[contexts] * lower, backoffs
