"""Batches of about equal size. Each follows from the seed and its number, so a run can resume at any of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tutti.jobs.arrays import Indices, offsets_of
from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.errors import JobError
from tutti.jobs.models.member import Member
from tutti.jobs.models.settings import Direction
from tutti.jobs.work import Work

POOL = 16
"""Batches among which sentences are sorted by length, for a member that pads them."""


def even_bounds(sizes: Indices, count: int) -> Indices:
    """[count + 1], the bounds of runs with about equal sums. None is empty, so `count` is at most `len(sizes)`."""
    totals, steps = offsets_of(sizes), np.arange(count + 1)
    slack = np.searchsorted(totals, totals[-1] * steps / count) - steps
    return np.asarray(np.maximum.accumulate(slack).clip(max=len(sizes) - count) + steps)


@dataclass(frozen=True)
class Batch:
    """Sentence pairs on the host, with the targets in the order that the decoder writes them."""

    sources: Sentences | None
    targets: Sentences
    number: int = 0
    """Its place in the run, which its parts share."""

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def tokens(self) -> int:
        """Those that are predicted, EOS included."""
        return len(self.targets.ids) + len(self)

    @cached_property
    def sizes(self) -> Indices:
        """Each pair's share of the work: the mean of its two lengths."""
        return ((self.sources or self.targets).lengths + self.targets.lengths) // 2 + 1

    @property
    def references(self) -> list[list[int]]:
        return self.targets.lists()

    def take(self, rows: Indices) -> Self:
        return type(self)(self.sources and self.sources.take(rows), self.targets.take(rows), self.number)

    def split(self, count: int) -> list[Self]:
        """That many parts of about equal work, or one for each sentence if they are fewer."""
        if count == 1:
            return [self]
        bounds = even_bounds(self.sizes, min(count, len(self)))
        return [self.take(rows) for rows in np.split(np.arange(len(self)), bounds[1:-1])]

    def within(self, tokens: int, fewest: int = 1) -> list[Self]:
        """Parts of about `tokens` at most."""
        return self.split(max(fewest, -(-int(self.sizes.sum()) // tokens)))


def _reversed(sentences: Sentences) -> Sentences:
    mirrors = (sentences.offsets[:-1] + sentences.offsets[1:] - 1).repeat(sentences.lengths)
    return Sentences(sentences.ids[mirrors - np.arange(len(mirrors))], sentences.offsets)


@dataclass(frozen=True)
class Examples:
    """A corpus as one member sees it."""

    corpus: Tokens
    direction: Direction | None
    """None for a language model, which reads no source."""
    max_length: int = 512

    @cached_property
    def source_lengths(self) -> Indices:
        return (self.pairs.sources or self.pairs.targets).lengths

    @cached_property
    def target_lengths(self) -> Indices:
        return self.pairs.targets.lengths

    @cached_property
    def too_long(self) -> NDArray[np.bool_]:
        return np.maximum(self.source_lengths, self.target_lengths) > self.max_length

    @cached_property
    def tokens(self) -> int:
        """Target tokens in an epoch."""
        return int((self.target_lengths[self.rows(0, 0)] + 1).sum())

    def note_left_out(self, work: Work) -> None:
        if count := self.too_long.sum():
            work.note(f"Sentences left out for having over {self.max_length} tokens: {count:,}.")

    def rows(self, seed: int, epoch: int) -> Indices:
        """An epoch's rows, each as often as its weight says."""
        rows = self.corpus.rows(seed, epoch)
        if not len(rows := rows[~self.too_long[rows]]):
            raise JobError(f"There is no sentence of at most {self.max_length} tokens to train on. Raise max_length.")
        return rows

    def batch(self, rows: Indices) -> Batch:
        batch = self.pairs.take(rows)
        return Batch(batch.sources, _reversed(batch.targets)) if self.direction == "right-to-left" else batch

    def turned(self, rows: Indices, tag: int) -> Batch:
        """The same pairs the other way round, with a tag before each source that says so."""
        pairs = self.pairs.take(rows)
        assert pairs.sources is not None
        return Batch(pairs.targets.tagged(tag), pairs.sources.untagged())

    @cached_property
    def pairs(self) -> Batch:
        """All of them, with the targets in reading order."""
        corpus = self.corpus.swapped() if self.direction == "target-to-source" else self.corpus
        return Batch(corpus.source if self.direction else None, corpus.target)


class Batches:
    """An endless sequence of batches of about `tokens` target tokens, or else of about `sentences` sentences.

    Unless the member pads, they are plain random samples, whose gradients have no bias towards one length.
    """

    def __init__(
        self,
        examples: Examples,
        member: Member,
        *,
        tokens: int | None = None,
        sentences: int = 1,
        seed: int = 1,
        subword_sampling: float = 0.0,
    ) -> None:
        self.examples, self.member, self.seed, self.subword_sampling = examples, member, seed, subword_sampling
        self.by_tokens = tokens is not None
        rows = len(self.examples.rows(seed, 0))
        self.per_epoch = min(rows, max(1, round(self.examples.tokens / tokens if tokens else rows / sentences)))
        self.turned_share: Callable[[int], float] = lambda index: 0.0
        """Of each batch's pairs, those that are given the other way round."""
        self._epoch = -1
        self._segmented = self.examples
        self._rows: list[Indices] = []

    def __getitem__(self, index: int) -> Batch:
        epoch, place = divmod(index, self.per_epoch)
        if epoch != self._epoch:
            self._epoch, self._rows = epoch, self._plan(epoch)
            if self.subword_sampling:
                corpus = self.member.resegment(self.examples.corpus, self.subword_sampling, self.seed, epoch)
                self._segmented = replace(self.examples, corpus=corpus)
        rows, examples = self._rows[place % len(self._rows)], self._segmented
        if not (share := self.turned_share(index)):
            return replace(examples.batch(rows), number=index)
        assert self.member.back_tag is not None
        turns = np.random.default_rng([self.seed, epoch, place]).random(len(rows)) < share
        parts = examples.batch(rows[~turns]), examples.turned(rows[turns], self.member.back_tag)
        sources = Sentences.concatenate([part.sources for part in parts if part.sources is not None])
        return Batch(sources, Sentences.concatenate([part.targets for part in parts]), index)

    def _plan(self, epoch: int) -> list[Indices]:
        rng = np.random.default_rng([self.seed, epoch])
        rows = rng.permutation(self.examples.rows(self.seed, epoch))
        lengths = self.examples.target_lengths
        if self.by_tokens and self.member.pads:
            pools = np.arange(len(rows)) * self.per_epoch // (POOL * len(rows))
            rows = rows[np.lexsort((lengths[rows], pools))]
        sizes = lengths[rows] + 1 if self.by_tokens else np.ones_like(rows)
        batches = np.split(rows, even_bounds(sizes, min(self.per_epoch, len(rows)))[1:-1])
        return [batches[index] for index in rng.permutation(len(batches))]
