"""The features that need nothing but the source and the candidates."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.language import uses_spaces
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import Columns, Feature
from tutti.jobs.reranking.selection import expected_utility, log_rank_weights

WORD = re.compile(r"\w+|[^\w\s]")
WORD_OR_CHARACTER = re.compile(r"[A-Za-z0-9]+|\S")
NUMBER = re.compile(r"\d+(?:[.,\u00a0\u202f]\d+)*")


def length(lists: NBest, settings: MetricSettings) -> Columns:
    """Words, characters, and characters for each of the source's."""
    characters = _characters(lists.texts)
    return {
        "words": np.array([len(words) for words in _words(lists, settings)], float),
        "characters": characters,
        "ratio": characters / np.maximum(_characters(lists.sources), 1)[lists.owners],
    }


def repetition(lists: NBest, settings: MetricSettings) -> Columns:
    """The words and the bigrams that have occurred before in the candidate."""
    texts = _words(lists, settings)
    return {
        "words": np.array([len(words) - len(set(words)) for words in texts], float),
        "bigrams": np.array([len(words[1:]) - len(set(pairwise(words))) for words in texts], float),
    }


def numbers(lists: NBest, settings: MetricSettings) -> Columns:
    """The numbers that only one of source and candidate has. 1,000.5 equals 1.000,5, in any script's digits."""
    sources = [_numbers(source) for source in lists.sources]
    pairs = zip((sources[owner] for owner in lists.owners.tolist()), map(_numbers, lists.texts), strict=True)
    return {"differing": np.array([(ours - theirs).total() + (theirs - ours).total() for ours, theirs in pairs], float)}


def consensus(lists: NBest, settings: MetricSettings) -> Columns:
    """Expected BLEU and chrF against the list. A candidate weighs 1 / sqrt(rank), which needs no score."""
    log_weights = log_rank_weights(lists)[:, None] / 2
    return {
        "bleu": expected_utility(lists, log_weights, "bleu", settings)[:, 0],
        "chrf": expected_utility(lists, log_weights, "chrf", settings)[:, 0],
    }


def text_feature(name: str, settings: MetricSettings) -> Feature:
    functions = {"length": length, "mbr": consensus, "repetition": repetition, "numbers": numbers}
    return partial(functions[name], settings=settings)


def _words(lists: NBest, settings: MetricSettings) -> list[list[str]]:
    pattern = WORD if uses_spaces(settings.language) else WORD_OR_CHARACTER
    return [pattern.findall(text.lower()) for text in lists.texts]


def _characters(texts: Sequence[str]) -> Floats:
    return np.array([len(text) for text in texts], float)


def _numbers(text: str) -> Counter[tuple[int, ...]]:
    return Counter(tuple(int(digit) for digit in number if digit.isdecimal()) for number in NUMBER.findall(text))
