"""Scores by kind of sentence and by kind of word, after compare-mt (Neubig et al. 2019)."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, pairwise
from pathlib import Path

import numpy as np

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.data.corpus import sample, shards_of
from tutti.jobs.data.segments import read_segments
from tutti.jobs.data.words import count_words, lowercase_words
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.scoring import Scores
from tutti.jobs.metrics.table import metric
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.reports.sets import ReportedSet

LENGTHS = (0, 5, 10, 20, 30, 40, 50, 60)
FREQUENCIES = (0, 1, 2, 5, 10, 100, 1000)
SAMPLE_BYTES, SAMPLE_SHARDS = 8 << 20, 8
"""Word frequencies come from no more of the training data than this."""


@dataclass(frozen=True)
class SentenceGroups:
    title: str
    labels: list[str]
    of_line: Indices

    @property
    def sizes(self) -> list[int]:
        return list(np.bincount(self.of_line).tolist())

    def scores(self, scores: Scores, name: str) -> Floats:
        """The corpus score of each group."""
        table = scores.statistics[name]
        sums = np.column_stack([np.bincount(self.of_line, column) for column in table.T]).astype(float)
        return metric(name, scores.settings).corpus(sums)


def sentence_groups(report: Report, set_name: str) -> Iterator[SentenceGroups]:
    """Each way to part a set that gives more than one group."""
    found = report.sets[set_name]
    lengths = count_words(read_lines(found.references[0]), found.languages[1])
    ways = {"Words in the reference": (np.digitize(lengths, LENGTHS) - 1, _ranges(LENGTHS))}
    for field in ("domain", "document") if (segments := read_segments(found.source.parent)) else ():
        places: dict[str, int] = {}
        groups = [places.setdefault(getattr(one, field) or "(none)", len(places)) for one in segments or ()]
        ways[field.capitalize()] = np.array(groups), list(places)
    if unseen := report.unseen(set_name):
        is_unseen = np.isin(np.arange(len(lengths)), report.sets[unseen].rows or ())
        ways["In the training data, dev or tune"] = is_unseen.astype(np.int64), ["yes", "no"]
    for title, (indices, labels) in ways.items():
        used, of_line = np.unique(indices, return_inverse=True)
        if len(used) > 1:
            yield SentenceGroups(title, [labels[index] for index in used], of_line)


class WordGroups:
    """The words of a set's first reference, by how often the training data has them."""

    def __init__(self, report: Report, set_name: str) -> None:
        found = report.sets[set_name]
        self._language = found.languages[1]
        reference = lowercase_words(read_lines(found.references[0]), self._language)
        counts, where = _training_counts(report, found) or (Counter(chain.from_iterable(reference)), "the reference")
        self.title = f"Frequency of the word in {where}"
        self._counts, self._ids = counts, defaultdict[str, int](count().__next__)
        self._reference, self._reference_counts = self._occurrences(reference)
        self._totals = np.bincount(self._groups(self._reference), self._reference_counts, len(FREQUENCIES))
        self._used = np.flatnonzero(self._totals)
        self.labels = [_ranges(FREQUENCIES)[index] for index in self._used]
        self.sizes: list[int] = self._totals[self._used].astype(int).tolist()

    def f_scores(self, translations: Sequence[str]) -> Floats:
        """For each group, F1 of its words: a word matches as often as the reference of its own line has it."""
        ours, counts = self._occurrences(lowercase_words(translations, self._language))
        shared, here, there = np.intersect1d(ours, self._reference, assume_unique=True, return_indices=True)
        hits = np.minimum(counts[here], self._reference_counts[there])
        matches = np.bincount(self._groups(shared), hits, len(FREQUENCIES))
        totals = np.bincount(self._groups(ours), counts, len(FREQUENCIES)) + self._totals
        return np.asarray(200 * matches[self._used] / totals[self._used])

    def _occurrences(self, lines: list[list[str]]) -> tuple[Indices, Indices]:
        """Each distinct pair of a line and a word as one number, and how often it occurs."""
        ids = np.fromiter(map(self._ids.__getitem__, chain.from_iterable(lines)), np.int64)
        return np.unique(np.repeat(np.arange(len(lines)), list(map(len, lines))) << 32 | ids, return_counts=True)

    def _groups(self, occurrences: Indices) -> Indices:
        ids, places = np.unique(occurrences & 0xFFFFFFFF, return_inverse=True)
        words = list(self._ids)
        frequencies = [self._counts[words[index]] for index in ids.tolist()]
        return np.asarray(np.digitize(frequencies, FREQUENCIES)[places] - 1)


def _training_counts(report: Report, found: ReportedSet) -> tuple[Counter[str], str] | None:
    """From the first experiment that has this set and still has its training data."""
    for part in report.experiments.values():
        key = part.record.data.get("clean train", "")
        if any(one.digest == found.digest for one in part.sets.values()) and part.steps.is_done(key):
            return _counted(part.steps.store.folder(key), found.languages[1])
    return None


@cache
def _counted(corpus: Path, language: str) -> tuple[Counter[str], str]:
    shards = shards_of(corpus)
    texts = sample(shards[:: -(-len(shards) // SAMPLE_SHARDS)], SAMPLE_BYTES)
    lines = texts["target" if shards[0].languages["target"] == language else "source"]
    is_whole = len(lines) == sum(shard.lines for shard in shards)
    where = "the training data" if is_whole else f"a sample of {len(lines):,} training sentences"
    return Counter(chain.from_iterable(lowercase_words(lines, language))), where


def _ranges(starts: Sequence[int]) -> list[str]:
    labels = [f"{start}–{end - 1}" if end > start + 1 else str(start) for start, end in pairwise(starts)]
    return [*labels, f"{starts[-1]} or more"]
