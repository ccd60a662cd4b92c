"""How a member or a language model is trained, and how its checkpoints are averaged."""

import sys
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tutti.jobs.metrics.table import TargetName
from tutti.jobs.models.settings import Architecture, Auto, Direction, ShapeSettings
from tutti.jobs.settings import UNKEYED, Settings

Measure = Literal["bleu", "loss"]
Rate = Annotated[float, Field(ge=0, lt=1)]

WINDOWS = (1, 2, 3, 5, 10, 20, 30, 40, 50)
"""The numbers of checkpoints that `last: auto` tries."""
KEPT_BYTES = 10**9
"""The most that a run's checkpoints take with `keep_checkpoints: auto`."""
NEEDS_JOINT = "both_directions needs a model of Tutti's own, with a joint vocabulary."
INHERITED = (*ShapeSettings.model_fields, "architecture", "encoder_layers", "direction")
"""The settings that a run takes from the one that it continues."""


class OptimizerSettings(Settings):
    """What ordinary training and minimum risk training have in common."""

    seed: Annotated[int, Field(ge=0, lt=1 << 63)] = 1
    """Decides the initial weights, the order of the data, the dropout and MRT's samples."""
    optimizer: Literal["muon", "adam"] = "muon"
    """Muon for the layers' matrices with AdamW for the rest, or AdamW for all."""
    learning_rate: PositiveFloat | Auto = "auto"
    """The rate at the end of the warm-up. By default it follows from the width, the optimiser and the kind of run."""
    schedule: Literal["linear", "inverse-sqrt", "constant"] = "linear"
    """After the warm-up the rate falls in a line to zero, falls as the update's inverse square root, or stays."""
    warmup: NonNegativeInt | Auto = "auto"
    """Updates over which the rate rises from zero. By default a twentieth of most runs."""
    validate_every: PositiveInt | Auto = "auto"
    """Updates between checks on dev. By default at most 20 checks (10 in MRT), and fewer if they would slow the run."""
    patience: PositiveInt | None = None
    """Stop after this many checks on dev without a new best."""
    mixed_precision: bool = True
    """Multiply 16-bit numbers: floats on a GPU, and integers on most x86 CPUs. Weights and sums stay float32."""


class LanguageModelSettings(OptimizerSettings, ShapeSettings):
    """A decoder alone, trained on target-language text."""

    epochs: PositiveFloat | Auto = "auto"
    """Passes over the corpus. By default a small corpus gets many and a large one few."""
    updates: PositiveInt | None = None
    """A budget in updates. With `epochs` as well, the run ends at whichever comes first."""
    minutes: PositiveFloat | None = None
    """A budget in wall time. The run measures its speed, and then chooses what is left to `auto` to fill it."""
    batch_tokens: PositiveInt | Auto = "auto"
    """Target tokens in an update, over all workers. By default it grows with the length of the run."""
    accumulation: Annotated[PositiveInt, UNKEYED] = 1
    """The fewest passes in which a worker takes its share of a batch. More need less memory for the same batch."""
    max_length: PositiveInt = 512
    """Sentences of more tokens than this are left out, and counted in a note."""
    subword_sampling: Rate = 0.0
    """Segment the text anew in each epoch: BPE's dropout rate, or a unigram vocabulary's exponent. 0 is off."""
    dropout: Rate | Auto = "auto"
    """On the embeddings and on each block's output. By default it grows with the epochs and the model's size."""
    consistency: NonNegativeFloat | Auto = "auto"
    """The weight with which two passes under different dropout learn from each other (R-Drop). It doubles the cost of
    an epoch, so by default only long runs on small corpora have it. 0 is off."""
    label_smoothing: Rate = 0.0
    """The share of each target's probability that is spread over the vocabulary."""
    weight_decay: NonNegativeFloat | Auto = "auto"
    """Decoupled from the gradient, as in AdamW. Norms and biases have none. By default it grows with the epochs."""
    clip: PositiveFloat | None = 1.0
    """The largest norm of the gradient."""
    checkpoint_every: PositiveInt | Auto = "auto"
    """Updates between checkpoints. By default a fiftieth of the run, and at most 1,000."""
    keep_checkpoints: Annotated[NonNegativeInt | Auto, UNKEYED] = "auto"
    """How many of the latest checkpoints stay on disk for averaging. By default 50, or as many as fit in 1 GB if that
    is fewer, unless a system in the file needs more. A run can resume even with none."""
    compile: Annotated[bool | Auto, UNKEYED] = "auto"
    """On a GPU, compile the layers. By default, when the run is long enough to repay the minute that it takes."""

    @property
    def most_checkpoints(self) -> int:
        """The most that the run can leave, as far as the settings tell."""
        kept = sys.maxsize if self.keep_checkpoints == "auto" else self.keep_checkpoints
        if self.updates is None:
            return kept
        interval = 1 if self.checkpoint_every == "auto" else self.checkpoint_every
        return min(kept, -(-self.updates // interval))


class TrainSettings(LanguageModelSettings):
    """A translation model."""

    architecture: Architecture = "transformer"
    """RNNsearch has one layer on each side, and `width` is its only dimension."""
    encoder_layers: PositiveInt | Auto = "auto"
    """Layers of the encoder."""
    direction: Direction = "left-to-right"
    """Right-to-left writes the target backwards. Target-to-source translates the other way."""
    both_directions: bool | Auto = "auto"
    """Learn to translate the other way too, from some of each batch. That needs a joint vocabulary. By default runs of
    many epochs do."""
    label_smoothing: Rate = 0.1
    """The share of each target's probability that is spread over the vocabulary."""
    select: Measure | Literal["last"] = "bleu"
    """Which weights are the result: those with the best BLEU or loss on dev, or the last."""


class AverageSettings(Settings):
    """The mean of some of a run's checkpoints."""

    last: PositiveInt | Auto = "auto"
    """How many of the latest checkpoints. With auto, the window of 1 to 50 that does best on dev."""
    best: PositiveInt | None = None
    """In place of `last`: this many of the latest 50 checkpoints, those that do best on dev."""
    by: TargetName | Literal["loss"] = "bleu"
    """What is compared on dev."""

    @model_validator(mode="after")
    def _one_window(self) -> Self:
        if self.best is not None and self.last != "auto":
            raise ValueError("Give either last or best, not both.")
        return self

    @property
    def needed(self) -> int:
        """The fewest checkpoints that will do."""
        return self.best or (1 if self.last == "auto" else self.last)

    @property
    def wanted(self) -> int:
        """How many a run should keep for it, whatever their size. A choice on dev needs some to choose from."""
        return max(10, 2 * self.needed) if self.last == "auto" else self.last
