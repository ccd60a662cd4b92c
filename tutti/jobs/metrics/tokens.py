"""From text to flat arrays of token ids, with the tokens that sacreBLEU would find.

sacreBLEU runs four regular expressions over every line, which costs more than all the counting that follows. None of
them looks past a space, so here each distinct word goes through them once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import chain, count
from operator import iadd
from typing import Self

import numpy as np
from sacrebleu import BLEU
from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp
from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh

from tutti.jobs.arrays import Indices, offsets_of


@dataclass(frozen=True)
class SymbolIds:
    """Text `i` is `ids[offsets[i]:offsets[i + 1]]`. Ids mean nothing outside one `SymbolIds`."""

    ids: Indices
    offsets: Indices

    @classmethod
    def of_words(cls, texts: Iterable[list[str]]) -> Self:
        vocabulary: dict[str, int] = defaultdict(count().__next__)
        lengths = []

        def measured(words: list[str]) -> list[str]:
            lengths.append(len(words))
            return words

        # Streamed, so that each text's words are freed while they are still in the processor's cache.
        ids = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(map(measured, texts))), np.int64)
        return cls(ids, offsets_of(lengths))

    @classmethod
    def of_characters(cls, texts: Iterable[str]) -> Self:
        """Without whitespace."""
        dense = ["".join(text.split()) for text in texts]
        ids = np.frombuffer("".join(dense).encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)
        return cls(ids, offsets_of(list(map(len, dense))))

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)


Splitter = Callable[[str], list[str]]


def word_splitter(tokenizer: str) -> Splitter:
    """The function from a text to its tokens, for one of sacreBLEU's tokenisers. It remembers the words that it met."""
    whole = BLEU(tokenize=tokenizer).tokenizer
    by_word = _word_by_word(TokenizerRegexp() if tokenizer == "zh" else whole)
    spaced = _SpacedCharacters()

    def split(text: str) -> list[str]:
        return str(whole(text.rstrip())).split()

    def split_13a(text: str) -> list[str]:
        # A hyphen at a line break joins two words.
        return split(text) if "\n" in text else by_word(text)

    def split_zh(text: str) -> list[str]:
        # Unlike 13a, zh does not pad the line, so a stop at either end stays attached to a digit.
        text = text.strip()
        return split(text) if {text[:1], text[-1:]} & {".", ","} else by_word(text.translate(spaced))

    return {"13a": split_13a, "zh": split_zh}.get(tokenizer, split)


def _word_by_word(tokenize: Callable[[str], str]) -> Splitter:
    tokens = lru_cache(1 << 17)(lambda word: [word] if word.isalnum() else tokenize(f" {word} ").split())
    return lambda text: reduce(iadd, map(tokens, text.split()), [])


class _SpacedCharacters(dict[int, str]):
    """A table for `str.translate` that puts spaces round Chinese characters, filled as they are met."""

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, f" {chr(code)} " if TokenizerZh._is_chinese_char(chr(code)) else chr(code))
