"""Making a candidate hold its source's spans and numbers, each once, and no others."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex

from tutti.jobs.shipping.numerals import Numbers
from tutti.jobs.shipping.spans import SLOT, Finder, Kind, Marked, Span, broken_kinds, pairs, unpaired

NAME = "[A-Za-z0-9_]"
DEBRIS = {
    "{}": rf"[$#%]?\{{++{NAME}*+\}}*+|(?<!{NAME}){NAME}*+\}}++|\}}++",
    "<>": rf"</{NAME}*+|<{NAME}++|(?<!{NAME})/?{NAME}++>",
    "%": rf"%\({NAME}*+\)?[sd]?|%{NAME}*+",
    "_": rf"(?<!{NAME})(?=[A-Za-z]*+_){NAME}++(?:\)[sd]?)?",
    ")": rf"(?<!{NAME}){NAME}*+\)[sd](?!{NAME})",
}
"""What is left of a span that a model has half copied, by the characters that would show it to be the source's text."""
PERCENTAGE = re.compile(r"(?<=\d)%|(?<=\d\s)%|%(?=\d)")
GAP = "\0"
"""Marks where something was removed, until the spaces around it are tidied."""
AROUND_GAP = regex.compile(r"""\s*+\0[\s\0]*+(?=[.,;:!?)\]。，：；！？]|$)|^[\s\0]++|(?<=\s)\0[\s\0]*+|\0""")


class Missing(NamedTuple):
    start: int
    end: int
    """Where it stands in the source's marked text."""
    span: Span


class Mended(NamedTuple):
    marked: Marked
    missing: list[Missing]
    """What has no place yet."""
    edits: int


@dataclass(frozen=True)
class Mender:
    """For one source."""

    source: Marked
    finder: Finder
    numbers: Numbers
    is_format: bool
    """Whether its string has a printf placeholder, so that a lone percent sign would be one too."""

    def mend(self, candidate: str) -> Mended:
        """A wrong span most likely stands where the model wanted a right one, so it gives up its place to that."""
        found = self._with_debris(self.finder.mark(candidate.replace(GAP, "").strip(), self.source))
        lacking = dict(enumerate(self.source.spans))
        slots = dict[int, int]()  # For each of the source's spans, which of the candidate's holds its place.

        def claim(fits: Callable[[Span, Span], bool]) -> None:
            for slot in sorted(set(range(len(found.spans))) - set(slots.values())):
                free = (index for index, span in lacking.items() if fits(span, found.spans[slot]))
                if (index := next(free, None)) is not None:
                    slots[index] = slot
                    del lacking[index]

        claim(Span.__eq__)
        edits = len(found.spans) - len(slots)
        claim(_may_replace)
        for index in self._astray(found, slots):
            lacking[index] = self.source.spans[index]
            slots.pop(index, None)
        given = {slot: self.source.spans[index] for index, slot in slots.items()}
        text = found.filled(SLOT if slot in given else GAP for slot in range(len(found.spans)))
        text, lost, changed = self._with_numbers(AROUND_GAP.sub("", text) if GAP in text else text)
        spans, places = tuple(given[slot] for slot in sorted(given)), self.source.places
        missing = [Missing(places[index], places[index] + 1, span) for index, span in lacking.items()]
        disorder = not missing and self.ordered(spans) != spans
        return Mended(Marked(text, spans), sorted(missing + lost), edits + changed + disorder)

    def ordered(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        """The same places, with `%s` and `%d` in the source's order, and the tags too if they were badly nested."""
        positional = (span for span in self.source.spans if span.is_positional)
        spans = [next(positional) if span.is_positional else span for span in spans]
        if unpaired(spans) != unpaired(self.source.spans):
            tags = (span for span in self.source.spans if span.tag)
            spans = [next(tags) if span.tag else span for span in spans]
        return tuple(spans)

    def finished(self, marked: Marked) -> str | None:
        """The text, once nothing is missing. None if its spans would still not be read as the source's."""
        marked = Marked(marked.text, self.ordered(marked.spans))
        wanted = [span for span in self.source.spans if span.kind != "space"]
        # A span may run into its neighbour, as a URL does into a word.
        apart = regex.sub(
            rf"(?<=[^\s(]){SLOT}", f" {SLOT}", regex.sub(rf"{SLOT}(?![\s]|[.,]?$)", f"{SLOT} ", marked.text)
        )
        for text in (marked.text, apart):
            filled = Marked(text, marked.spans).filled().strip()  # A line break must not come to stand at an end.
            if not broken_kinds(wanted, self.finder.mark(filled, self.source).spans):
                return filled
        return None

    def _astray(self, found: Marked, slots: dict[int, int]) -> Iterator[int]:
        """The pairs of tags that must be placed anew: one of the two is lost, or they have lost all their words."""
        wanted, between = self.source.text.split(SLOT), found.text.split(SLOT)
        for pair in pairs(self.source.spans).items():
            if all(index in slots for index in pair):
                start, end = sorted(slots[index] + 1 for index in pair)
                if "".join(between[start:end]).strip() or not "".join(wanted[pair[0] + 1 : pair[1] + 1]).strip():
                    continue
            yield from pair

    def _with_debris(self, found: Marked) -> Marked:
        """With the remnants of spans marked as spans too."""
        patterns = [pattern for signs, pattern in DEBRIS.items() if not any(map(self.source.text.__contains__, signs))]
        spans, remaining = [], iter(found.spans)

        def slot(match: regex.Match) -> str:
            if not self.is_format and (match[0] == "%" or PERCENTAGE.match(found.text, match.start())):
                return str(match[0])
            kind: Kind = "tag" if match[0][0] == "<" or match[0][-1] == ">" else "placeholder"
            spans.append(next(remaining) if match[0] == SLOT else Span(kind, match[0]))
            return SLOT

        return Marked(regex.sub("|".join([SLOT, *patterns]), slot, found.text), tuple(spans))

    def _with_numbers(self, text: str) -> tuple[str, list[Missing], int]:
        """The text with wrong numbers put right, the numbers that it lacks, and how many were wrong."""
        source = self.source.text
        text = self.numbers.respelt(source, text)
        lost, spare = self.numbers.compare(source, text)
        if len(lost) > len(spare):
            spare = sorted(spare + self.numbers.invented_words(source, text))
        for wanted, wrong in reversed(list(zip(lost, spare, strict=False))):
            text = text[: wrong.start] + self.numbers.spelt(wanted, source, wrong.scale) + text[wrong.end :]
        missing = [Missing(*each[:2], Span("number", self.numbers.spelt(each, source))) for each in lost[len(spare) :]]
        return text, missing, len(lost) - len(missing)


def _may_replace(span: Span, wrong: Span) -> bool:
    if "tag" in (span.kind, wrong.kind):
        return span.kind == wrong.kind and span.text.startswith("</") == wrong.text.startswith("</")
    return span.kind != "space" and (span.kind == "emoji") == (wrong.kind == "emoji")
