"""How a reranker's weights are fitted."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from tutti.jobs.metrics.table import METRICS, TargetName, TunableName
from tutti.jobs.settings import UNKEYED, Settings

Method = Literal["optuna", "regression", "pairwise"]
Weighting = Literal["auto", "logprob", "per-token", "rank", "uniform"]
TextFeatureName = Literal["length", "mbr", "repetition", "numbers"]

FEATURES, TUNED = "features.parquet", "weights.json"
TEXT_FEATURES: tuple[TextFeatureName, ...] = get_args(TextFeatureName)


class TuneSettings(Settings):
    """How the weights of a linear reranker are fitted."""

    method: Method = "optuna"
    """Search on the corpus score, regress onto sentence scores, or rank pairs of good and bad candidates."""
    metric: TargetName = "bleu"
    """What the weights should improve. `ter-bleu` is (TER - BLEU) / 2, and a mix may have weights: `2*comet+chrf`."""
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


class EarlierStudies(Settings):
    """Where a tuning step looks for trials that it need not repeat. They save time and change no result."""

    steps: Annotated[str, UNKEYED]
    """The folder that holds the finished steps."""


class WeightingSettings(Settings):
    """How the candidates of a list serve as each other's references."""

    weighting: Weighting = "auto"
    """A candidate weighs exp(x / temperature), where x is its log probability, that per token, -log(rank), or 0.
    `auto` chooses on dev."""
    temperature: Annotated[float, Field(ge=1e-6)] | Literal["auto"] = "auto"
    """Higher evens the weights out. `auto` chooses on dev."""
    approximate: bool = False
    """For a neural utility: compare only the most promising candidates with all others, which takes linear time."""

    @model_validator(mode="after")
    def _uniform_has_no_temperature(self) -> Self:
        if self.weighting == "uniform" and self.temperature != "auto":
            raise ValueError("Uniform weights have no temperature. Leave it out.")
        return self


class MbrSettings(WeightingSettings):
    """Minimum Bayes risk: the candidate that agrees best with the others, each weighted by its probability."""

    utility: TunableName = "bleu"
    """The measure of agreement."""

    @model_validator(mode="after")
    def _only_neural_is_approximated(self) -> Self:
        if self.approximate and self.utility in METRICS:
            raise ValueError(f"Only a neural utility can be approximated, and {self.utility} is none.")
        return self
