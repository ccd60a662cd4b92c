"""A corpus in the store: a plain file for each side, and an index that cuts the files into shards."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tutti.jobs.data.settings import Side
from tutti.jobs.files import read_json, write_json

INDEX = "corpus.json"
SHARD_LINES = 100_000
SHARD_BYTES = 16 << 20

Languages = dict[Side, str]
"""Monolingual text has one side."""


@dataclass(frozen=True)
class TextShard:
    folder: Path
    languages: Languages
    part: int
    """Which of the corpus's listed parts it comes from."""
    lines: int
    spans: dict[Side, list[int]]
    """Its first byte in each side's file, and the byte after its last."""

    @property
    def size(self) -> int:
        return sum(end - start for start, end in self.spans.values())

    def raw(self, side: Side) -> bytes:
        start, end = self.spans[side]
        with (self.folder / f"{side}.txt").open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    def read(self, side: Side, rows: NDArray[np.intp] | None = None) -> list[str]:
        text = self.raw(side).decode()
        if rows is None:
            return text.split("\n")[:-1]
        lines = text.split("\n", rows.max(initial=0) + 1)
        return [lines[row] for row in rows.tolist()]


def shards_of(*folders: Path) -> list[TextShard]:
    indexes = [(folder, read_json(folder / INDEX)) for folder in folders]
    return [TextShard(folder, index["languages"], **shard) for folder, index in indexes for shard in index["shards"]]


def write_corpus(folder: Path, languages: Languages, blocks: Iterable[tuple[int, Sequence[bytes]]]) -> int:
    """Write blocks of whole lines, each with its part and the bytes of each side. Returns the number of lines."""
    shards: list[TextShard] = []
    with ExitStack() as stack:
        files = {side: stack.enter_context((folder / f"{side}.txt").open("wb")) for side in languages}
        for part, sides in blocks:
            lines, spans = sides[0].count(b"\n"), {}
            for (side, file), data in zip(files.items(), sides, strict=True):
                spans[side] = [file.tell(), file.tell() + file.write(data)]
            last = shards[-1] if shards else None
            if last and last.part == part and last.lines + lines <= SHARD_LINES and last.size < SHARD_BYTES:
                shards.pop()
                lines, spans = last.lines + lines, {side: [last.spans[side][0], spans[side][1]] for side in spans}
            if lines:
                shards.append(TextShard(folder, languages, part, lines, spans))
    index = [{"part": shard.part, "lines": shard.lines, "spans": shard.spans} for shard in shards]
    write_json(folder / INDEX, {"languages": languages, "shards": index})
    return sum(shard.lines for shard in shards)


def sample(shards: Sequence[TextShard], size: int, rows: Sequence[NDArray[np.intp]] = ()) -> dict[Side, list[str]]:
    """About `size` bytes of lines at most, drawn from each shard's `rows`, or from all its lines."""
    pools = list(zip(shards, rows or [np.arange(shard.lines) for shard in shards], strict=True))
    total = sum(shard.size * len(pool) / shard.lines for shard, pool in pools)
    rng = np.random.default_rng(0)
    lines: dict[Side, list[str]] = {side: [] for side in shards[0].languages}
    for shard, pool in pools:
        drawn = pool[rng.random(len(pool)) * total < size]
        for side in lines:
            lines[side] += shard.read(side, drawn)
    return lines
