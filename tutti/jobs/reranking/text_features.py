"""The features that need nothing but the source and the candidates."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, partial
from itertools import batched, chain, pairwise

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.data.numbers import numbers
from tutti.jobs.data.words import words
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import Columns, Feature
from tutti.jobs.reranking.selection import expected_utility, log_rank_weights

Readings = tuple[tuple[Decimal, ...], ...]


def length(lists: NBest, settings: MetricSettings) -> Columns:
    """Words, characters, and characters for each of the source's."""
    characters = _characters(lists.texts)
    return {
        "words": np.array(list(map(len, _words(lists.texts, settings.language))), float),
        "characters": characters,
        "ratio": characters / np.maximum(_characters(lists.sources), 1)[lists.owners],
    }


def repetition(lists: NBest, settings: MetricSettings) -> Columns:
    """The words and the bigrams that have occurred before in the candidate."""
    counts = [
        (len(text) - len(set(text)), len(text[1:]) - len(set(pairwise(text))))
        for text in _words(lists.texts, settings.language)
    ]
    return dict(zip(("words", "bigrams"), np.array(counts, float).reshape(-1, 2).T.copy(), strict=True))


def differing_numbers(lists: NBest, settings: MetricSettings, source_language: str | None) -> Columns:
    """The numbers that only one of source and candidate has, by value: 1,000.5 in English is 1.000,5 in German."""
    differing, count = [], cache(_differing)
    for source, texts in zip(lists.sources, lists.lists(), strict=True):
        wanted = _readings(source, source_language)
        differing += [count(wanted, _readings(text, settings.language)) for text in texts]
    return {"differing": np.array(differing, float)}


def _readings(text: str, language: str | None) -> Readings:
    """With and without words such as "million", since CLDR may not know the translation's word for it."""
    scaled = tuple(numbers(text, language))
    return scaled, scaled and tuple(numbers(text, language, scales=False))


def _differing(wanted: Readings, found: Readings) -> int:
    pairs = zip(map(Counter, wanted), map(Counter, found), strict=True)
    return min((ours - theirs).total() + (theirs - ours).total() for ours, theirs in pairs)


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


def _words(texts: Sequence[str], language: str) -> Iterator[list[str]]:
    """Candidates share most of what stands between their spaces, so each such run is looked at once."""
    for batch in batched(texts, 20_000):
        runs = list(map(str.split, batch))
        distinct = list(set(chain.from_iterable(runs)))
        known = dict(zip(distinct, words(distinct, language), strict=True))
        yield from (list(chain.from_iterable(map(known.__getitem__, text))) for text in runs)


def _characters(texts: Sequence[str]) -> Floats:
    return np.array([len(text) for text in texts], float)
