"""How a member is fine-tuned by minimum risk training."""

from typing import Annotated, Any, Literal, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from tutti.jobs.errors import suggestion
from tutti.jobs.metrics.table import MetricName
from tutti.jobs.models.settings import Auto
from tutti.jobs.plugins import Plugin
from tutti.jobs.settings import UNKEYED, Settings
from tutti.jobs.training.settings import OptimizerName, Rate, Schedule


class MrtSettings(Settings):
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
    optimizer: OptimizerName = "muon"
    """Muon for the layers' matrices with AdamW for the rest, or AdamW for all."""
    learning_rate: PositiveFloat | Auto = "auto"
    """The rate at the end of the warm-up. By default it follows from the width and the optimiser."""
    schedule: Schedule = "linear"
    """After the warm-up the rate falls in a line to zero, falls as the update's inverse square root, or stays."""
    warmup: NonNegativeInt | Auto = "auto"
    """Updates over which the rate rises from zero. By default a twentieth of the run."""
    dropout: Rate = 0.0
    """While the gradient is taken. Candidates are always found without it."""
    validate_every: PositiveInt | Auto = "auto"
    """Updates between checks on dev. By default at most ten checks, and fewer if they would slow the run."""
    patience: PositiveInt | None = None
    """Stop after this many checks on dev without a new best."""
    seed: Annotated[int, Field(ge=0, lt=1 << 63)] = 1
    """Decides the order of the data, the samples and the dropout."""
    mixed_precision: bool = True
    """Multiply 16-bit numbers: bfloat16 on a GPU, and integers on most x86 CPUs. Weights and sums stay float32."""

    @field_validator("loss", mode="before")
    @classmethod
    def _metric_or_function(cls, value: Any, info: ValidationInfo) -> Any:
        """One message for a mistake, where the union would give one for each of its sides."""
        if isinstance(value, dict | Plugin) or value in get_args(MetricName):
            return value
        if isinstance(value, str) and (":" in value or value.endswith(".py")):
            return Plugin.model_validate(value, context=info.context)
        fix = suggestion(str(value).lower(), get_args(MetricName))
        raise ValueError(f"'{value}' is neither a metric nor a file.py:function. {fix}")
