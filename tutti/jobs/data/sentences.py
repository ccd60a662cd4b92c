"""Where a line's sentences end, by ICU's rules and by CLDR's and Moses' lists of abbreviations."""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise

import regex

from tutti.jobs.language import canonical

MAY_END = regex.compile(r"[\p{Sentence_Terminal};]\P{L}*+\p{L}")
"""Few lines have a stop before their last word, and only those need ICU. The semicolon is Greek's question mark."""
LAST_WORD = regex.compile(r"(?r)(?<![\w'’.])([\w.]{1,20})\.\s+$")
DOTTED = regex.compile(r"\d{1,2}|\p{Lu}|(\p{L}{1,2}\.)+\p{L}{1,2}")
"""An ordinal as much of Europe writes it, an initial, or letters such as `U.S`."""


def sentences(line: str, language: str) -> list[str]:
    """Only white space is lost. In doubt the line stays whole, since a wrong cut costs more than a missed one."""
    ends = _ends(line, canonical(language)) if MAY_END.search(line) else []
    return [line[start:end].strip() for start, end in pairwise([0, *ends, len(line)])]


def _ends(line: str, language: str) -> Iterator[int]:
    from icu4py.breakers import SentenceBreaker

    *found, _ = SentenceBreaker(line, f"{language}@ss=standard")
    for sentence, end in zip(found, accumulate(map(len, found)), strict=True):
        # An ASCII stop with no space after it is part of an address or of code.
        unspaced = sentence[-1].isascii() and not sentence[-1].isspace()
        in_brackets = sentence.rfind("(") > sentence.rfind(")")
        if not (unspaced or in_brackets or line[end].islower() or _is_abbreviated(sentence, line[end], language)):
            yield end


def _is_abbreviated(sentence: str, following: str, language: str) -> bool:
    """No list has every abbreviation, but few sentences begin with a digit, and many abbreviations stand before one."""
    word = LAST_WORD.search(sentence)
    return bool(word and (following.isdigit() or DOTTED.fullmatch(word[1]) or word[1] in _abbreviations(language)))


@cache
def _abbreviations(language: str) -> frozenset[str]:
    """For a language that it does not know, Moses gives English's."""
    from sacremoses.corpus import NonbreakingPrefixes

    return frozenset(NonbreakingPrefixes().words(language))
