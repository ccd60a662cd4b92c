"""A reranker's fast mode: the cheap features leave a few candidates, and only those get the costly ones."""

from collections.abc import Mapping

import numpy as np

from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import Feature, by_position
from tutti.jobs.reranking.selection import finite, linear_scores, prepared
from tutti.jobs.reranking.weights import Weights

LEFT = 14
"""The candidates that reach the costly features. Half as many lost more than 0.2 BLEU, as did narrower searches."""


def cascaded(lists: NBest, costly: Mapping[int, Feature], weights: Weights, count: int) -> NBest:
    """The best `count`. The lists have the columns of all other features already."""
    ready = prepared(lists)
    order = np.lexsort((-linear_scores(ready, weights.rough or {}), lists.owners))
    rows = np.sort(order[lists.ranks < max(LEFT, count)])
    left = lists.take(rows)
    added = by_position((index, feature(left)) for index, feature in costly.items())
    ready = ready.take(rows).with_features({name: finite(values, left) for name, values in added.items()})
    scores = linear_scores(ready, weights.weights)
    return left.with_features(added | {"score": scores}).ranked(scores).top(count)
