"""How weights are fitted, and the specs of features and of a whole reranker."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from tutti.jobs.alignment.settings import SmtScore
from tutti.jobs.decoding.specs import Decoder, ModelScore
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.ngram.settings import NgramScore
from tutti.jobs.plugins import Plugin
from tutti.jobs.settings import UNKEYED, Settings

if TYPE_CHECKING:
    from tutti.jobs.reranking.features import Feature
    from tutti.jobs.reranking.reranker import RerankingTranslator

Method = Literal["optuna", "regression", "pairwise"]
Target = Literal["bleu", "ter", "chrf", "ter-bleu"]
Utility = Literal["bleu", "chrf", "ter"]
Weighting = Literal["auto", "logprob", "per-token", "rank", "uniform"]
TextFeatureName = Literal["length", "mbr", "repetition", "numbers"]

FEATURES, TUNED = "features.parquet", "weights.json"
TEXT_FEATURES: tuple[TextFeatureName, ...] = get_args(TextFeatureName)


class TuneSettings(Settings):
    """How the weights of a linear reranker are fitted."""

    method: Method = "optuna"
    """Search on the corpus score, regress onto sentence scores, or rank pairs of good and bad candidates."""
    metric: Target = "bleu"
    """What the weights should improve. `ter-bleu` is (TER - BLEU) / 2."""
    trials: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    """For optuna: the budget. The search restarts every 200 trials, and a larger budget continues the kept study."""
    average: bool = True
    """For optuna: average the restarts' weights, which overfits less. Otherwise keep the best point on dev."""
    top: PositiveInt = 10
    """For pairwise: this many of each list's best candidates are good (r)."""
    bottom: PositiveInt = 25
    """For pairwise: this many of its worst are bad (k). Both shrink in proportion on shorter lists."""
    folds: Annotated[int, Field(ge=0, le=20)] = 4
    """The folds of the cross-validated dev score. With 0 there is none, and tuning is five times as fast."""
    seed: NonNegativeInt = 1
    """For the search and the folds."""

    @field_validator("folds")
    @classmethod
    def _folds_leave_something_out(cls, folds: int) -> int:
        if folds == 1:
            raise ValueError("One fold leaves nothing to tune on. Use 2 or more, or 0 for no cross-validation.")
        return folds


class StudyFile(Settings):
    """Where Optuna's trials are kept between steps. It saves time and changes no result."""

    path: Annotated[str, UNKEYED]


class MbrSettings(Settings):
    """Minimum Bayes risk: the candidate that agrees best with the others, each weighted by its probability."""

    utility: Utility = "bleu"
    """The measure of agreement."""
    weighting: Weighting = "auto"
    """A candidate weighs exp(x / temperature), where x is its log probability, that per token, -log(rank), or 0.
    `auto` chooses on dev."""
    temperature: Annotated[float, Field(ge=1e-6)] | Literal["auto"] = "auto"
    """Higher evens the weights out. `auto` chooses on dev."""

    @model_validator(mode="after")
    def _uniform_has_no_temperature(self) -> Self:
        if self.weighting == "uniform" and self.temperature != "auto":
            raise ValueError("Uniform weights have no temperature. Leave it out.")
        return self


class Weights(Settings):
    """What tuning finds, and all that selection needs."""

    weights: dict[str, float]
    """A candidate's score is the weighted sum of these columns."""
    utility: Utility | None = None
    """With one, the scores are log weights for minimum Bayes risk. Without, the highest score wins."""
    metric: MetricSettings


class TextFeature(Settings):
    """A feature that needs nothing but the source and the candidates."""

    kind: Literal["text"] = "text"
    name: TextFeatureName
    metric: MetricSettings

    def load(self) -> "Feature":
        from tutti.jobs.reranking.features import text_feature

        return text_feature(self.name, self.metric)


class FunctionFeature(Settings):
    """The user's own feature."""

    kind: Literal["function"] = "function"
    function: Plugin

    def load(self) -> "Feature":
        from tutti.jobs.reranking.features import function_feature

        return function_feature(self.function)


FeatureSpec = Annotated[ModelScore | NgramScore | SmtScore | TextFeature | FunctionFeature, Field(discriminator="kind")]


class Reranker(Settings):
    """Systems that propose candidates, features that score them, and weights that choose."""

    kind: Literal["reranker"] = "reranker"
    systems: "tuple[tuple[Proposer, ...], ...]"
    """For each system, its searches: the beam, and perhaps sampling."""
    features: tuple[FeatureSpec, ...]
    weights: Path
    """The `weights.json` of a tuning step."""

    def load(self) -> "RerankingTranslator":
        from tutti.jobs.reranking.reranker import RerankingTranslator

        return RerankingTranslator(self)


class Proposer(Settings):
    system: Annotated[Decoder | Reranker, Field(discriminator="kind")]
    count: PositiveInt
