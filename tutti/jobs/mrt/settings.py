"""How a member is fine-tuned by minimum risk training."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from tutti.jobs.errors import suggestion
from tutti.jobs.metrics.table import METRICS, MetricName, neural_names
from tutti.jobs.models.settings import Auto
from tutti.jobs.plugins import Plugin
from tutti.jobs.settings import UNKEYED
from tutti.jobs.training.settings import OptimizerSettings, Rate


class MrtSettings(OptimizerSettings):
    """Minimum risk training of a trained member."""

    loss: MetricName | Plugin = "bleu"
    """A sentence metric, or `file.py:function`, which is given lists of sources, translations and references and
    returns a loss for each. One that reads files is written `{function: file.py:function, files: [...]}`."""
    length_credit: Annotated[float, Field(ge=0, le=1)] = 0.1
    """For `bleu`: how far the log of the brevity penalty may rise above zero. At 0, plain sentence BLEU, the output
    tends to shrink."""
    alpha: PositiveFloat = 0.005
    """The sharpness of Q. Near zero all candidates weigh alike, and at one they weigh as their probabilities."""
    samples: Annotated[int, Field(ge=2, le=1000)] = 12
    """Candidates for each sentence, before duplicates are removed."""
    candidates: Literal["sample", "beam"] = "sample"
    """How the candidates are found."""
    temperature: PositiveFloat = 0.5
    """For sampling: divides the logits, in Q too. Below 1, the candidates lie nearer to what a search would find."""
    include_reference: bool = False
    """Whether the reference joins the candidates."""
    token_loss_weight: NonNegativeFloat = 0.0
    """The weight of the reference's negative log likelihood for each token, beside the risk."""
    updates: PositiveInt | Auto = "auto"
    """The budget. By default 700 updates, or fewer if that would be more than five epochs."""
    batch_sentences: PositiveInt = 64
    """Source sentences in an update, over all workers."""
    pass_tokens: Annotated[PositiveInt | Auto, UNKEYED] = "auto"
    """Candidate tokens in one backward pass, as the references' lengths foretell them. Fewer need less memory, and
    give the same gradient."""
    max_length: PositiveInt = 128
    """Sentences of more tokens than this are left out."""
    dropout: Rate = 0.0
    """While the gradient is taken. Candidates are always found without it."""

    @field_validator("loss", mode="before")
    @classmethod
    def _metric_or_function(cls, value: Any, info: ValidationInfo) -> Any:
        """One message for a mistake, where the union would give one for each of its sides."""
        names = [*METRICS, *neural_names(info)]
        if isinstance(value, dict | Plugin) or value in names:
            return value
        if isinstance(value, str) and (":" in value or value.endswith(".py")):
            return Plugin.model_validate(value, context=info.context)
        fix = suggestion(str(value).lower(), names)
        raise ValueError(f"'{value}' is neither a metric nor a file.py:function. {fix}")
