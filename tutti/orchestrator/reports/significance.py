"""Differences between scored systems. Every system on a set meets the same resamples, so each is resampled once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tutti.jobs.arrays import Floats
from tutti.jobs.lines import batched
from tutti.jobs.metrics.bootstrap import margin, p_value, resampled_sums
from tutti.jobs.metrics.scoring import Scores
from tutti.jobs.metrics.settings import SIGNIFICANT
from tutti.jobs.metrics.table import MetricName, metric
from tutti.orchestrator.reports.steps import Steps

REPORTED: tuple[MetricName, ...] = ("bleu", "ter", "chrf")
SYSTEMS_AT_ONCE = 64


@dataclass(frozen=True)
class Difference:
    over: str
    """The other system."""
    gain: float
    """In BLEU."""
    margin: float
    """Half the width of the gain's 95% interval."""
    p_values: dict[MetricName, float]

    @property
    def p_value(self) -> float:
        return self.p_values["bleu"]

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANT


@dataclass
class Bootstrap:
    steps: Steps
    _resampled: dict[str, dict[MetricName, Floats]] = field(default_factory=dict)
    _differences: dict[tuple[str, str, str], Difference] = field(default_factory=dict)

    def resample(self, keys: Iterable[str]) -> None:
        """Get ready to compare these `score` steps, which are on one set."""
        for batch in batched(sorted(set(keys) - self._resampled.keys()), SYSTEMS_AT_ONCE):
            systems = [Scores.load(self.steps.store.folder(key)) for key in batch]
            sums = iter(resampled_sums([system.statistics[name] for system in systems for name in REPORTED]))
            for key, system in zip(batch, systems, strict=True):
                self._resampled[key] = {name: metric(name, system.settings).corpus(next(sums)) for name in REPORTED}

    def difference(self, key: str, other: str, over: str) -> Difference:
        """Of the step `key` from the step `other`, which scores the system `over`."""
        if (key, other, over) not in self._differences:
            ours, theirs = self._resampled[key], self._resampled[other]
            gains = {name: self.steps.summary(key)[name] - self.steps.summary(other)[name] for name in REPORTED}
            p_values = {name: p_value(ours[name], theirs[name], gains[name]) for name in REPORTED}
            spread = margin(ours["bleu"] - theirs["bleu"])
            self._differences[key, other, over] = Difference(over, gains["bleu"], spread, p_values)
        return self._differences[key, other, over]
