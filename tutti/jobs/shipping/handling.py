"""From strings as users have them to lists of candidates that are fit to ship, around any model's search."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Literal, Protocol

import numpy as np

from tutti.jobs.arrays import Floats, offsets_of
from tutti.jobs.language import sentence_separator, uses_spaces
from tutti.jobs.nbest import NBest
from tutti.jobs.shipping.case import Casing, Recased
from tutti.jobs.shipping.layout import Layout, Part
from tutti.jobs.shipping.mending import Mended, Mender
from tutti.jobs.shipping.numerals import DIGIT, Numbers
from tutti.jobs.shipping.placement import placed
from tutti.jobs.shipping.settings import HandlingSettings, long_source
from tutti.jobs.shipping.spans import Finder, Marked
from tutti.jobs.shipping.splitting import split
from tutti.jobs.shipping.stand_ins import NUMBERS, SERIES, Masked


class Model(Protocol):
    @property
    def languages(self) -> tuple[str, str]:
        """What it reads and what it writes."""

    @property
    def source_length(self) -> int:
        """Tokens in a long source."""

    def encode(self, sources: Sequence[str]) -> list[list[int]]: ...

    def search(self, sources: Sequence[str], count: int, whole_beam: Sequence[bool]) -> NBest:
        """A ranked list of distinct texts for each source. Where `whole_beam` is set, it is not cut to `count`."""

    def score_units(self, sources: Sequence[str], translations: Sequence[Sequence[str]]) -> list[Floats]:
        """The log probability of each of the pieces of text that make up each translation."""


@dataclass
class _Task:
    """A part, and the best list that has been found for it."""

    part: Part
    recased: Recased
    mender: Mender | None
    """None if there is nothing to mend."""
    rows: Sequence[int] = ()
    """In the lists of all searches together."""
    texts: Sequence[str] = ()
    candidates: Sequence[Mended] = ()
    """In the place of `texts`, if it has a mender."""
    tried: set[str] = field(default_factory=set)

    @property
    def source(self) -> Marked:
        return Marked(self.recased.text, self.part.core.spans)

    @property
    def is_fragile(self) -> bool:
        return self.mender is not None and bool(self.part.core.spans or DIGIT.search(self.part.core.text))


class Handling:
    def __init__(self, model: Model, settings: HandlingSettings) -> None:
        source, target = model.languages
        self.model, self.numbers = model, Numbers(source, target)
        self.casing = Casing(model.encode, source, target) if settings.recase else None
        finder = Finder(settings.protect_patterns) if settings.protect else None
        self.layout = Layout(finder, partial(self._split, above=settings.split_above), sentence_separator(target))

    def nbest(self, strings: Sequence[str], count: int) -> NBest:
        """Up to `count` distinct texts for each part of each string."""
        tasks = [task for string in strings for task in self._tasks(string)]
        found = self._search([task for task in tasks if task.part.core.text], count)
        self._place([task for task in tasks if task.candidates and task.candidates[0].missing], count)
        lists = [self._finished(task, count) for task in tasks]
        rows = np.array([row for each in lists for row in each.values()], np.int64)
        return NBest(
            sources=[task.part.around(task.part.core.filled()) for task in tasks],
            texts=[text for each in lists for text in each],
            offsets=offsets_of(list(map(len, lists))),
            features={name: np.append(values, 0.0)[rows] for name, values in found.features.items()},
            joints=[task.part.joint for task in tasks],
        )

    def _split(self, text: str, above: int | Literal["auto"]) -> list[str]:
        def length(piece: str) -> int:
            return len(self.model.encode([piece])[0])

        if above == "auto":
            return split(text, self.model.languages[0], long_source(self.model.source_length), length)
        return split(text, self.model.languages[0], above, length) if length(text) > above else [text]

    def _tasks(self, string: str) -> list[_Task]:
        parts, finder = self.layout.parts(string), self.layout.finder
        is_format = (
            "%" in string and finder is not None and any(span.text[0] == "%" for span in finder.mark(string).spans)
        )
        tasks = []
        for part in parts:
            recased = self.casing.read(part.core.text) if self.casing else Recased(part.core.text)
            source = Marked(recased.text, part.core.spans)
            tasks.append(_Task(part, recased, Mender(source, finder, self.numbers, is_format) if finder else None))
        return tasks

    def _search(self, tasks: list[_Task], count: int) -> NBest:
        """Most parts are searched once. One whose spans do not come through is searched again with other stand-ins."""
        searches = list[NBest]()
        for series in SERIES:
            masks = ((task, Masked.of(task.source, series)) for task in tasks)
            trying = [(task, masked) for task, masked in masks if masked.text not in task.tried]
            if not trying:
                continue
            lists = self.model.search([each.text for _, each in trying], count, [each.is_fragile for each, _ in trying])
            first = sum(len(each.texts) for each in searches)
            for (task, masked), (start, end) in zip(trying, pairwise(lists.offsets.tolist()), strict=True):
                task.tried.add(masked.text)
                self._offer(task, masked, lists.texts[start:end], first + start, series is NUMBERS)
            searches.append(lists)
            tasks = [
                task for task in tasks if task.candidates and task.part.core.spans and any(_faults(task.candidates[0]))
            ]
        return NBest.concatenate(searches or [self.model.search([], count, [])])

    def _offer(self, task: _Task, masked: Masked, texts: list[str], first_row: int, wins_ties: bool) -> None:
        """Of a list, the candidates that lack the least are kept, unless an earlier list was better.

        A model that copies no stand-in is confused least by numbers, so that list wins ties.
        """
        if task.mender and not (task.is_fragile or task.mender.finder.may_find(" ".join(texts))):
            task.mender = None
        if not task.mender:
            task.rows, task.texts = range(first_row, first_row + len(texts)), texts
            return
        mended = [task.mender.mend(masked.unmasked(text)) for text in texts]
        least = min(len(each.missing) for each in mended)
        kept = [row for row, each in enumerate(mended) if len(each.missing) == least]
        old = _faults(task.candidates[0]) if task.candidates else (math.inf, 0)
        if (least < old[0] + wins_ties) if least else _faults(mended[kept[0]]) < old:
            task.rows, task.candidates = [first_row + row for row in kept], [mended[row] for row in kept]

    def _place(self, tasks: list[_Task], count: int) -> None:
        if tasks:
            wanted = [(task.source, each) for task in tasks for each in task.candidates[:count]]
            results = iter(placed(wanted, self.model.score_units, " " * uses_spaces(self.numbers.target)))
            for task in tasks:
                task.candidates = [Mended(next(results), [], each.edits) for each in task.candidates[:count]]

    def _finished(self, task: _Task, count: int) -> dict[str, int]:
        """Each distinct text with its row. A part that has no candidate is copied, with zero in every column."""
        texts: dict[str, int] = {}
        for row, text in zip(task.rows, self._written(task), strict=False):
            if text:
                texts.setdefault(task.part.around(text), row)
            if len(texts) == count:
                break
        return texts or {task.part.around(task.part.core.filled()): -1}

    def _written(self, task: _Task) -> Iterable[str | None]:
        write = partial(self.casing.write, source=task.recased) if self.casing and task.recased.changed else str
        if mender := task.mender:
            return (mender.finished(Marked(write(text), spans)) for (text, spans), _, _ in task.candidates)
        return (write(text.strip()) for text in task.texts)


def _faults(candidate: Mended) -> tuple[int, int]:
    return len(candidate.missing), candidate.edits
