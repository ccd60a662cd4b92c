"""N-best lists in memory and in Parquet: flat columns, with offsets that mark where each list starts."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tutti.jobs.arrays import Floats, Indices, offsets_of
from tutti.jobs.parquet import join_tables, read_rows

NBEST, TRANSLATIONS = "nbest.parquet", "translations.txt"
GROUP_CANDIDATES = 20_000
"""About so many make a row group, which is the least that can be read."""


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

    @property
    def lines(self) -> Indices:
        """Line `i` has the lists `lines[i]` to `lines[i + 1]`."""
        return np.flatnonzero([joint is None for joint in [*self.joints, None]])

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
        if len(lines := self.lines) > len(self):
            return self
        sizes, lists, sources = self.sizes, [], []
        features: dict[str, list[Floats]] = {name: [] for name in self.features}
        for start, end in pairwise(lines.tolist()):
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
        pq.write_table(pa.table(columns), path, 1 + GROUP_CANDIDATES * len(self) // max(len(self.texts), 1))

    @classmethod
    def load(cls, path: Path, lists: range | None = None) -> Self:
        table = read_rows(path, lists)
        features = {
            name.removeprefix("feature:"): table[name].combine_chunks().flatten().to_numpy()
            for name in table.column_names
            if name.startswith("feature:")
        }
        loaded = cls.of(table["texts"].to_pylist(), table["source"].to_pylist())
        return replace(loaded, features=features, joints=table["joint"].to_pylist())


class Span(NamedTuple):
    """A shard of stored lists. A worker is sent this and a path, so that no list passes through the driver."""

    lists: range
    candidates: range


def spans(path: Path, characters: int) -> list[Span]:
    """Runs of whole lines, each with about so many characters of candidates. There is at least one."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    found, start, first_row, index, row, size = [], 0, 0, 0, 0, 0
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, ["texts", "joint"], use_threads=False)
            texts = table["texts"].combine_chunks()
            offsets = offsets_of(texts.value_lengths().to_numpy())
            lengths = np.diff(offsets_of(pc.utf8_length(texts.flatten()).to_numpy() + 1)[offsets])
            for joint, count, length in zip(table["joint"].to_pylist(), np.diff(offsets), lengths, strict=True):
                if size >= characters and joint is None:
                    found.append(Span(range(start, index), range(first_row, row)))
                    start, first_row, size = index, row, size % characters
                index, row, size = index + 1, row + int(count), size + int(length)
    return [*found, Span(range(start, index), range(first_row, row))]


def join_outputs(shards: Sequence[Path], folder: Path, count: int) -> None:
    """From the shards' `translations.txt` and, above a count of one, `nbest.parquet`, to those of the whole."""
    with (folder / TRANSLATIONS).open("wb") as whole:
        for shard in shards:
            with (shard / TRANSLATIONS).open("rb") as part:
                shutil.copyfileobj(part, whole)
    if count > 1:
        join_tables([shard / NBEST for shard in shards], folder / NBEST)
