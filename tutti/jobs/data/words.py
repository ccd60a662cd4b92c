"""What a word is, for counting, for statistical models, and for telling that two lines are the same.

Each function takes many lines and works on all their characters at once.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tutti.jobs.arrays import Indices
from tutti.jobs.data.normalisation import normalised
from tutti.jobs.language import canonical, lowercased, script, sentence_separator, uses_spaces

Fingerprints = NDArray[np.uint64]

SPACE, NEWLINE, LETTER, UNSPACED, SYMBOL = range(5)
CLASSES = {
    LETTER: r"[\p{L}\p{N}\p{M}]+",
    UNSPACED: r"[[\p{L}\p{M}]&&[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]+",
    SPACE: r"[\s\p{Cc}]+",
    NEWLINE: r"\n",
}


WORD_OR_MARK = regex.compile(r"[\w\p{N}]+|\S")
WORD_OR_CHARACTER = regex.compile(r"[A-Za-z0-9]+|\S")
WORD_SEPARATORS = str.maketrans("፡་", "  ")
"""Ethiopic and Tibetan write these where other scripts have a space."""


def words(lines: Sequence[str], language: str) -> list[list[str]]:
    """Each line's words and punctuation marks, in lowercase. In Chinese and Japanese each character is a word."""
    lines = lowercased(normalised(lines), language)
    if not sentence_separator(language):
        return list(map(WORD_OR_CHARACTER.findall, lines))
    if not uses_spaces(language):
        lines = _segmented(_joined(lines), language).split("\n")[:-1]
    return [WORD_OR_MARK.findall(line if line.isascii() else line.translate(WORD_SEPARATORS)) for line in lines]


def count_words(lines: Sequence[str], language: str) -> Indices:
    """Runs between spaces, or the words that ICU's dictionaries find where a language has no spaces."""
    if uses_spaces(language):
        if script(language) == "Ethi":
            lines = [line.translate(WORD_SEPARATORS) for line in lines]
        return np.fromiter(map(len, map(str.split, lines)), np.int64, len(lines))
    _, classes = _classified(_segmented(_joined(lines), language))
    letters = np.flatnonzero((classes == LETTER) | (classes == UNSPACED))
    runs = np.cumsum(classes <= NEWLINE, dtype=np.int32)[letters]
    firsts = letters[np.diff(runs, prepend=-1) > 0]
    counts = np.diff(np.searchsorted(firsts, np.flatnonzero(classes == NEWLINE)), prepend=0)
    return np.maximum(counts, 1)  # Punctuation alone is a word too, as it is between spaces.


def tokenized(lines: Sequence[str]) -> list[str]:
    """Spaces put round each punctuation mark, and round each character of a script that has no spaces."""
    codes, classes = _classified(_joined(lines))
    alone = classes >= UNSPACED
    gaps = np.flatnonzero(alone[1:] | alone[:-1]) + 1
    return _lines(np.insert(np.where(classes == SPACE, np.uint32(ord(" ")), codes), gaps, ord(" ")))


def lowercase_words(lines: Sequence[str], language: str) -> list[list[str]]:
    """Each line's words and punctuation marks."""
    spaced = tokenized(lines) if uses_spaces(language) else _segmented(_joined(lines), language).split("\n")[:-1]
    return [line.split() for line in lowercased(spaced, language)]


def fingerprints(lines: Sequence[str], seed: int = 0) -> Fingerprints:
    """Equal for lines that differ only in case, punctuation, spacing or character width."""
    codes, classes = _classified(unicodedata.normalize("NFKC", _joined(lines)).casefold())
    keys = _lines(codes[(classes != SPACE) & (classes != SYMBOL)])
    hashes = (xxh3_64_intdigest((key or line).encode(), seed) for key, line in zip(keys, lines, strict=True))
    return np.fromiter(hashes, np.uint64, len(lines))


def _segmented(text: str, language: str) -> str:
    from icu4py.breakers import WordBreaker

    return " ".join(WordBreaker(text, canonical(language)))


def _joined(lines: Sequence[str]) -> str:
    text = "\n".join([*lines, ""])
    return text if text.count("\n") == len(lines) else _joined([line.replace("\n", " ") for line in lines])


def _lines(codes: NDArray[np.uint32]) -> list[str]:
    return codes.tobytes().decode("utf-32-le").split("\n")[:-1]


def _classified(text: str) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    return codes, _class_table().take(codes, mode="clip")


@cache
def _class_table() -> NDArray[np.uint8]:
    """Unicode has letters in its first four planes only."""
    table = np.full(4 << 16, SYMBOL, np.uint8)
    characters = np.arange(len(table), dtype=np.uint32).tobytes().decode("utf-32-le", "surrogatepass")
    for kind, pattern in CLASSES.items():
        for run in regex.finditer(pattern, characters, regex.V1):
            table[run.start() : run.end()] = kind
    return table
