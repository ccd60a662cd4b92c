"""The specs of features and of a whole reranker. Each is quick to import, and `load()` makes it work."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, PositiveInt

from tutti.jobs.alignment.settings import SmtScore
from tutti.jobs.decoding.specs import Decoder, ModelScore
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.ngram.settings import NgramScore
from tutti.jobs.plugins import Plugin
from tutti.jobs.reranking.settings import TextFeatureName, WeightingSettings
from tutti.jobs.settings import UNKEYED, Settings

if TYPE_CHECKING:
    from tutti.jobs.reranking.columns import Feature
    from tutti.jobs.reranking.translator import RerankingTranslator


class TextFeature(Settings):
    """A feature that needs nothing but the source and the candidates."""

    kind: Literal["text"] = "text"
    name: TextFeatureName
    metric: MetricSettings
    source_language: str | None = None
    """For `numbers`, which reads them as each language writes them."""

    def load(self) -> "Feature":
        from tutti.jobs.reranking.text_features import text_feature

        return text_feature(self.name, self.metric, self.source_language)


class FunctionFeature(Settings):
    """The user's own feature."""

    kind: Literal["function"] = "function"
    function: Plugin

    def load(self) -> "Feature":
        from tutti.jobs.reranking.function_feature import function_feature

        return function_feature(self.function)


class NeuralFeature(Settings):
    """A neural metric's score against the source, or with `mbr` its expectation against the other candidates."""

    kind: Literal["neural"] = "neural"
    model: NeuralModel
    mbr: WeightingSettings | None = None

    @classmethod
    def of(cls, model: NeuralModel) -> "NeuralFeature":
        """A metric that needs a reference weighs the candidates as the feature `mbr` does."""
        return cls(
            model=model, mbr=WeightingSettings(weighting="rank", temperature=2) if model.reference == "needed" else None
        )

    def load(self) -> "Feature":
        from tutti.jobs.reranking.neural_feature import neural_columns

        return partial(neural_columns, self.model, self.mbr)


FeatureSpec = Annotated[
    ModelScore | NgramScore | SmtScore | TextFeature | FunctionFeature | NeuralFeature, Field(discriminator="kind")
]


def costly_places(features: Sequence[object]) -> tuple[int, ...]:
    """Of the features that run a network on each candidate by itself."""
    return tuple(
        place
        for place, each in enumerate(features)
        if isinstance(each, ModelScore) or (isinstance(each, NeuralFeature) and each.mbr is None)
    )


class Reranker(Settings):
    """Systems that propose candidates, features that score them, and weights that choose."""

    kind: Literal["reranker"] = "reranker"
    systems: "tuple[tuple[Proposer, ...], ...]"
    """For each system, its searches: the beam, and perhaps sampling."""
    features: tuple[FeatureSpec, ...]
    weights: Path
    """The `weights.json` of a tuning step."""
    names: Annotated[dict[str, str], UNKEYED] = Field(default={})
    """What the experiments file calls its features, for the weights in an export."""
    fast: bool = False

    def load(self) -> "RerankingTranslator":
        from tutti.jobs.reranking.translator import RerankingTranslator

        systems = [[(search.system.load(), search.count) for search in searches] for searches in self.systems]
        spared = costly_places(self.features) if self.fast else ()
        return RerankingTranslator(systems, [feature.load() for feature in self.features], self.weights, spared)


class Proposer(Settings):
    system: Annotated[Decoder | Reranker, Field(discriminator="kind")]
    count: PositiveInt
