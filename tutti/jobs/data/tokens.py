"""A corpus as token arrays. They are memory-mapped, so all the members on a node share one copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tutti.jobs.arrays import Indices, items_of, offsets_of
from tutti.jobs.data.vocabulary import TAG, Tokenizer, Vocabulary

BLOCK = 20_000
"""Sentences held as Python lists at a time."""
FOREIGN = "foreign"
"""An empty file beside the ids of a pretrained model's tokeniser, to which TAG is a token like any other."""


@dataclass(frozen=True)
class Sentences:
    """Sentence `i` is `ids[offsets[i]:offsets[i + 1]]`, without BOS or EOS."""

    ids: NDArray[np.integer[Any]]
    """uint16 where that is enough, else int32."""
    offsets: Indices

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]]) -> Self:
        ids = np.fromiter(chain.from_iterable(sentences), np.int32)
        return cls(
            ids.astype(np.uint16) if ids.max(initial=0) < 1 << 16 else ids, offsets_of(list(map(len, sentences)))
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([p.ids for p in parts]), offsets_of(np.concatenate([p.lengths for p in parts])))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> NDArray[np.integer[Any]]:
        return self.ids[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def lists(self) -> list[list[int]]:
        return [self[row].tolist() for row in range(len(self))]

    def take(self, rows: Indices) -> Self:
        """These sentences, packed together in memory."""
        items, offsets = items_of(self.offsets, rows)
        return type(self)(self.ids[items], offsets)

    def resegmented(self, tokenizer: Tokenizer, alpha: float, rng: np.random.Generator) -> Self:
        blocks = []
        for start in range(0, len(self), BLOCK):
            ids = [self[row].tolist() for row in range(start, min(start + BLOCK, len(self)))]
            blocks.append(self.of(tokenizer.resegment(ids, alpha, int(rng.integers(1 << 31)))))
        return self.concatenate(blocks)

    def tagged(self, tag: int) -> Self:
        return type(self)(np.insert(self.ids, self.offsets[:-1], tag), self.offsets + np.arange(len(self.offsets)))

    def untagged(self) -> Self:
        tags = np.flatnonzero(self.ids == TAG)
        if not len(tags):
            return self
        return type(self)(np.delete(self.ids, tags), self.offsets - np.searchsorted(tags, self.offsets))

    def save(self, stem: Path) -> None:
        np.save(stem.with_suffix(".ids.npy"), self.ids)
        np.save(stem.with_suffix(".offsets.npy"), self.offsets)

    @classmethod
    def merge(cls, stems: Sequence[Path], stem: Path) -> int:
        """Save several saved parts as one, with only one of them in memory at a time. Returns the number of tokens."""
        offsets = offsets_of(np.concatenate([cls.load(part).lengths for part in stems]))
        dtype = np.result_type(*{cls.load(part).ids.dtype for part in stems})
        np.save(stem.with_suffix(".offsets.npy"), offsets)
        with stem.with_suffix(".ids.npy").open("wb") as file:
            header = {"descr": dtype.str, "fortran_order": False, "shape": (int(offsets[-1]),)}
            np.lib.format.write_array_header_1_0(file, header)
            for part in stems:
                file.write(cls.load(part).ids.astype(dtype).data)
        return int(offsets[-1])

    @classmethod
    def load(cls, stem: Path) -> Self:
        return cls(_mapped(stem.with_suffix(".ids.npy")), _mapped(stem.with_suffix(".offsets.npy")))


@dataclass(frozen=True)
class Tokens:
    source: Sentences | None
    """None if any of the text is monolingual."""
    target: Sentences
    weights: NDArray[np.float32]
    """How often an epoch should see each sentence."""
    foreign: bool = False

    @classmethod
    def of(cls, sources: Sequence[str] | None, targets: Sequence[str], vocabulary: Vocabulary) -> Self:
        """In memory, all with weight 1."""
        source = None if sources is None else Sentences.of(vocabulary.source.encode(sources))
        return cls(source, Sentences.of(vocabulary.target.encode(targets)), np.ones(len(targets), np.float32))

    def __len__(self) -> int:
        return len(self.target)

    def rows(self, seed: int, epoch: int) -> Indices:
        """An epoch's sentences in order, each as often as its weight says. Their number is the same in each epoch."""
        # Systematic sampling: a sentence is taken for each whole number that its stretch of the running total covers.
        rng = np.random.default_rng([seed, epoch])
        counts = np.floor(self.weights).astype(np.int64)
        partial = rng.permutation(np.flatnonzero(self.weights != counts))
        counts[partial] += np.diff(np.round(np.cumsum(self.weights[partial] - counts[partial])), prepend=0).astype(int)
        return np.repeat(np.arange(len(self)), counts)

    def resegmented(self, vocabulary: Vocabulary, alpha: float, seed: int, epoch: int) -> Self:
        """Subword sampling: the same text in other pieces, in memory."""
        rng = np.random.default_rng([seed, epoch])
        source = self.source and self.source.resegmented(vocabulary.source, alpha, rng)
        return replace(self, source=source, target=self.target.resegmented(vocabulary.target, alpha, rng))

    def swapped(self) -> Self:
        """For a target-to-source model, which must not learn to write the tag."""
        assert self.source is not None
        return replace(self, source=self.target, target=self.source if self.foreign else self.source.untagged())

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        if self.source is not None:
            self.source.save(folder / "source")
        self.target.save(folder / "target")
        np.save(folder / "weights.npy", self.weights)
        if self.foreign:
            (folder / FOREIGN).touch()

    @classmethod
    def load(cls, folder: Path) -> Self:
        source = Sentences.load(folder / "source") if (folder / "source.ids.npy").exists() else None
        weights = _mapped(folder / "weights.npy")
        return cls(source, Sentences.load(folder / "target"), weights, (folder / FOREIGN).exists())


def _mapped(path: Path) -> NDArray[Any]:
    return np.asarray(np.load(path, mmap_mode="r"))  # A plain view of the map is quicker to index.
