"""Features of the text alone, the user's own, and the job that computes any feature."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.errors import JobError
from tutti.jobs.language import uses_spaces
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.plugins import Plugin
from tutti.jobs.reranking.selection import expected_utility, log_rank_weights
from tutti.jobs.reranking.settings import FEATURES, FeatureSpec, TextFeatureName
from tutti.jobs.work import Work

Columns = dict[str, Floats]
Feature = Callable[[NBest], Columns]

SHARD_CHARACTERS = 2_000_000

WORD = re.compile(r"\w+|[^\w\s]")
WORD_OR_CHARACTER = re.compile(r"[A-Za-z0-9]+|\S")
NUMBER = re.compile(r"\d+(?:[.,\u00a0\u202f]\d+)*")
POSITIONAL = re.compile(r"f\d+\.")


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


def text_feature(name: TextFeatureName, settings: MetricSettings) -> Feature:
    functions = {"length": length, "mbr": consensus, "repetition": repetition, "numbers": numbers}
    return partial(functions[name], settings=settings)


def _words(lists: NBest, settings: MetricSettings) -> list[list[str]]:
    pattern = WORD if uses_spaces(settings.language) else WORD_OR_CHARACTER
    return [pattern.findall(text.lower()) for text in lists.texts]


def _characters(texts: Sequence[str]) -> Floats:
    return np.array([len(text) for text in texts], float)


def _numbers(text: str) -> Counter[tuple[int, ...]]:
    return Counter(tuple(int(digit) for digit in number if digit.isdecimal()) for number in NUMBER.findall(text))


def function_feature(plugin: Plugin) -> Feature:
    function = plugin.load()

    def feature(lists: NBest) -> Columns:
        result = function([lists.sources[owner] for owner in lists.owners.tolist()], list(lists.texts))
        named = result if isinstance(result, Mapping) else {"value": result}
        try:
            return {str(name): np.asarray(values, float).reshape(len(lists.texts)) for name, values in named.items()}
        except (TypeError, ValueError) as error:
            raise JobError(
                f"{plugin.path.name}:{plugin.function} must return one number for each of its {len(lists.texts)} "
                f"candidates, or a dictionary of such lists: {error}."
            ) from None

    return feature


def with_columns(lists: NBest, features: Sequence[Columns]) -> NBest:
    """The i-th feature's columns become `fi.COLUMN`, in place of an earlier reranker's.

    They go by position because the names of systems must stay out of steps.
    """
    own = {name: values for name, values in lists.features.items() if not POSITIONAL.match(name)}
    added = {f"f{i}.{name}": values for i, columns in enumerate(features) for name, values in columns.items()}
    return replace(lists, features=own | added)


def load_with_features(lists: Path, features: Sequence[Path]) -> NBest:
    return with_columns(NBest.load(lists), [load_columns(path) for path in features])


def compute_feature(work: Work, *, feature: FeatureSpec, lists: Path) -> None:
    """Writes `features.parquet`, with a row for each candidate."""
    shards = NBest.load(lists).shards(SHARD_CHARACTERS)
    parts = [load_columns(folder / FEATURES) for folder in work.map("score", partial(_score, feature), shards)]
    names = dict.fromkeys(name for part in parts for name in part)
    if any(part.keys() != names.keys() for part in parts):
        raise JobError(f"A feature must always give the same columns, but only some calls gave all of {list(names)}.")
    save_columns(work.folder / FEATURES, {name: np.concatenate([part[name] for part in parts]) for name in names})


def _score(feature: FeatureSpec, folder: Path, lists: NBest) -> None:
    save_columns(folder / FEATURES, feature.load()(lists))


def save_columns(path: Path, columns: Columns) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table(columns), path)


def load_columns(path: Path) -> Columns:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(path).read(use_threads=False)
    return {name: table[name].to_numpy().astype(float) for name in table.column_names}
