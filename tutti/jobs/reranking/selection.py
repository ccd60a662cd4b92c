"""From features and weights to a ranking, by the highest score or by the least Bayes risk."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.errors import InputError
from tutti.jobs.metrics.base import Metric
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import TunableName, metric, metric_sign
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import LEFT_OUT, POSITIONAL
from tutti.jobs.reranking.weights import Weights

LOG_PROBABILITY = re.compile(r"logprob|member\d+")
LARGEST = 1e30
"""Toolkits write the lowest float32 for minus infinity."""


def prepared(lists: NBest) -> NBest:
    """The lists as weights see them: with finite features, log probabilities per token, and -log(rank)."""
    columns = {name: finite(np.where(values == LEFT_OUT, 0, values), lists) for name, values in lists.features.items()}
    if "length" in columns:
        for name in filter(LOG_PROBABILITY.fullmatch, lists.features):
            per_token = "per_token" if name == "logprob" else f"{name}_per_token"
            columns[per_token] = columns[name] / np.maximum(columns["length"], 1)
    return replace(lists, features=columns | {"rank": log_rank_weights(lists)})


def prepared_for(lists: NBest, weights: Weights) -> NBest:
    """`prepared`, with a column for each weight. Only what was sparse in tuning may be missing, and counts as 0."""
    ready, left_out = prepared(lists), sparse_columns(lists)
    absent = [name for name in weights.weights if name not in ready.features]
    sparse = weights.sparse
    if sparse is None:  # Weights that do not say: Moses' sparse features come in families, such as wt_ and pp_.
        families = {name.partition("_")[0] for name in lists.features if "_" in name}
        sparse = (*left_out, *(name for name in absent if "_" in name and name.partition("_")[0] in families))
    for name in weights.weights:
        if (name in absent or name in left_out) and name not in sparse:
            where = "these lists" if name in absent else "some of these candidates"
            raise InputError(
                f"The weights were tuned with the feature '{POSITIONAL.sub('', name)}', which {where} lack."
            )
    return ready.with_features(dict.fromkeys(absent, np.zeros(len(lists.texts))))


def sparse_columns(lists: NBest) -> tuple[str, ...]:
    return tuple(name for name, values in lists.features.items() if LEFT_OUT in values)


def finite(values: Floats, lists: NBest) -> Floats:
    """A missing value becomes its list's lowest, and an infinite one lies as far beyond the list as that is wide."""
    known = np.abs(values) < LARGEST
    if known.all():
        return values
    masked = np.where(known, values, np.nan)
    low, high = (np.nan_to_num(f.reduceat(masked, lists.offsets[:-1]))[lists.owners] for f in (np.fmin, np.fmax))
    width = np.maximum(high - low, 1)
    return np.where(known, values, np.select([values > 0, values < 0], [high + width, low - width], low))


def log_rank_weights(lists: NBest) -> Floats:
    return -np.log1p(lists.ranks)


def linear_scores(lists: NBest, weights: dict[str, float]) -> Floats:
    """Column by column, so that equal candidates tie exactly, which a matrix product does not promise."""
    return sum((weight * lists.features[name] for name, weight in weights.items()), np.zeros(len(lists.texts)))


def expected_utility(lists: NBest, log_weights: Floats, utility: TunableName, settings: MetricSettings) -> Floats:
    return metric_sign(utility) * expectation(lists, log_weights, metric(utility, settings))


def expectation(lists: NBest, log_weights: Floats, measure: Metric) -> Floats:
    """For each y, the sum over y' of measure(y, y') * p(y' | x): the Bayes risk with its sign turned.

    `log_weights` [candidates, weightings] gives p by a softmax within each list. The result has the same shape.
    """
    if "votes" in lists.features:  # A pooled candidate counts once for each system that proposed it.
        log_weights = log_weights + np.log(np.maximum(lists.features["votes"], 1))[:, None]
    weights = (np.exp(log_weights[rows] - log_weights[rows].max(axis=0)) for rows in list_rows(lists))
    expected = measure.expected(lists.lists(), (each / each.sum(axis=0) for each in weights), lists.sources)
    # Rounded, so that the order of a sum cannot break a tie: of equals, the earlier candidate wins.
    return np.round(np.vstack([log_weights[:0], *expected]), 9)


def list_rows(lists: NBest) -> Iterator[slice]:
    return (slice(start, end) for start, end in pairwise(lists.offsets.tolist()))


def final_scores(lists: NBest, weights: Weights) -> Floats:
    """What `prepared` lists are ranked by."""
    scores = linear_scores(lists, weights.weights)
    if weights.utility is None:
        return scores
    return expected_utility(lists, scores[:, None], weights.utility, weights.metric)[:, 0]


def reranked(lists: NBest, weights: Weights) -> NBest:
    """The lists in their new order, with the new `score`."""
    if not lists.texts:
        return lists
    scores = final_scores(prepared_for(lists, weights), weights)
    return lists.with_features({"score": scores}).ranked(scores)
