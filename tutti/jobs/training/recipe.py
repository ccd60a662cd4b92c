"""What the loop is told, with nothing left to `auto`."""

import math
from dataclasses import dataclass

from tutti.jobs.training.settings import OptimizerName, Schedule


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A field with the name of a training setting means the same."""

    updates: int
    learning_rate: float
    validate_every: int
    optimizer: OptimizerName = "adam"
    schedule: Schedule = "constant"
    warmup: int = 0
    weight_decay: float = 0.0
    clip: float | None = 1.0
    seed: int = 1
    criterion: str | None = "dev_bleu"
    """The score that chooses the result, or None for the last weights. A name that ends in `loss` is minimised."""
    validate_start: bool = False
    """Whether the starting weights are checked, and so may be the result."""
    patience: int | None = None
    checkpoint_every: int = 50
    seconds_between_states: float = 0.0
    """The state from which a run resumes is saved at each checkpoint, unless the last is more recent than this."""
    accumulation: int = 1
    """The fewest backward passes in an update."""
    part_tokens: int = 1 << 30
    """The most tokens in one backward pass."""
    mixed_precision: bool = True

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
