"""Differences between systems, or between means over seeds.

Every system on a set meets the same resamples of its sentences, so each is resampled once.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.metrics.bootstrap import RESAMPLES, margin, p_value, resampled_sums, share_as_large
from tutti.jobs.metrics.scoring import Scores
from tutti.jobs.metrics.settings import SIGNIFICANT
from tutti.jobs.metrics.table import entry, lower_is_better, metric

SYSTEMS_AT_ONCE = 64


def reported_metrics(summary: Mapping[str, Any]) -> list[str]:
    """Those in a `score` step's summary that get a column. A step from an earlier release has fewer."""
    return [name for name in scored_metrics(summary) if entry(name).reported]


def scored_metrics(summary: Mapping[str, Any]) -> list[str]:
    return [name for name in summary if f"{name}_signature" in summary]


@dataclass(frozen=True)
class Statistics:
    """Where the sentence statistics of one system on one set lie."""

    folder: Path
    finished: float
    """When they were made, since a step can be made again."""
    rows: tuple[int, ...] | None = None

    def load(self) -> Scores:
        scores = Scores.load(self.folder)
        if self.rows is None:
            return scores
        return replace(scores, statistics={name: table[list(self.rows)] for name, table in scores.statistics.items()})


@dataclass(frozen=True)
class Difference:
    over: str
    """The other system."""
    metric: str
    """The one that ranks the systems."""
    gains: dict[str, float]
    margins: dict[str, float]
    """Half the width of each gain's 95% interval."""
    p_values: dict[str, float]
    """Empty where either side was tuned on lines of this test set, which makes a test meaningless."""

    @property
    def gain(self) -> float:
        return self.gains[self.metric]

    @property
    def margin(self) -> float:
        return self.margins[self.metric]

    @property
    def p_value(self) -> float | None:
        return self.p_values.get(self.metric)

    def verdict(self, name: str) -> str:
        """`better` or `worse` where the difference in that metric is significant, and else nothing."""
        if self.p_values.get(name, 1) >= SIGNIFICANT:
            return ""
        return "better" if (self.gains[name] < 0) == lower_is_better(name) else "worse"


class Resampled(NamedTuple):
    """One metric of the seeds of one system."""

    scores: Floats
    """[seeds] on the whole set."""
    samples: Floats
    """[resamples]: their mean on each resample of the sentences."""


class Gain(NamedTuple):
    value: float
    margin: float
    p_value: float


def gain(ours: Resampled, theirs: Resampled, is_paired: bool = False) -> Gain:
    """For two single systems, sacreBLEU's paired bootstrap. With seeds on either side, those are resampled too."""
    value, differences = float(ours.scores.mean() - theirs.scores.mean()), ours.samples - theirs.samples
    if len(ours.scores) == len(theirs.scores) == 1:
        return Gain(value, margin(differences), p_value(ours.samples, theirs.samples, value))
    differences += seed_noise([ours.scores - theirs.scores] if is_paired else [ours.scores, theirs.scores])
    return Gain(value, margin(differences), share_as_large(np.abs(differences - np.median(differences)), value))


def seed_noise(groups: Sequence[Floats]) -> Floats:
    """[resamples]: how far the mean of a group's scores, or the difference of two means, moves with other seeds.

    A plain bootstrap of three seeds finds far too many differences. Drawing one seed fewer than there are makes the
    variance unbiased, and the last factor allows, as Student's t does, for how little a few seeds say of it.
    """
    generator, noise = np.random.default_rng(0), np.zeros(RESAMPLES)
    if not (freedom := sum(len(scores) - 1 for scores in groups)):
        return noise
    for scores in sorted((scores for scores in groups if len(scores) > 1), key=np.ndarray.tolist):
        noise += generator.choice(np.sort(scores), (RESAMPLES, len(scores) - 1)).mean(axis=1) - scores.mean()
    return noise * np.sqrt(freedom / generator.chisquare(freedom, RESAMPLES))


Seeds = tuple[Statistics, ...]


@dataclass
class Bootstrap:
    _resampled: dict[Statistics, dict[str, Resampled]] = field(default_factory=dict)
    _gains: dict[tuple[Seeds, Seeds, bool], dict[str, Gain]] = field(default_factory=dict)

    def resample(self, systems: Iterable[Statistics]) -> None:
        """Get ready to compare these, which are on one set."""
        for batch in batched([one for one in dict.fromkeys(systems) if one not in self._resampled], SYSTEMS_AT_ONCE):
            tables = [
                (one, name, metric(name, scores.settings), table)
                for one in batch
                for scores in [one.load()]
                for name, table in scores.statistics.items()
                if entry(name).reported
            ]
            for (one, name, measure, table), sums in zip(tables, resampled_sums([t[-1] for t in tables]), strict=True):
                resampled = Resampled(np.array([measure.score(table)]), measure.corpus(sums))
                self._resampled.setdefault(one, {})[name] = resampled

    def margins(self, seeds: Seeds) -> dict[str, float]:
        """Half the width of the 95% interval of each metric's mean."""
        return {name: margin(one.samples + seed_noise([one.scores])) for name, one in self._pooled(seeds).items()}

    def difference(self, ours: Seeds, theirs: Seeds, is_paired: bool, over: str, ranking: str) -> Difference | None:
        """None unless both have been scored in the metric `ranking`."""
        if (key := (ours, theirs, is_paired)) not in self._gains:
            first, second = self._pooled(ours), self._pooled(theirs)
            self._gains[key] = {name: gain(first[name], second[name], is_paired) for name in first if name in second}
        if ranking not in (gains := self._gains[key]):
            return None
        return Difference(over, ranking, *({name: one[part] for name, one in gains.items()} for part in range(3)))

    def _pooled(self, seeds: Seeds) -> dict[str, Resampled]:
        each = [self._resampled[seed] for seed in seeds]
        return {
            name: Resampled(
                np.concatenate([one[name].scores for one in each]), np.mean([one[name].samples for one in each], axis=0)
            )
            for name in each[0]
            if all(name in one for one in each)
        }
