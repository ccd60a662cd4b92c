"""The features that need nothing but the source and the candidates."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.data.numbers import numbers
from tutti.jobs.data.words import words
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import Columns, Feature
from tutti.jobs.reranking.selection import expected_utility, log_rank_weights


def length(lists: NBest, settings: MetricSettings) -> Columns:
    """Words, characters, and characters for each of the source's."""
    characters = _characters(lists.texts)
    return {
        "words": np.array(list(map(len, words(lists.texts, settings.language))), float),
        "characters": characters,
        "ratio": characters / np.maximum(_characters(lists.sources), 1)[lists.owners],
    }


def repetition(lists: NBest, settings: MetricSettings) -> Columns:
    """The words and the bigrams that have occurred before in the candidate."""
    texts = words(lists.texts, settings.language)
    return {
        "words": np.array([len(text) - len(set(text)) for text in texts], float),
        "bigrams": np.array([len(text[1:]) - len(set(pairwise(text))) for text in texts], float),
    }


def differing_numbers(lists: NBest, settings: MetricSettings, source_language: str | None) -> Columns:
    """The numbers that only one of source and candidate has, by value: 1,000.5 in English is 1.000,5 in German."""
    differing = []
    for source, texts in zip(lists.sources, lists.lists(), strict=True):
        wanted = [Counter(numbers(source, source_language, scales)) for scales in (True, False)]
        for text in texts:  # "2 million" is right as 2000000, and also beside a word for million that CLDR lacks.
            found = [Counter(numbers(text, settings.language, scales)) for scales in (True, False)]
            differing.append(min((a - b).total() + (b - a).total() for a, b in zip(wanted, found, strict=True)))
    return {"differing": np.array(differing, float)}


def consensus(lists: NBest, settings: MetricSettings) -> Columns:
    """Expected BLEU and chrF against the list. A candidate weighs 1 / sqrt(rank), which needs no score."""
    log_weights = log_rank_weights(lists)[:, None] / 2
    return {
        "bleu": expected_utility(lists, log_weights, "bleu", settings)[:, 0],
        "chrf": expected_utility(lists, log_weights, "chrf", settings)[:, 0],
    }


def text_feature(name: str, settings: MetricSettings, source_language: str | None) -> Feature:
    if name == "numbers":
        return partial(differing_numbers, settings=settings, source_language=source_language)
    functions = {"length": length, "mbr": consensus, "repetition": repetition}
    return partial(functions[name], settings=settings)


def _characters(texts: Sequence[str]) -> Floats:
    return np.array([len(text) for text in texts], float)
