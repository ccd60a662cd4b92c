"""What is done to a text before it is cut into pieces, and undone after."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import regex

from tutti.jobs.data.normalisation import plain_characters
from tutti.jobs.language import lowercased

SET_APART = regex.compile(r"""((?!(?<=\p{L})[":]\p{L})[!-&(-+/:-@\[-_{-~\p{Sc}¿¡„“”])""")
APOSTROPHE = regex.compile(r"(?<!\w)'|'(?!\w)")
"""Moses sets apart every character that it does not know as a letter, such as a Thai tone mark or a Persian comma, and
joins only these to their words again. So only these are set apart, and not inside a word such as `İzmir'de`."""


@dataclass(frozen=True)
class Spelling:
    lowercase: bool = False
    moses: str | None = None
    """The language whose Moses rules apply."""
    language: str | None = None
    """Fits both to the language's script. A model that was trained without it must go on reading text without it."""
    normalise: bool = False
    """Whether to drop the differences that a reader cannot see. Only a source does."""

    def apply(self, texts: Sequence[str]) -> Sequence[str]:
        if self.normalise:
            texts = list(map(plain_characters, texts))
        if self.moses:
            normalizer, tokenizer, _ = self._moses
            texts = [tokenizer.tokenize(normalizer.normalize(text), escape=False, return_str=True) for text in texts]
        return lowercased(texts, self.language) if self.lowercase else texts

    def undo(self, texts: Sequence[str]) -> Sequence[str]:
        return [self._moses[2].detokenize(text.split(), unescape=False) for text in texts] if self.moses else texts

    @cached_property
    def _moses(self) -> tuple[Any, Any, Any]:
        from sacremoses import MosesDetokenizer, MosesPunctNormalizer, MosesTokenizer

        tokenizer = MosesTokenizer(self.moses)
        if self.language:
            tokenizer.PAD_NOT_ISALNUM, tokenizer.NON_SPECIFIC_APOSTROPHE = (SET_APART, r" \1 "), (APOSTROPHE, " ' ")
        return MosesPunctNormalizer(self.moses), tokenizer, MosesDetokenizer(self.moses)
