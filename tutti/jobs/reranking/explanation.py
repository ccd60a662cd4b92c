"""Why a reranker chose as it did: each sentence's best candidates, and what each feature gave them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tutti.jobs.nbest import NBest, spans
from tutti.jobs.reranking.columns import SHARD_CHARACTERS, load_with_features
from tutti.jobs.reranking.names import Names, feature_name, feature_of
from tutti.jobs.reranking.selection import final_scores, linear_scores, prepared_for
from tutti.jobs.reranking.weights import Weights


class Candidate(NamedTuple):
    text: str
    rank: int
    """Its place before reranking, from 1."""
    score: float
    """How far it lies above the candidate of rank 1. For minimum Bayes risk, in expected utility."""
    contributions: dict[str, float]
    """Each feature's part of `score`. Minimum Bayes risk has none."""


Explanation = list[list[Candidate]]
"""For each part of a line, its best candidates. That of rank 1 follows, if it is not among them."""


def explain(lists: Path, features: Sequence[Path], weights: Path, names: Names, count: int) -> list[Explanation]:
    """For each line, from the files that a selection step read."""
    tuned = Weights.load(weights)
    shards = (load_with_features(lists, features, span) for span in spans(lists, SHARD_CHARACTERS) if span.lists)
    return [line for shard in shards for line in _explain(prepared_for(shard, tuned), tuned, names, count)]


def _explain(lists: NBest, tuned: Weights, names: Names, count: int) -> Iterator[Explanation]:
    by_feature: dict[str, dict[str, float]] = {}
    for column, weight in tuned.weights.items() if tuned.utility is None else ():
        by_feature.setdefault(feature_name(feature_of(column), names), {})[column] = weight
    scores = np.column_stack([final_scores(lists, tuned), *(linear_scores(lists, own) for own in by_feature.values())])
    owners, ranks = lists.owners, lists.ranks
    order = np.lexsort((-scores[:, 0], owners))
    rows = order[(ranks < count) | (ranks[order] == 0)]
    gains = scores[rows] - scores[rows - ranks[rows]]
    parts: Explanation = [[] for _ in lists.sources]
    for row, (score, *shares) in zip(rows.tolist(), gains.tolist(), strict=True):
        contributions = dict(zip(by_feature, shares, strict=True))
        parts[owners[row]].append(Candidate(lists.texts[row], int(ranks[row]) + 1, score, contributions))
    return (parts[start:end] for start, end in pairwise(lists.lines.tolist()))
