"""The statistics of long lines, whose parts each have a list of their own and are chosen one by one.

N-grams cross the joints and are clipped over the whole line, so a line's statistics are no sum over its parts.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64_digest

from tutti.jobs.arrays import Floats
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.tuning_metric import TuningMetric

Choice = tuple[int, ...]
"""For each part of one line, the row of a candidate."""

MOST_REMEMBERED = 200_000


class SplitLines:
    def __init__(self, lists: NBest, references: Sequence[Sequence[str]], measure: TuningMetric) -> None:
        self.lists, self.references, self.measure = lists, references, measure
        self.line_of = np.repeat(np.arange(len(lists.lines) - 1), np.diff(lists.offsets[lists.lines]))
        """[candidates]"""
        self._joints = [lists.joints[owner] or "" for owner in lists.owners.tolist()]
        self._known: dict[Choice, Floats] = {}

    def text(self, choice: Sequence[int]) -> str:
        return "".join(self._joints[row] + self.lists.texts[row] for row in choice)

    def candidate_statistics(self) -> Floats:
        """[candidates, k]: of each candidate's line, in which any other part has its first candidate."""
        texts, offsets = list(self.lists.texts), self.lists.offsets.tolist()
        for start, end in self._split():
            for part in range(start, end):
                before, after = self.text(offsets[start:part]), self.text(offsets[part + 1 : end])
                for row in range(offsets[part], offsets[part + 1]):
                    texts[row] = before + self.text([row]) + after
        return self.measure.statistics(texts, self.references, self.line_of)

    def statistics(self, choices: Sequence[Choice]) -> Floats:
        """[choices, k]. Most recur from trial to trial."""
        if len(self._known) > MOST_REMEMBERED:
            self._known.clear()
        if new := [choice for choice in choices if choice not in self._known]:
            lines = self.line_of[[choice[0] for choice in new]]
            found = self.measure.statistics(list(map(self.text, new)), self.references, lines)
            self._known |= zip(new, found, strict=True)
        return np.array([self._known[choice] for choice in choices])

    def digest(self) -> bytes:
        """Of all that `statistics` depends on."""
        offsets = self.lists.offsets.tolist()
        texts = [self.text(range(offsets[start], offsets[end])) for start, end in self._split()]
        return xxh3_64_digest(repr([texts, self.references, self.measure.settings]).encode())

    def _split(self) -> list[tuple[int, int]]:
        return [(start, end) for start, end in pairwise(self.lists.lines.tolist()) if end - start > 1]
