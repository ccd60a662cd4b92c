"""Aligning sentence pairs under trained fast_align tables, many pairs at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tutti.jobs.arrays import Floats, Indices, offsets_of
from tutti.jobs.data.corpus import Languages
from tutti.jobs.data.settings import Side
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.data.words import lowercase_words
from tutti.jobs.files import read_json

NULL, UNKNOWN = 0, 1
FLOOR = 1e-7
"""The probability of a translation that is not in the table."""
PLAUSIBLE = 0.1
"""The least probability of a translation that counts as aligned. Even unrelated sentences get links, by position."""

Ids = NDArray[np.integer[Any]]


def indexed(sentences: list[list[str]], ids: dict[str, int]) -> Sentences:
    flat = np.fromiter(map(ids.get, chain.from_iterable(sentences), repeat(UNKNOWN)), np.int32)
    return Sentences(flat, offsets_of(list(map(len, sentences))))


class Direction(NamedTuple):
    """p(generated word | given word) as a sparse matrix, a row for each given word, and the prior on positions."""

    offsets: Indices
    words: Ids
    probabilities: NDArray[np.float32]
    tension: float
    null_prior: float

    def save(self, path: Path) -> None:
        np.savez(path, *self)

    @classmethod
    def load(cls, path: Path) -> "Direction":
        offsets, words, probabilities, tension, null_prior = np.load(path).values()
        return cls(offsets, words, probabilities, float(tension), float(null_prior))

    def explain(self, given: Sentences, generated: Sentences) -> "Links":
        return Links(*_viterbi(*self, given.ids, given.offsets, generated.ids, generated.offsets), generated)


@dataclass(frozen=True)
class Links:
    """How one direction explains each word of one side."""

    partners: Indices
    """The likeliest origin, as an index into all the other side's words, or -1 for none."""
    aligned: NDArray[np.bool_]
    """Whether it is a plausible translation of that origin."""
    logprobs: Floats
    """Summed over all origins."""
    words: Sentences

    @property
    def owners(self) -> Indices:
        return np.repeat(np.arange(len(self.words)), self.words.lengths)

    def total(self, values: Floats | NDArray[np.bool_]) -> Floats:
        """Each sentence's sum of a value for each word."""
        return np.bincount(self.owners, values, len(self.words)).astype(np.float64)


@dataclass(frozen=True)
class Alignments:
    source: Links
    target: Links

    @property
    def aligned_ratio(self) -> Floats:
        """The share of each pair's known words, on both sides, that are aligned. With none known, it is 0."""
        aligned, known = np.zeros((2, len(self.source.words)))
        for side in (self.source, self.target):
            aligned += side.total(side.aligned & (side.words.ids != UNKNOWN))
            known += side.total(side.words.ids != UNKNOWN)
        return np.asarray(aligned / np.maximum(known, 1))


@dataclass(frozen=True)
class Aligner:
    languages: Languages
    ids: dict[Side, dict[str, int]]
    forward: Direction
    backward: Direction

    @staticmethod
    def load(folder: Path) -> "Aligner":
        return _loaded(folder, (folder / "source.npz").stat().st_mtime_ns)

    def align(self, sources: Sequence[str], targets: Sequence[str]) -> Alignments:
        source = indexed(lowercase_words(sources, self.languages["source"]), self.ids["source"])
        target = indexed(lowercase_words(targets, self.languages["target"]), self.ids["target"])
        return Alignments(self.backward.explain(target, source), self.forward.explain(source, target))


@lru_cache(maxsize=1)
def _loaded(folder: Path, modified: int) -> Aligner:
    saved = read_json(folder / "words.json")
    ids = {side: {word: i for i, word in enumerate(words, UNKNOWN + 1)} for side, words in saved["words"].items()}
    return Aligner(
        saved["languages"], ids, Direction.load(folder / "source.npz"), Direction.load(folder / "target.npz")
    )


@njit(cache=True)
def _probability(offsets: Indices, words: Ids, probabilities: NDArray[np.float32], given: int, word: int) -> float:
    low, high = offsets[given], offsets[given + 1]
    while low < high:
        middle = (low + high) >> 1
        if words[middle] < word:
            low = middle + 1
        else:
            high = middle
    return float(probabilities[low]) if low < offsets[given + 1] and words[low] == word else FLOOR


@njit(cache=True)
def _viterbi(
    offsets: Indices,
    words: Ids,
    probabilities: NDArray[np.float32],
    tension: float,
    null_prior: float,
    given: Ids,
    given_offsets: Indices,
    generated: Ids,
    generated_offsets: Indices,
) -> tuple[Indices, NDArray[np.bool_], Floats]:
    """Word j of m comes from word i of n with a prior that is proportional to exp(-tension |i/n - j/m|)."""
    partners, aligned = np.full(len(generated), -1), np.zeros(len(generated), np.bool_)
    logprobs = np.empty(len(generated))
    for pair in range(len(given_offsets) - 1):
        start, n = given_offsets[pair], given_offsets[pair + 1] - given_offsets[pair]
        first, m = generated_offsets[pair], generated_offsets[pair + 1] - generated_offsets[pair]
        for j in range(m):
            word, partner, best, total, priors = generated[first + j], -1, 0.0, 0.0, 0.0
            for i in range(n):
                prior = np.exp(-tension * abs((i + 1) / n - (j + 1) / m))
                joint = prior * _probability(offsets, words, probabilities, given[start + i], word)
                priors += prior
                total += joint
                if joint > best:
                    partner, best = start + i, joint
            scale = (1 - null_prior) / priors if n else 0.0
            from_nothing = null_prior * _probability(offsets, words, probabilities, NULL, word)
            if best * scale > max(from_nothing, FLOOR):
                partners[first + j] = partner
                aligned[first + j] = _probability(offsets, words, probabilities, given[partner], word) >= PLAUSIBLE
            logprobs[first + j] = np.log(total * scale + from_nothing)
    return partners, aligned, logprobs
