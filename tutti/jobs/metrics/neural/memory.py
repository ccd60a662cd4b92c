"""Scores and embeddings that need not be computed again, each known by a hash of its texts."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest


class Memory[Item: Hashable]:
    def __init__(self, limit: int) -> None:
        """Once it has computed more than `limit` values, it forgets them."""
        self.limit = limit
        self._computed: dict[int, Any] = {}
        self._stored: dict[int, Any] = {}
        self._file: Path | None = None

    def get(self, items: Sequence[Item], compute: Callable[[list[Item]], Iterable[Any]]) -> NDArray[Any]:
        """A row for each item. `compute` is given those that are new, each once."""
        if len(self._computed) > self.limit:
            self._computed.clear()
        keys, computed, stored = list(map(_key, items)), self._computed, self._stored
        if new := {
            key: item for key, item in zip(keys, items, strict=True) if key not in computed and key not in stored
        }:
            computed.update(zip(new, compute(list(new.values())), strict=True))
        return np.array([stored[key] if key in stored else computed[key] for key in keys])

    def read(self, path: Path | None) -> None:
        """Know what `write` has left in this file, in place of an earlier file's."""
        if path and path != self._file:
            with np.load(path) as file:
                self._stored, self._file = dict(zip(file["keys"].tolist(), file["values"], strict=True)), path


def write(path: Path, items: Iterable[Hashable], values: NDArray[Any]) -> None:
    np.savez(path, keys=np.fromiter(map(_key, items), np.uint64), values=values)


def join(parts: Sequence[Path], path: Path) -> None:
    """Several files of `write` as one."""
    keys, values = [], []
    for part in parts:
        with np.load(part) as file:
            keys.append(file["keys"])
            values.append(file["values"])
    np.savez(path, keys=np.concatenate(keys), values=np.concatenate(values))


def _key(item: Hashable) -> int:
    return xxh3_64_intdigest(ascii(item).encode())
