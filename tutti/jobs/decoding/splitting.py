"""Cutting a line that is too long for a model into parts that it can translate."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

CLOSERS = r"""["'”’“»«›‹)\]）」』】]*+"""
STOP = re.compile(rf"(?:[.!?…؟।۔։።]{CLOSERS}\s++|[。！？]++{CLOSERS}\s*+)(?=\S)")
ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:[^\W\d]|\d{1,2}|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Sra|No|Nr|Gen|Gov|Sen|Rep|Lt|Col|Hr|Fr|Mme|vs|ca|bzw)\.\s+$"
)
"""An initial, an ordinal as German writes it, or a title."""

PAUSES = (STOP, re.compile(r"[;:,،–—]\s+|[；：，、]"), re.compile(r"\s+"), re.compile(r".", re.DOTALL))
"""Where to cut what has no sentence end, best first."""

PATIENCE = 2
"""A single sentence stays whole up to this many times the limit, since a cut inside it costs more than its length."""


def split(line: str, limit: int, length: Callable[[str], int]) -> list[str]:
    """A line's sentences, and the pieces of any that is far longer than `limit`. Only white space is lost."""
    ends = [stop.end() for stop in STOP.finditer(line) if _ends_sentence(line, stop.end())]
    sentences = (line[start:end].strip() for start, end in pairwise([0, *ends, len(line)]))
    return [piece for sentence in sentences for piece in _pieces(sentence, PATIENCE * limit, length)]


def _ends_sentence(line: str, end: int) -> bool:
    return not line[end].islower() and not ABBREVIATION.search(line, max(0, end - 12), end)


def _pieces(text: str, limit: int, length: Callable[[str], int]) -> Iterator[str]:
    """Cut at the best pause near the middle, until each piece is short enough."""
    if len(text) < 2 or length(text) <= limit:
        yield text
        return
    margin = max(1, len(text) // 5)
    found = ([match.end() for match in pause.finditer(text, margin - 1, len(text) - margin)] for pause in PAUSES)
    cut = min(next(filter(None, found)), key=lambda place: abs(2 * place - len(text)))
    for half in (text[:cut], text[cut:]):
        yield from _pieces(half.strip(), limit, length)
