"""Queries to an n-gram model, through KenLM."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import kenlm
import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.data.words import tokenized
from tutti.jobs.errors import InputError
from tutti.jobs.language import lowercased
from tutti.jobs.nbest import NBest


def prepared(lines: Sequence[str], tokens: str, lowercase: bool, language: str | None) -> list[str]:
    """Text as the model sees it, when it is estimated and when it scores."""
    lines = tokenized(lines) if tokens == "words" else [line.replace("\0", " ") for line in lines]
    return lowercased(lines, language) if lowercase else lines


@dataclass(frozen=True)
class NgramModel:
    model: Any

    @staticmethod
    def load(path: Path) -> "NgramModel":
        if not path.is_file():
            raise InputError("there is no such language model.", path)
        return NgramModel(_loaded(path, path.stat().st_mtime_ns))

    def score(self, lines: Sequence[str]) -> tuple[Floats, Floats]:
        """Each line's natural log probability and its number of tokens, both with the end of the sentence."""
        logprobs = np.fromiter(map(self.model.score, lines), np.float64, len(lines)) * math.log(10)
        return logprobs, np.array([len(line.encode().split()) + 1 for line in lines], np.float64)

    def count_unknown(self, lines: Sequence[str]) -> Floats:
        words = [line.encode().split() for line in lines]
        unknown = {word for word in set().union(*words) if word not in self.model}
        return np.array([sum(word in unknown for word in line) for line in words], np.float64)


@lru_cache(maxsize=4)
def _loaded(path: Path, modified: int) -> Any:
    """Kept between shards, because reading an ARPA file can take longer than scoring with it."""
    config = kenlm.Config()
    config.show_progress = False
    config.arpa_complain = kenlm.ARPALoadComplain.NONE
    try:
        return kenlm.Model(str(path), config)
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"not an ARPA or KenLM binary model of order 2 to 6. KenLM says: {error}", path) from None


@dataclass(frozen=True)
class NgramFeature:
    model: NgramModel
    prepare: Callable[[Sequence[str]], list[str]]

    def __call__(self, lists: NBest) -> dict[str, Floats]:
        lines = self.prepare(lists.texts)
        logprobs, lengths = self.model.score(lines)
        return {"logprob": logprobs, "per_token": logprobs / lengths, "unknown": self.model.count_unknown(lines)}
