"""What planning makes of a name in the file: a system with its evaluations, or a search with its trials."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tutti.jobs.metrics.table import lower_is_better
from tutti.jobs.settings import paths_in
from tutti.orchestrator.experiment.file import SearchSettings, Variant
from tutti.orchestrator.planning.kinds.system import System

if TYPE_CHECKING:
    from tutti.orchestrator.planning.study import Trial


@dataclass
class Planned:
    system: System
    sets: dict[str, tuple[Path, Path | None]] = field(default_factory=dict)
    """For each set, the folders of its translations and of its score."""
    objective: Path | None = None
    """For a search's trial, the folder whose summary judges it."""

    def paths(self) -> list[Path]:
        """All that must be in the store for it to be complete."""
        product = self.system.product
        return paths_in([product.steps, product.translator, product.feature, self.sets, self.objective])


@dataclass
class Search:
    variant: Variant
    settings: SearchSettings
    key: str
    """Its study's. The budget is no part of it."""
    metric: str
    """The one that was asked for, or `logprob` for a model that does not translate."""
    trials: dict[int, tuple["Trial", Planned | None]] = field(default_factory=dict)
    """A trial whose settings do not go together has no system."""

    @property
    def sign(self) -> int:
        """A study maximises."""
        return -1 if lower_is_better(self.metric) else 1

    @property
    def ended(self) -> int:
        return sum(trial.state != "running" for trial, _ in self.trials.values())

    @property
    def has_ended(self) -> bool:
        return self.ended >= self.settings.trials

    def winners(self) -> list[Planned]:
        """Best first. Trials that drew the same settings count once."""
        complete = [pair for pair in self.trials.values() if pair[0].value is not None] if self.has_ended else []
        distinct: dict[str, Planned] = {}
        for trial, planned in sorted(complete, key=lambda pair: -(pair[0].value or 0)):
            if planned:
                distinct.setdefault(json.dumps(trial.point, sort_keys=True), planned)
        return list(distinct.values())[: self.settings.keep]
