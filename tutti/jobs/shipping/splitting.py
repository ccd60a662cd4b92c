"""Cutting a line into its sentences, and a sentence that is too long for a model into pieces."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

import regex

from tutti.jobs.data.sentences import sentences
from tutti.jobs.language import canonical

CLOSERS = r"""["'\p{Pe}\p{Pf}\p{Pi}]*+"""
PAUSES = (
    regex.compile(rf"[\p{{Sentence_Terminal}}…།]{CLOSERS}\s++(?=\S)"),
    regex.compile(r"[\p{Terminal_Punctuation}–—]\s+|[\p{Terminal_Punctuation}&&\p{ea=W}\p{ea=F}]", regex.V1),
    regex.compile(r"\s+"),
)
"""Where to cut what has no sentence end, best first. Failing these, it is cut between words, or else anywhere."""

PATIENCE = 2
"""A single sentence stays whole up to this many times the limit, since a cut inside it costs more than its length."""


def split(line: str, language: str, limit: int, length: Callable[[str], int]) -> list[str]:
    """A line's sentences, and the pieces of any that is far longer than `limit`. Only white space is lost."""
    found = sentences(line, language)
    return [piece for sentence in found for piece in _pieces(sentence, language, PATIENCE * limit, length)]


def _pieces(text: str, language: str, limit: int, length: Callable[[str], int]) -> Iterator[str]:
    """Cut at the best pause near the middle, until each piece is short enough."""
    if len(text) < 2 or len(text.encode()) < limit or length(text) <= limit:
        yield text
        return
    margin = max(1, len(text) // 5)
    inner = ([place for place in places if margin <= place <= len(text) - margin] for places in _places(text, language))
    cut = min(next(filter(None, inner)), key=lambda place: abs(2 * place - len(text)))
    for half in (text[:cut], text[cut:]):
        yield from _pieces(half.strip(), language, limit, length)


def _places(text: str, language: str) -> Iterator[Iterable[int]]:
    from icu4py.breakers import CharacterBreaker, WordBreaker

    for pause in PAUSES:
        yield (match.end() for match in pause.finditer(text))
    for breaker in (WordBreaker, CharacterBreaker):
        yield accumulate(map(len, breaker(text, canonical(language))))
    yield range(len(text))
