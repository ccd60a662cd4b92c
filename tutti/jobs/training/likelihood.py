"""Maximum likelihood: cross-entropy with label smoothing."""

from dataclasses import dataclass

from torch import Tensor

from tutti.jobs.models.member import Member
from tutti.jobs.training.batches import Batch


@dataclass
class Likelihood:
    """A `TrainingLoss`."""

    member: Member
    label_smoothing: float = 0.0
    consistency: float = 0.0

    def count(self, batch: Batch) -> float:
        return batch.tokens

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The curve is the plain negative log likelihood, so that it compares with dev's."""
        loss, plain = self.member.loss(batch.sources, batch.targets, self.label_smoothing, self.consistency)
        return loss, {"train_loss": plain}
