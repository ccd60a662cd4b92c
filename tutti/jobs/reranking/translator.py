"""A reranker at work on new text."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import Feature, with_columns
from tutti.jobs.reranking.pooling import pooled
from tutti.jobs.reranking.selection import reranked
from tutti.jobs.reranking.weights import Weights

if TYPE_CHECKING:
    from tutti.jobs.decoding.translator import Translator

type Search = tuple[Translator | RerankingTranslator, int]
"""What proposes candidates, and how many."""


class RerankingTranslator:
    """Makes the calls that the steps of a reranker make, one after the other."""

    def __init__(self, systems: list[list[Search]], features: list[Feature], weights: Path) -> None:
        self.systems, self.features, self.weights = systems, features, Weights.load(weights)
        self.languages: tuple[str, str] = systems[0][0][0].languages

    def nbest(self, sources: Sequence[str], count: int) -> NBest:
        """The best `count` of as many candidates as the weights were tuned on."""
        if not sources:
            return NBest.of([])
        lists = pooled([[system.nbest(sources, size) for system, size in searches] for searches in self.systems])
        return reranked(with_columns(lists, [feature(lists) for feature in self.features]), self.weights).top(count)
