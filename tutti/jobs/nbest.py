"""N-best lists in memory and in Parquet: flat columns, with offsets that mark where each list starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Self

import numpy as np

from tutti.jobs.arrays import Floats, Indices, offsets_of

NBEST, TRANSLATIONS = "nbest.parquet", "translations.txt"


@dataclass(frozen=True)
class NBest:
    """Lists of one or more candidates, best first. List `i` is `texts[offsets[i]:offsets[i + 1]]`."""

    sources: list[str]
    """One for each list; empty when the source is not known."""
    texts: list[str]
    offsets: Indices
    features: dict[str, Floats]
    """One value for each candidate."""
    joints: list[str | None]
    """One for each list: None where a line starts. A long line is translated in parts, and each later part holds the
    text that joins it to the one before."""

    @classmethod
    def of(cls, lists: Sequence[Sequence[str]], sources: Sequence[str] | None = None) -> Self:
        """One list a line, without features."""
        return cls(
            sources=[""] * len(lists) if sources is None else list(sources),
            texts=list(chain.from_iterable(lists)),
            offsets=offsets_of([len(candidates) for candidates in lists]),
            features={},
            joints=[None] * len(lists),
        )

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def sizes(self) -> Indices:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Indices:
        """For each candidate, the index of its list."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def ranks(self) -> Indices:
        """For each candidate, its place in its list, from 0."""
        return np.arange(len(self.texts), dtype=np.int64) - self.offsets[self.owners]

    def lists(self) -> list[list[str]]:
        return [self.texts[start:end] for start, end in pairwise(self.offsets.tolist())]

    def with_features(self, features: dict[str, Floats]) -> Self:
        return replace(self, features=self.features | features)

    def slice(self, start: int, end: int) -> Self:
        """Lists `start` to `end`."""
        offsets = self.offsets[start : end + 1]
        rows = slice(offsets[0], offsets[-1])
        features = {name: values[rows] for name, values in self.features.items()}
        return type(self)(
            self.sources[start:end], self.texts[rows], offsets - offsets[0], features, self.joints[start:end]
        )

    def shards(self, characters: int) -> list[Self]:
        """Runs of whole lists, each with about so many characters of candidates."""
        before = offsets_of([len(text) + 1 for text in self.texts])[self.offsets[:-1]]
        starts = np.unique(before // characters, return_index=True)[1].tolist()
        return [self.slice(start, end) for start, end in pairwise([*starts, len(self)])]

    def take(self, rows: Indices) -> Self:
        """The given candidates, which must stand list by list and leave no list empty."""
        return replace(
            self,
            texts=[self.texts[row] for row in rows.tolist()],
            offsets=offsets_of(np.bincount(self.owners[rows], minlength=len(self))),
            features={name: values[rows] for name, values in self.features.items()},
        )

    def ranked(self, scores: Floats) -> Self:
        """Each list by falling score. Ties keep their order."""
        return self.take(np.lexsort((-scores, self.owners)))

    def top(self, count: int) -> Self:
        return self.take(np.flatnonzero(self.ranks < count))

    def joined(self) -> Self:
        """One list a line. A split line's k-th candidate joins its parts' k-th (or last), and sums their features."""
        starts = [index for index, joint in enumerate(self.joints) if joint is None]
        if len(starts) == len(self):
            return self
        sizes, lists, sources = self.sizes, [], []
        features: dict[str, list[Floats]] = {name: [] for name in self.features}
        for start, end in pairwise([*starts, len(self)]):
            ranks = np.arange(sizes[start:end].max())[:, None]
            rows = self.offsets[start:end] + np.minimum(ranks, sizes[start:end] - 1)
            joints = [joint or "" for joint in self.joints[start:end]]
            lists.append(["".join(j + self.texts[row] for j, row in zip(joints, parts, strict=True)) for parts in rows])
            sources.append(" ".join(self.sources[start:end]))
            for name, values in self.features.items():
                features[name].append(values[rows].sum(axis=1))
        return self.of(lists, sources).with_features({name: np.concatenate(parts) for name, parts in features.items()})

    def translations(self) -> list[str]:
        """The first candidate of each line."""
        return self.top(1).joined().texts

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls.of([])
        return cls(
            sources=list(chain.from_iterable(part.sources for part in parts)),
            texts=list(chain.from_iterable(part.texts for part in parts)),
            offsets=offsets_of(np.concatenate([part.sizes for part in parts])),
            features={name: np.concatenate([part.features[name] for part in parts]) for name in parts[0].features},
            joints=list(chain.from_iterable(part.joints for part in parts)),
        )

    def save(self, path: Path) -> None:
        """One row a list, with the columns `source`, `joint`, `texts` and `feature:NAME`."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        flat = {"texts": pa.array(self.texts, pa.large_string())}
        flat |= {f"feature:{name}": pa.array(values, pa.float64()) for name, values in self.features.items()}
        columns = {"source": pa.array(self.sources, pa.large_string()), "joint": pa.array(self.joints, pa.string())}
        columns |= {name: pa.LargeListArray.from_arrays(self.offsets, values) for name, values in flat.items()}
        pq.write_table(pa.table(columns), path)

    @classmethod
    def load(cls, path: Path) -> Self:
        import pyarrow.parquet as pq

        table = pq.ParquetFile(path).read(use_threads=False)
        features = {
            name.removeprefix("feature:"): table[name].combine_chunks().flatten().to_numpy()
            for name in table.column_names
            if name.startswith("feature:")
        }
        lists = cls.of(table["texts"].to_pylist(), table["source"].to_pylist())
        return replace(lists, features=features, joints=table["joint"].to_pylist())
