"""The target tokens that are worth considering for a sentence, from what stood together in the training pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from tutti.jobs.arrays import Indices, offsets_of
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.data.vocabulary import EOS

COMPANIONS = 40
PAIRS = 1 << 28
"""The most pairs of a source and a target token that are counted. A larger corpus is sampled."""


@dataclass(frozen=True)
class Shortlist:
    common: NDArray[np.int32]
    """The most frequent target tokens, and EOS."""
    companions: NDArray[np.int32]
    """[source vocabulary, COMPANIONS], the other target tokens that most often came with each; EOS fills up."""

    @classmethod
    def learn(cls, sources: Sentences, targets: Sentences, source_size: int, target_size: int) -> Self:
        count = min(len(sources), round(len(sources) * PAIRS / max(1, int(sources.lengths @ targets.lengths))))
        rows = np.sort(np.random.default_rng(0).choice(len(sources), count, replace=False))
        given, found = _presence(sources.take(rows), source_size), _presence(targets.take(rows), target_size)
        common = np.argsort(-found.sum(axis=0), kind="stable")[: round(4 * target_size**0.5)]
        found.data[np.isin(found.indices, common)] = 0
        found.eliminate_zeros()
        companions, by_token = np.full((source_size, COMPANIONS), EOS, np.int32), given.T.tocsr()
        for first in range(0, source_size, 256):
            counts = by_token[first : first + 256] @ found
            for token, (start, end) in enumerate(pairwise(counts.indptr), first):
                best = np.argsort(-counts.data[start:end], kind="stable")[:COMPANIONS]
                companions[token, : len(best)] = counts.indices[start + best]
        return cls(np.append(common, EOS).astype(np.int32), companions)

    def choices(self, sources: Sequence[Sequence[int]], size: int, copy: bool) -> tuple[Indices, Indices]:
        """Each sentence's tokens in one flat array, and the offsets. With `copy`, its own tokens are among them."""
        tokens = np.fromiter(chain.from_iterable(sources), np.int64)
        owners = np.repeat(np.arange(len(sources)), [len(ids) for ids in sources])
        listed = np.zeros((len(sources), size), bool)
        listed[:, self.common] = listed[owners[:, None], self.companions[tokens]] = True
        if copy:
            listed[owners, tokens] = True
        return np.flatnonzero(listed) % size, offsets_of(np.count_nonzero(listed, axis=1))

    def save(self, path: Path) -> None:
        save_file(vars(self), path)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**load_file(path))


def _presence(sentences: Sentences, size: int) -> Any:
    """A sparse [sentences, vocabulary] with a one where a sentence has a token."""
    from scipy.sparse import csr_array

    ones = np.ones(len(sentences.ids), np.int32)
    counts = csr_array((ones, sentences.ids.astype(np.int32), sentences.offsets), shape=(len(sentences), size))
    counts.sum_duplicates()
    return counts.minimum(1)
