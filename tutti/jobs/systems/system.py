"""A loaded system, as `tutti translate` and Python programs use it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tutti.jobs.nbest import NBest

if TYPE_CHECKING:
    from tutti.jobs.systems.specs import Engine

CHUNK_CHARACTERS = 1 << 19
"""Of source, times the candidates asked for: enough to sort into even batches, and a bound on memory."""


@dataclass(frozen=True)
class System:
    engine: "Engine"

    @property
    def languages(self) -> tuple[str, str]:
        """What it reads and what it writes."""
        return self.engine.languages

    def translate(self, lines: Iterable[str]) -> list[str]:
        """The best translation of each line. White space around it, and line breaks within it, are kept."""
        return [text for lists in self.stream(lines) for text in lists.texts]

    def nbest(self, lines: Iterable[str], count: int) -> NBest:
        """Up to `count` distinct candidates for each line, best first, with their features."""
        return NBest.concatenate(list(self.stream(lines, count)))

    def stream(self, lines: Iterable[str], count: int = 1) -> Iterator[NBest]:
        """The same a few thousand lines at a time, so that memory does not grow with the input."""
        if isinstance(lines, str):
            raise TypeError("Give a list of lines, not one string: translate([text]).")
        if count < 1:
            raise ValueError("Ask for one candidate or more.")
        return (self.engine.nbest(chunk, count).joined() for chunk in _chunks(lines, CHUNK_CHARACTERS // count))


def _chunks(lines: Iterable[str], characters: int) -> Iterator[list[str]]:
    chunk, size = [], 0
    for line in lines:
        chunk.append(line)
        if (size := size + len(line) + 16) >= characters:  # A short line still costs some tokens.
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
