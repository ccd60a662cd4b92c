"""A reranker at work on new text."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.cascade import cascaded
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

    def __init__(
        self, systems: list[list[Search]], features: list[Feature], weights: Path, spared: Sequence[int] = ()
    ) -> None:
        """In the fast mode, `spared` are the places of the features that few candidates get."""
        self.systems, self.features, self.weights = systems, features, Weights.load(weights)
        self.spared = {place: features[place] for place in spared if self.weights.rough is not None}
        self.languages: tuple[str, str] = systems[0][0][0].languages

    def nbest(self, sources: Sequence[str], count: int) -> NBest:
        """The best `count` of as many candidates as the weights were tuned on."""
        if not sources:
            return NBest.of([])
        lists = pooled([[system.nbest(sources, size) for system, size in searches] for searches in self.systems])
        columns = [{} if place in self.spared else feature(lists) for place, feature in enumerate(self.features)]
        if self.spared:
            return cascaded(with_columns(lists, columns), self.spared, self.weights, count)
        return reranked(with_columns(lists, columns), self.weights).top(count)
