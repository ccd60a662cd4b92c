"""A reranker at work on new text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import with_columns
from tutti.jobs.reranking.pooling import pooled
from tutti.jobs.reranking.selection import reranked
from tutti.jobs.reranking.weights import Weights

if TYPE_CHECKING:
    from tutti.jobs.reranking.specs import Reranker


class RerankingTranslator:
    """Makes the calls that the steps of a reranker make, one after the other."""

    def __init__(self, spec: "Reranker") -> None:
        self.systems = [[(search.system.load(), search.count) for search in searches] for searches in spec.systems]
        self.languages: tuple[str, str] = self.systems[0][0][0].languages
        self.features = [feature.load() for feature in spec.features]
        self.weights = Weights.load(spec.weights)

    def nbest(self, sources: Sequence[str], count: int) -> NBest:
        """The best `count` of as many candidates as the weights were tuned on."""
        if not sources:
            return NBest.of([])
        lists = pooled([[system.nbest(sources, size) for system, size in searches] for searches in self.systems])
        return reranked(with_columns(lists, [feature(lists) for feature in self.features]), self.weights).top(count)
