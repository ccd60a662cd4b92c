"""How text is scored."""

from importlib.util import find_spec
from typing import Literal, Self

from pydantic import Field, model_validator

from tutti.jobs.language import Language, canonical, uses_spaces
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.settings import Settings

TokenizerName = Literal[
    "auto", "13a", "none", "intl", "char", "zh", "ja-mecab", "ko-mecab", "spm", "flores101", "flores200", "spBLEU-1K"
]

SIGNIFICANT = 0.05
TOKENIZERS: dict[str, TokenizerName] = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
MECAB_MODULES = {"ja-mecab": "MeCab", "ko-mecab": "mecab_ko"}


class Scoring(Settings):
    tokenize: TokenizerName = "auto"
    """sacreBLEU's tokeniser for BLEU and NIST. `auto` takes the one that suits the language."""
    lowercase: bool = False
    """Ignore case in BLEU, chrF and NIST."""
    ter_case_sensitive: bool = False
    """Count a difference of case as an edit. As in sacreBLEU, TER ignores case by default."""


SCORING = ("language", *Scoring.model_fields)
"""All that decides a string metric's score."""


class MetricSettings(Scoring):
    language: Language
    """The language of the translations."""
    neural: dict[str, NeuralModel] = Field(default={}, exclude=True, repr=False)
    """The neural metrics that may be asked for, by name. Results leave them out, since a store can move."""

    @property
    def tokenizer(self) -> TokenizerName:
        if self.tokenize != "auto":
            return self.tokenize
        return TOKENIZERS.get(canonical(self.language), "13a" if uses_spaces(self.language) else "char")

    @property
    def splits_han(self) -> bool:
        """Whether TER takes each Chinese character as a word. Otherwise a whole sentence would be one word."""
        return canonical(self.language) in ("zh", "ja")

    @model_validator(mode="after")
    def _tokenizer_is_installed(self) -> Self:
        if self.tokenizer in MECAB_MODULES and find_spec(MECAB_MODULES[self.tokenizer]) is None:
            raise ValueError(
                f"The {self.tokenizer} tokeniser is not installed. "
                f"Run `pip install 'sacrebleu[{self.tokenizer[:2]}]'`, or set tokenize to char."
            )
        return self
