"""The result of tuning."""

from pathlib import Path
from typing import Self

from pydantic import Field

from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import TunableName
from tutti.jobs.reranking.names import Names, column_names
from tutti.jobs.settings import Settings


class Weights(Settings):
    """What tuning finds, and all that selection needs."""

    weights: dict[str, float]
    """A candidate's score is the weighted sum of these columns."""
    rough: dict[str, float] | None = None
    """For the fast mode: weights of the cheap columns alone, which foretell that sum."""
    utility: TunableName | None = None
    """With one, the scores are log weights for minimum Bayes risk. Without, the highest score wins."""
    metric: MetricSettings
    sparse: tuple[str, ...] | None = None
    """The columns that some candidates left out in tuning. Only these may be left out later."""
    selected_members: dict[str, list[int]] = Field(default={})
    """For each ensemble whose members were chosen on dev, those that take part."""
    columns: dict[str, str] = Field(default={})
    """Where weights bear the names of the experiments file, the column of each."""

    @classmethod
    def load(cls, path: Path) -> Self:
        """With each weight under its column."""
        read = cls.model_validate_json(path.read_bytes())
        weights = {read.columns.get(name, name): weight for name, weight in read.weights.items()}
        return read.model_copy(update={"weights": weights, "columns": {}})

    def named(self, names: Names) -> Self:
        """The same weights, to be written for a user to read."""
        named = column_names(self.weights, names, self.selected_members)
        weights = {named[column]: weight for column, weight in self.weights.items()}
        columns = {name: column for column, name in named.items() if name != column}
        return self.model_copy(update={"weights": weights, "columns": columns})
