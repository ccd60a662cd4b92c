"""What the loop is told, with nothing left to `auto`."""

import math
from typing import Any, Self

from tutti.jobs.training.settings import OptimizerSettings


class Recipe(OptimizerSettings):
    """A field with the name of a training setting means the same."""

    updates: int
    learning_rate: float
    warmup: int = 0
    validate_every: int
    weight_decay: float = 0.0
    clip: float | None = 1.0
    criterion: str | None = "dev_bleu"
    """The score that chooses the result, or None for the last weights. A name that ends in `loss` is minimised."""
    validate_start: bool = False
    """Whether the starting weights are checked, and so may be the result."""
    checkpoint_every: int = 50
    seconds_between_states: float = 0.0
    """The state from which a run resumes is saved at each checkpoint, unless the last is more recent than this."""
    accumulation: int = 1
    """The fewest backward passes in an update."""
    part_tokens: int = 1 << 30
    """The most tokens in one backward pass."""

    @classmethod
    def of(cls, settings: OptimizerSettings, auto: dict[str, float], **others: Any) -> Self:
        """`auto` has the values of the settings that are left to it."""
        given = {name: value for name in OptimizerSettings.model_fields if (value := getattr(settings, name)) != "auto"}
        return cls.model_validate(auto | given | others)

    @property
    def momentum(self) -> float:
        """Muon's. In a short run the weights move too fast for a long memory."""
        return 1 - min(max(3 / math.sqrt(self.updates), 0.05), 0.15)

    def rate(self, update: int) -> float:
        """The learning rate of an update, counted from 1."""
        if update < self.warmup:
            return self.learning_rate * update / self.warmup
        peak = max(self.warmup, 1)
        match self.schedule:
            case "linear":
                return self.learning_rate * (self.updates + 1 - update) / (self.updates + 1 - peak)
            case "inverse-sqrt":
                return self.learning_rate * float((peak / update) ** 0.5)
            case "constant":
                return self.learning_rate

    def merit(self, scores: dict[str, float]) -> float:
        """Higher is better."""
        name = self.criterion or "dev_loss"
        return -scores[name] if name.endswith("loss") else scores[name]
