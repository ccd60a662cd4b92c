"""The n-best lists of other toolkits: Moses, Marian, fairseq and Sockeye.

Whatever the toolkit ranked by becomes the feature `score`, as a natural logarithm where higher is better.
"""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, dropwhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from tutti.jobs.arrays import Floats, offsets_of
from tutti.jobs.errors import InputError
from tutti.jobs.lines import iter_lines
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import LEFT_OUT
from tutti.jobs.reranking.subwords import without_subword_marks

BARS, ESCAPED_BARS = "|||", "&#124;" * 3
MOST_FEATURES = 1000

MOSES_START = re.compile(r"\s*([0-9]{1,15})\s*\|\|\|")
FAIRSEQ_START = re.compile(r"([HDP])-([0-9]{1,15})\s")
DAMAGED_HYPOTHESIS = re.compile(r"[HD]-|[^\t]*[HD]-[0-9]+\t")
LABEL = re.compile(r"(?<!\S)(\S*)[=:]")
# Hard alignments (0-0 1-2), soft ones (0.1,0.9 0.8,0.2), word scores, or any of them for an empty candidate.
NOT_FEATURES = re.compile(r"\s*+(?:(?:\d++-\d++\s*+|\d[\d.e-]*+(?:,\d[\d.e-]*+)++\s*+)*+$|WordScores=)")
NAMED_VALUE = re.compile(r"[A-Za-z]\w{0,40}[=:] ?-?\d")
STRAY_BARS = f"If a candidate holds {BARS}, write that as {ESCAPED_BARS}."

Lines = Iterable[tuple[int, str]]


class ListEntry(NamedTuple):
    line: int
    sentence: int
    text: str
    names: tuple[str, ...]
    values: Sequence[float]


def read_nbest(path: Path, any_order: bool = False) -> NBest:
    """The lists in a file of any of the four formats, with subword marks undone.

    A sentence's candidates must stand together, unless `any_order`: an id that returns is most often another shard's.
    """
    return _gather(_entries(path, any_order), path)


def count_lists(path: Path) -> int:
    """How many sentences `read_nbest` would find, without holding their candidates."""
    return max(entry.sentence for entry in _entries(path, any_order=False)) + 1


def _entries(path: Path, any_order: bool) -> Iterator[ListEntry]:
    lines = ((number, line) for number, line in enumerate(iter_lines(path, nuls=False), 1) if line.strip())
    skipped = None
    for number, line in lines:
        if parse := parser_for(line):
            if skipped and parse is not _fairseq:  # Only fairseq writes its log among its output.
                break
            return _numbered_well(parse(chain([(number, line)], lines), path), path, any_order)
        skipped = skipped or number
    if skipped:
        raise InputError("This is not a line of a Moses, Marian, fairseq or Sockeye n-best list.", path, skipped)
    raise InputError("The n-best list is empty.", path)


def parser_for(line: str) -> Callable[[Lines, Path], Iterator[ListEntry]] | None:
    """The parser of the format that has such a line."""
    if MOSES_START.match(line):
        return _moses
    if FAIRSEQ_START.match(line):
        return _fairseq
    return _sockeye if line.lstrip().startswith("{") and '"translations"' in line else None


def moses_lines(lists: NBest, first_id: int = 0) -> Iterator[str]:
    """Lines without their ends, which `read_nbest` reads back. The feature `score` is written as the total."""
    labelled = {name: values.tolist() for name, values in lists.features.items() if name != "score"}
    totals = lists.features.get("score", np.zeros(len(lists.texts))).tolist()
    for row, (owner, text) in enumerate(zip(lists.owners.tolist(), lists.texts, strict=True)):
        features = " ".join(f"{name}= {each[row]:.8g}" for name, each in labelled.items() if each[row] != LEFT_OUT)
        yield f"{first_id + owner} ||| {text.replace(BARS, ESCAPED_BARS)} ||| {features} ||| {totals[row]:.8g}"


def parse_features(field: str, path: Path, line: int) -> tuple[tuple[str, ...], list[float]]:
    """The names and values in `lm= -4.2 tm= -1 -2`. Labels may end in a colon, or be absent."""
    parts = ["", *LABEL.split(field)]
    groups = [part.split() for part in parts[1::2]]
    if not all(groups[1:]):
        raise InputError("A feature's label has no value after it.", path, line)
    return _names(tuple(parts[::2]), tuple(map(len, groups))), _numbers(chain.from_iterable(groups), path, line)


@lru_cache(maxsize=256)
def _names(labels: tuple[str, ...], counts: tuple[int, ...]) -> tuple[str, ...]:
    """A label that owns several values numbers them, as does one that would be taken for the total."""
    owners = [label or "feature" for label, count in zip(labels, counts, strict=True) for _ in range(count)]
    totals, seen = Counter([*owners, "score"]), Counter[str]()
    names = []
    for label in owners:
        names.append(f"{label}.{seen[label]}" if totals[label] > 1 else label)
        seen[label] += 1
    return tuple(names)


def _numbers(words: Iterable[str], path: Path, line: int) -> list[float]:
    try:
        return list(map(float, words))
    except ValueError as error:
        raise InputError(f"Expected a number, but found {str(error).partition(': ')[2][:40]}.", path, line) from None


def _moses(lines: Lines, path: Path) -> Iterator[ListEntry]:
    """Marian puts alignments and word scores before the features, and Moses puts alignments after the total."""
    usual, template, usual_names = None, None, tuple[str, ...]()
    for number, line in lines:
        if template and (alike := template.fullmatch(line)):
            sentence, text, *numbers = alike.groups()
            yield ListEntry(number, int(sentence), text.strip(), usual_names, _numbers(numbers, path, number))
            continue
        if not (start := MOSES_START.match(line)):
            raise InputError("Expected 'id ||| text ||| features ||| total'.", path, number)
        text, *rest = map(str.strip, line[start.end() :].split(BARS))
        fields = list(dropwhile(NOT_FEATURES.match, rest))
        skipped = sum(map(bool, rest[: len(rest) - len(fields)]))
        is_first, usual = usual is None, skipped if usual is None and text else usual
        if (text and skipped != usual) or any(map(NAMED_VALUE.search, fields[1:])):
            raise InputError(f"The fields of this line are not where they should be. {STRAY_BARS}", path, number)
        if len(fields) == 1 and len(fields[0].split()) == 1 and not LABEL.search(fields[0]):
            fields.insert(0, "")
        names, values = parse_features(fields[0] if fields else "", path, number)
        if len(fields) > 1 and fields[1]:
            names, values = (*names, "score"), values + _numbers([fields[1]], path, number)
        if is_first and text and fields and not skipped:
            template, usual_names = _template(line, fields[0], len(names)), names
        yield ListEntry(number, int(start[1]), text.replace(ESCAPED_BARS, BARS), names, values)


def _template(line: str, features: str, count: int) -> re.Pattern[str] | None:
    """Matches the lines that are as plain as this one and have its `count` numbers, at under half the cost."""
    number = r"(-?+[0-9][-+.0-9e]*+)"
    words = [re.escape(word) if word[-1] in "=:" else number for word in features.split()]
    template = re.compile(r" *+\|\|\| *+".join(["([0-9]{1,15})", "([^|&]*+)", " ++".join(words), number]))
    return template if template.groups == count + 2 and template.fullmatch(line) else None


def _fairseq(lines: Lines, path: Path) -> Iterator[ListEntry]:
    """A hypothesis (H) may be followed by its detokenised form (D) and by its tokens' scores (P), all in base 2."""
    candidate, last = None, ""
    for number, line in lines:
        if not (start := FAIRSEQ_START.match(line)):
            if DAMAGED_HYPOTHESIS.match(line):
                raise InputError("Expected 'H-id', a score and a text, with tabs between them.", path, number)
            continue
        tag, sentence, rest = start[1], int(start[2]), line[start.end() :]
        if tag == "P":
            if candidate and candidate.sentence == sentence and last != "P":
                tokens = _numbers(rest.split(), path, number)
                values = [candidate.values[0], sum(tokens) * math.log(2), len(tokens)]
                candidate = candidate._replace(names=("score", "logprob", "length"), values=values)
        else:
            if candidate and (last, tag, candidate.sentence) != ("H", "D", sentence):
                yield candidate
            score, _, text = rest.partition("\t")
            values = [_numbers([score], path, number)[0] * math.log(2)]
            candidate = ListEntry(number, sentence, text.strip(), ("score",), values)
        last = tag
    if candidate:
        yield candidate


class _SockeyeLine(BaseModel, defer_build=True):
    translations: list[str]
    scores: list[float | list[float]] = Field(description="Costs. With target factors, the first is the words'.")
    sentence_id: int | str | None = None


def _sockeye(lines: Lines, path: Path) -> Iterator[ListEntry]:
    first_id = None
    for index, (number, line) in enumerate(lines):
        try:
            record = _SockeyeLine.model_validate_json(line)
        except ValidationError:
            raise InputError("Expected a JSON object with 'translations' and their 'scores'.", path, number) from None
        if len(record.translations) != len(record.scores) or [] in record.scores:
            raise InputError("Each of the 'translations' needs one of the 'scores'.", path, number)
        if isinstance(record.sentence_id, int):
            first_id = record.sentence_id - index if first_id is None else first_id
            if record.sentence_id < first_id + index:
                raise InputError("The ids start again here. Number joined shards on from one another.", path, number)
            if record.sentence_id > first_id + index:
                raise InputError(f"Sentence {first_id + index} is missing before this line.", path, number)
        for text, cost in list(zip(record.translations, record.scores, strict=True)) or [("", 0.0)]:
            score = -(cost[0] if isinstance(cost, list) else cost)
            yield ListEntry(number, index, " ".join(text.splitlines()).strip(), ("score",), [score])


def _numbered_well(candidates: Iterable[ListEntry], path: Path, any_order: bool) -> Iterator[ListEntry]:
    last, first_lines = None, dict[int, int]()
    for candidate in candidates:
        if candidate.sentence in first_lines and candidate.sentence != last and not any_order:
            raise InputError(
                f"The ids start again here: sentence {candidate.sentence} began on line "
                f"{first_lines[candidate.sentence]}. If this file joins shards, number their sentences on from one "
                "another. If these are more candidates for the same sentences, sort the lines by id.",
                path,
                candidate.line,
            )
        last = candidate.sentence
        first_lines.setdefault(last, candidate.line)
        yield candidate
    if not first_lines:
        raise InputError("The n-best list has no candidates.", path)
    for expected, sentence in enumerate(sorted(first_lines)):
        if sentence != expected:
            message = f"Sentence {expected} has no candidates, and this is sentence {sentence}. Ids count from 0."
            raise InputError(message, path, first_lines[sentence])


def _gather(candidates: Iterable[ListEntry], path: Path) -> NBest:
    """Lists in the order of their ids, each in the order of its lines."""
    texts, sentences, table = [], list[int](), FeatureTable(path)
    for candidate in candidates:
        texts.append(candidate.text)
        sentences.append(candidate.sentence)
        table.add(candidate.names, candidate.values, candidate.line)
    order, count = np.argsort(sentences, kind="stable"), max(sentences) + 1
    return NBest(
        sources=[""] * count,
        texts=without_subword_marks([texts[row] for row in order.tolist()]),
        offsets=offsets_of(np.bincount(sentences)),
        features={name: values[order] for name, values in table.columns().items()},
        joints=[None] * count,
    )


def may_be_sparse(name: str) -> bool:
    """As in Moses, lines may leave out a feature with `_` in its name."""
    return "_" in name


class FeatureTable:
    """Features gathered line by line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = 0
        self.names: dict[str, None] = {}
        self.rows: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self.values: dict[tuple[str, ...], array[float]] = defaultdict(lambda: array("d"))

    def add(self, names: tuple[str, ...], values: Sequence[float], line: int) -> None:
        if names not in self.rows:
            self._check(names, line)
        self.rows[names].append(self.count)
        self.values[names].extend(values)
        self.count += 1

    def _check(self, names: tuple[str, ...], line: int) -> None:
        if self.count and (odd := sorted(name for name in self.names.keys() ^ names if not may_be_sparse(name))):
            listed = ", ".join("the total" if name == "score" else name for name in odd[:8])
            raise InputError(f"Of this line and the first, only one has {listed}.", self.path, line)
        self.names |= dict.fromkeys(names)
        if len(self.names) > MOST_FEATURES:
            raise InputError(f"There are over {MOST_FEATURES} features. Leave the sparse ones out.", self.path, line)

    def columns(self) -> dict[str, Floats]:
        columns = {name: np.full(self.count, LEFT_OUT) for name in self.names}
        for names, rows in self.rows.items():
            for name, values in zip(names, np.reshape(self.values[names], (len(rows), len(names))).T, strict=True):
                columns[name][rows] = values
        return columns
