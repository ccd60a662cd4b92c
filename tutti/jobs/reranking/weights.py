"""The result of tuning."""

from pathlib import Path
from typing import Self

from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import TunableName
from tutti.jobs.settings import Settings


class Weights(Settings):
    """What tuning finds, and all that selection needs."""

    weights: dict[str, float]
    """A candidate's score is the weighted sum of these columns."""
    utility: TunableName | None = None
    """With one, the scores are log weights for minimum Bayes risk. Without, the highest score wins."""
    metric: MetricSettings

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())
