"""A place for each span that a model has dropped, found by asking the model which words translate which.

The translation is scored twice, given only the source's words on one side of the span and then only those on the other.
The span goes where the translation's words turn from being likelier under the first to being likelier under the second.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import regex

from tutti.jobs.arrays import Floats
from tutti.jobs.shipping.mending import Mended, Missing
from tutti.jobs.shipping.spans import SLOT, Marked, pairs

UNIT = regex.compile(
    r"\s*+(?:(?:(?=[\p{lb=ID}\p{lb=CJ}\p{lb=SA}])\X)|[\w--[\p{lb=ID}\p{lb=CJ}\p{lb=SA}]]++(?:[-'’.,]\w++)*+|\X)",
    regex.V1,
)
"""A word, or else one character, with the space before it. No span goes inside one."""
OUTWEIGHS = 5.0
"""No word counts for more than this difference of log probabilities."""
DOUBT = 1.0
"""A word needs this much to go between tags."""

Scorer = Callable[[Sequence[str], Sequence[Sequence[str]]], list[Floats]]
"""From sources, and their translations in units, to each unit's log probability."""


class Question(NamedTuple):
    """About one span, or a pair of tags: which units translate `focus`, the words before it or between them?"""

    missing: tuple[Missing, ...]
    focus: str
    rest: str


def placed(tasks: Sequence[tuple[Marked, Mended]], score: Scorer, gap: str) -> list[Marked]:
    """Each source's candidate, with all that it was missing. `gap` is what stands between two of its words."""
    units = [UNIT.findall(mended.marked.text) for _, mended in tasks]
    questions = [list(_questions(source, mended.missing)) for source, mended in tasks]
    asked = [(text, own) for own, each in zip(units, questions, strict=True) for one in each for text in one[1:]]
    scores = iter(score([text for text, _ in asked], [[unit.replace(SLOT, "") for unit in own] for _, own in asked]))
    results = []
    for (_, mended), own, each in zip(tasks, units, questions, strict=True):
        places = [_answer(question, own, next(scores) - next(scores)) for question in each]
        results.append(_inserted(mended.marked, own, sorted(chain.from_iterable(places)), gap))
    return results


def by_unit(logprobs: Floats, units: Sequence[str], encode: Callable[[Sequence[str]], list[list[int]]]) -> Floats:
    """From the log probabilities of a text's tokens, left to right, to those of its units."""
    ends = [0, *(min(len(ids), len(logprobs)) for ids in encode(list(accumulate(units))))]
    return np.diff(np.concatenate([[0], logprobs.cumsum()])[ends])


def _questions(source: Marked, missing: list[Missing]) -> Iterator[Question]:
    def plain(*texts: str) -> str:
        return " ".join(" ".join(texts).replace(SLOT, " ").split())

    text, places, by_start = source.text, source.places, {each.start: each for each in missing}
    partners = {places[opening]: places[closing] for opening, closing in pairs(source.spans).items()}
    for one in missing:
        if other := by_start.get(partners.get(one.start, -1)):
            del by_start[other.start]
            yield Question(
                (one, other), plain(text[one.end : other.start]), plain(text[: one.start], text[other.end :])
            )
        elif one.start in by_start:
            yield Question((one,), plain(text[: one.start]), plain(text[one.end :]))


def _answer(question: Question, units: list[str], evidence: Floats) -> list[tuple[int, Missing]]:
    """Before which unit each span goes: around the run of units that speaks most for the focus."""
    evidence = evidence.clip(-OUTWEIGHS, OUTWEIGHS)
    if len(question.missing) == 2:
        start, end = _best_run(evidence, units, question.focus)
        return list(zip((start, end if question.focus else start), question.missing, strict=True))
    (missing,) = question.missing
    place = 0 if not question.focus else len(units) if not question.rest else int(np.r_[0, evidence.cumsum()].argmax())
    is_inside = missing.span.kind == "space" and len(units) > 1
    return [(min(max(place, 1), len(units) - 1) if is_inside else place, missing)]


def _best_run(evidence: Floats, units: list[str], focus: str) -> tuple[int, int]:
    """It ends with a word, or with a sign that the focus has too."""
    if not units:
        return 0, 0
    is_stray = [not any(map(str.isalnum, unit)) and unit.strip() not in focus for unit in units]
    totals = np.r_[0, (np.where(is_stray, 0, evidence) - DOUBT).cumsum()]
    end = int(np.where(is_stray, -np.inf, totals[1:] - np.minimum.accumulate(totals)[:-1]).argmax()) + 1
    return int(totals[:end].argmin()), end


def _inserted(marked: Marked, units: list[str], places: list[tuple[int, Missing]], gap: str) -> Marked:
    """A tag clings to the words that it encloses. Anything else is spaced as a word is."""
    text, spans, offsets = marked.text, list(marked.spans), [0, *accumulate(map(len, units))]
    for place, (_, _, span) in reversed(places):
        before, after = text[: offsets[place]], text[offsets[place] :]
        if span.tag and not span.tag[0]:
            before, after = before + " " * (after[:1] == " " and bool(before)), after.lstrip(" ")
        elif span.kind == "space" or span.text[0] == "&":
            after = after.lstrip(" ")
        elif not span.tag:
            before += gap * bool(before and before[-1] not in "([„“«‘")
            after = gap * (after[:1].isalnum() or after[:1] == SLOT) + after
        if span.kind != "number":
            spans.insert(before.count(SLOT), span)
        text = before + (span.text if span.kind == "number" else SLOT) + after
    return Marked(text, tuple(spans))
