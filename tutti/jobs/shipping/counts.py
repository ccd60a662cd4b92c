"""How many translations break what they should have carried over, whichever system made them."""

from collections.abc import Sequence
from typing import NamedTuple

from tutti.jobs.shipping.numerals import DIGIT, NUMERAL, Numbers
from tutti.jobs.shipping.spans import Finder, Kind, broken_kinds

TITLES: dict[Kind, str] = {
    "placeholder": "placeholders",
    "tag": "tags",
    "link": "links",
    "emoji": "emoji",
    "number": "numbers",
}


class Count(NamedTuple):
    broken: int
    of: int
    """The lines whose source or translation holds any of its kind."""


def count_broken(
    sources: Sequence[str], translations: Sequence[str], source_language: str | None, language: str
) -> dict[str, Count]:
    """By title, for the kinds that occur."""
    finder, numbers = Finder(), Numbers(source_language, language)
    broken, held = dict.fromkeys(TITLES, 0), dict.fromkeys(TITLES, 0)
    for source, translation in zip(sources, translations, strict=True):
        if not (finder.may_find(source) or finder.may_find(translation) or DIGIT.search(source)):
            continue  # Most lines, and a report counts for every system.
        wanted = finder.mark(source)
        found = finder.mark(translation, like=wanted)
        kinds, faults = {span.kind for span in wanted.spans + found.spans}, broken_kinds(wanted.spans, found.spans)
        if NUMERAL.search(wanted.text):
            kinds.add("number")
            faults.update(["number"] * bool(numbers.compare(wanted.text, found.text)[0]))
        for kind in kinds:
            held[kind] += 1
            broken[kind] += kind in faults
    return {title: Count(broken[kind], held[kind]) for kind, title in TITLES.items() if held[kind]}
