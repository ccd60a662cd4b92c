"""The statistics of long lines, whose parts each have a list of their own and are chosen one by one.

N-grams cross the joints and are clipped over the whole line, so a line's statistics are no sum over its parts.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64_digest

from tutti.jobs.arrays import Floats
from tutti.jobs.metrics.base import References, StringMetric
from tutti.jobs.metrics.tuning_metric import TuningMetric
from tutti.jobs.nbest import NBest

Choice = tuple[int, ...]
"""For each part of one line, the row of a candidate."""

MOST_REMEMBERED = 200_000


class Lines:
    """Lists, seen as the whole lines that they translate."""

    def __init__(self, lists: NBest) -> None:
        self.lists, bounds = lists, list(pairwise(lists.lines.tolist()))
        self.sources = [" ".join(lists.sources[start:end]) for start, end in bounds]
        self.line_of = np.repeat(np.arange(len(bounds)), np.diff(lists.offsets[lists.lines]))
        """[candidates]"""
        self.split = [(start, end) for start, end in bounds if end - start > 1]
        """The lists of each line that has several."""
        self._joints = [lists.joints[owner] or "" for owner in lists.owners.tolist()]

    def text(self, choice: Sequence[int]) -> str:
        return "".join(self._joints[row] + self.lists.texts[row] for row in choice)

    def candidates(self) -> list[str]:
        """Each candidate's line, in which any other part has its first candidate."""
        texts, offsets = list(self.lists.texts), self.lists.offsets.tolist()
        for start, end in self.split:
            for part in range(start, end):
                before, after = self.text(offsets[start:part]), self.text(offsets[part + 1 : end])
                for row in range(offsets[part], offsets[part + 1]):
                    texts[row] = before + self.text([row]) + after
        return texts


class SplitLines(Lines):
    def __init__(self, lists: NBest, references: References, measure: TuningMetric) -> None:
        super().__init__(lists)
        self.references, self.measure = references, measure
        self.candidate_statistics = measure.statistics(self.candidates(), references, self.line_of, self.sources)
        """[candidates, k]"""
        self._known: dict[Choice, Floats] = {}

    def statistics(self, choices: Sequence[Choice]) -> Floats:
        """[choices, k]. Most recur from trial to trial."""
        if len(self._known) > MOST_REMEMBERED:
            self._known.clear()
        if new := [choice for choice in choices if choice not in self._known]:
            texts, lines = list(map(self.text, new)), self.line_of[[choice[0] for choice in new]]
            found = [
                metric.statistics(texts, self.references, lines)
                if isinstance(metric, StringMetric)
                else self._added(new, own)
                for metric, own in zip(self.measure.metrics, self.measure.columns, strict=True)
            ]
            self._known |= zip(new, np.hstack(found), strict=True)
        return np.array([self._known[choice] for choice in choices])

    def _added(self, choices: Sequence[Choice], columns: slice) -> Floats:
        """A neural metric is too slow to score each trial's lines, so what each part gains alone is added up."""
        table, starts = self.candidate_statistics[:, columns], self.lists.offsets[self.lists.lines]
        return np.array(
            [table[list(rows)].sum(axis=0) - (len(rows) - 1) * table[starts[self.line_of[rows[0]]]] for rows in choices]
        )

    def digest(self) -> bytes:
        """Of all that `statistics` depends on, beside `candidate_statistics`."""
        offsets = self.lists.offsets.tolist()
        texts = [self.text(range(offsets[start], offsets[end])) for start, end in self.split]
        return xxh3_64_digest(repr([texts, self.references, self.measure.settings]).encode())
