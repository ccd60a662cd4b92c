"""Mistakes that leave a score valid in form, but far too low or not comparable with anyone else's."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import regex

from tutti.jobs.metrics.base import References, missing_references
from tutti.jobs.metrics.settings import MetricSettings

SAMPLE = 1000


class Trace(NamedTuple):
    """What a step of preprocessing leaves in a text."""

    name: str
    found_in: Callable[[str], object]
    chance: float
    """The share of the lines by which two untouched texts may differ in it."""
    fix: str


SUBWORDS = Trace("subword marks (such as @@ or ▁)", regex.compile(r"@@(?: |$)|[▁￭]| ##\w").search, 0.1, "Join them")
TRACES = (
    SUBWORDS,
    Trace("escapes (such as &apos;)", regex.compile(r"&(?:apos|quot|amp|lt|gt|#\d+);| @-@ ").search, 0.03, "Undo them"),
    Trace("tokenised punctuation", regex.compile(r" [.,،](?: |$)").search, 0.3, "Detokenise it"),
    Trace(
        "accents as separate characters (Unicode NFD)",
        lambda line: not unicodedata.is_normalized("NFC", line),
        0.1,
        "Convert both sides to NFC",
    ),
)

CHINESE_RUN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]{5}")
UNSPACED_RUN = regex.compile(r"[\p{Line_Break=Complex_Context}\p{Yi}]{10}|\w[་፡]\w")


def mismatch(texts: Sequence[str], reference: Sequence[str]) -> str | None:
    """A warning if the translations were prepared in another way than the reference, or both are in subwords."""
    for trace in TRACES:
        excess = _share(trace.found_in, texts) - _share(trace.found_in, reference)
        if excess > trace.chance:
            return f"The translations hold {trace.name} and the reference does not. {trace.fix} first."
        if -excess > trace.chance:
            return f"The reference holds {trace.name} and the translations do not. {trace.fix} first."
    if _share(SUBWORDS.found_in, reference) > SUBWORDS.chance:
        return f"Both sides hold {SUBWORDS.name}, so subwords are scored as words. {SUBWORDS.fix} first."
    return None


def reference_warnings(references: References, settings: MetricSettings) -> list[str]:
    """What a reader of any score against these references should know."""
    return [warning for warning in (_wrong_tokenizer(references[0], settings), _blank_lines(references)) if warning]


def _wrong_tokenizer(reference: Sequence[str], settings: MetricSettings) -> str | None:
    splits_at_spaces = settings.tokenizer in ("13a", "intl", "none")
    if splits_at_spaces and _share(CHINESE_RUN.search, reference) > 0.3:
        return (
            f"The reference looks Chinese or Japanese, which the {settings.tokenizer} tokeniser does not split. "
            "Give the target language, and leave the tokeniser to follow from it."
        )
    if (splits_at_spaces or settings.tokenizer == "zh") and _share(UNSPACED_RUN.search, reference) > 0.3:
        return (
            f"The reference has no spaces between its words, so the {settings.tokenizer} tokeniser may take whole "
            "clauses for words. Check the target language, or set the tokeniser to char."
        )
    return None


def _blank_lines(references: References) -> str | None:
    missing = missing_references(references)
    if not (count := int(missing.sum())):
        return None
    line, file = (int(index[0]) + 1 for index in missing.T.nonzero())
    more = f", as are {count - 1:,} more" if count > 1 else ""
    return (
        f"Line {line:,} of reference {file} is blank{more}. Such a line is left out, as sacreBLEU's library leaves out "
        "None. Its command counts the line as an empty reference, and so gives other scores."
    )


def _share(found_in: Callable[[str], object], lines: Sequence[str]) -> float:
    sample = lines[:: len(lines) // SAMPLE + 1]
    return sum(bool(found_in(line)) for line in sample) / max(len(sample), 1)
