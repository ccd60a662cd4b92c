"""Settings of n-gram language models."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from tutti.jobs.settings import Settings

if TYPE_CHECKING:
    from tutti.jobs.ngram.scoring import NgramFeature

MODEL = "model.arpa"

Tokenization = Literal["words", "spaces"]


class NgramSettings(Settings):
    """An interpolated modified Kneser-Ney model of the target language."""

    order: Annotated[int, Field(ge=2, le=6)] = 5
    """The longest n-gram."""
    prune: bool = False
    """Leave out trigrams and longer that occur once, as `lmplz --prune 0 0 1` does."""
    tokens: Tokenization = "words"
    """`words` sets apart punctuation and each Chinese or Japanese character. `spaces` takes the text as it is."""
    lowercase: bool = False
    """Lowercase the text, and the candidates before they are scored."""


class NgramScore(Settings):
    """The feature: an ARPA or KenLM binary model's score of each candidate."""

    kind: Literal["ngram"] = "ngram"
    model: Path
    tokens: Tokenization = "spaces"
    lowercase: bool = False
    language: str | None = None
    """Whose rules lowercase the text."""

    def load(self) -> "NgramFeature":
        from tutti.jobs.ngram.scoring import NgramFeature, NgramModel, prepared

        prepare = partial(prepared, tokens=self.tokens, lowercase=self.lowercase, language=self.language)
        return NgramFeature(NgramModel.load(self.model), prepare)
