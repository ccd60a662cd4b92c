"""A run's results as far as the store has them. Every table, page and MLflow run is a rendering of one `Report`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from tutti.jobs.metrics.table import METRICS, REPORTED, metric_sign
from tutti.orchestrator.reports.sets import DEV, ReportedSet
from tutti.orchestrator.reports.significance import Difference, Seeds, reported_metrics
from tutti.orchestrator.reports.steps import Compute, Steps
from tutti.orchestrator.store.records import RunRecord, SystemRecord

State = Literal["finished", "unfinished", "not run", "failed", "skipped", "pruned"]
USUAL_METRIC = REPORTED[0]


@dataclass
class Output:
    """A system, or a mean over seeds, on a set."""

    translations: Path
    """For a mean, those of its first seed."""
    statistics: Seeds
    """One for each seed. Empty until the set is scored, which one without references may never be."""
    scores: dict[str, Any]
    """The summary of its `score` step."""
    is_tuned: bool
    """Whether the system's weights were fitted, or its settings searched, on lines of this set."""
    deviations: dict[str, float] = field(default_factory=dict)
    """For a mean: each metric's sample standard deviation over the seeds."""
    broken: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For placeholders, tags, numbers and the like: how many lines break one, and how many hold one."""
    over_baseline: Difference | None = None
    over_parent: Difference | None = None


@dataclass
class Result:
    """A system, or the mean of systems that differ only in their seed."""

    name: str
    system: SystemRecord
    state: State
    failure: str | None
    outputs: dict[str, Output]
    summary: dict[str, Any]
    """What the steps that built it have to say."""
    compute: Compute
    """With all that it rests on."""
    parent: str | None = None
    seeds: list["Result"] = field(default_factory=list)
    """The systems that it is the mean of."""
    mean: str | None = None
    """The name of the mean that it is a part of."""

    def score(self, set_name: str, metric: str = USUAL_METRIC) -> float | None:
        output = self.outputs.get(set_name)
        return output.scores.get(metric) if output else None

    @property
    def is_losing_trial(self) -> bool:
        return self.system.trial is not None and self.system.trial.rank is None


@dataclass
class Report:
    record: RunRecord
    steps: Steps
    sets: dict[str, ReportedSet]
    results: dict[str, Result]
    """Every system, best on dev first. Those with no score there follow in the file's order."""
    means: dict[str, Result] = field(default_factory=dict)
    baselines: list[str] = field(default_factory=list)
    """One for each experiment that has one. On each set, gains are over the first that is scored on it."""
    reverse: "Report | None" = None
    """The systems that translate from target to source, whose scores cannot stand beside the others."""
    joined: dict[str, "Report"] = field(default_factory=dict)
    """For several experiments in one: each by its name. `record` and `steps` are then the first one's."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What tables and plots call a system, a set or a column, if not by its name."""

    @cached_property
    def metric(self) -> str:
        """The one that ranks the systems, and in which gains are given."""
        names = {part.record.metric.get("rank_by", USUAL_METRIC) for part in self.experiments.values()}
        return str(names.pop()) if len(names) == 1 else USUAL_METRIC

    @cached_property
    def metrics(self) -> list[str]:
        """Those that get a column, with the one that ranks first."""
        names = dict.fromkeys([self.metric, *chain.from_iterable(self._metrics_on.values())])
        return sorted(names, key=lambda name: (name != self.metric, name in METRICS))

    @cached_property
    def _metrics_on(self) -> dict[str, dict[str, None]]:
        found: dict[str, dict[str, None]] = {name: {} for name in self.sets}
        for result in self.translators:
            for name, output in result.outputs.items():
                found[name].update(dict.fromkeys(reported_metrics(output.scores)))
        return found

    def metric_on(self, set_name: str) -> str:
        """The one in which gains are given. A set without references has only the metrics that need none."""
        names = self._metrics_on[set_name]
        return self.metric if self.sets[set_name].references or self.metric in names else next(iter(names), self.metric)

    def tested_metrics(self, set_name: str) -> list[str]:
        """Those whose interval, gain and p-value are shown unasked: that one, and the neural ones."""
        neural = (name for name in self._metrics_on[set_name] if name not in METRICS)
        return list(dict.fromkeys([self.metric_on(set_name), *neural]))

    @property
    def experiments(self) -> dict[str, "Report"]:
        """By the prefix of their systems' names."""
        return {f"{name}:": report for name, report in self.joined.items()} or {"": self}

    def experiment_of(self, result: Result) -> "Report":
        return next(report for prefix, report in self.experiments.items() if result.name.startswith(prefix))

    @cached_property
    def scored_sets(self) -> list[str]:
        return [name for name, found in self.sets.items() if found.references or self._metrics_on[name]]

    @cached_property
    def test_sets(self) -> list[str]:
        """Those that are scored, and their unseen lines."""
        return [name for name in self.scored_sets if self.sets[name].role == "test"]

    @cached_property
    def judged_sets(self) -> list[str]:
        """Dev ranks the systems, but the evidence for a gain comes from the test sets, unless there are none."""
        if any(self.sets[name].references for name in self.test_sets):
            return self.test_sets
        return [name for name in self.scored_sets if self.sets[name].role != "tune"]

    def unseen(self, set_name: str) -> str | None:
        """The name of a set's unseen lines, if some but not all of them are."""
        return next((name for name, found in self.sets.items() if found.whole == set_name), None)

    @cached_property
    def translators(self) -> list[Result]:
        """The systems that translate, without the trials that lost their search."""
        return [result for result in self.results.values() if result.system.sets and not result.is_losing_trial]

    @cached_property
    def contenders(self) -> list[Result]:
        """The same, with one mean in the place of each group of seeds, so that no lucky seed can win."""
        names = dict.fromkeys(result.mean or result.name for result in self.translators)
        return self.ranked(self[name] for name in names)

    @cached_property
    def winner(self) -> Result | None:
        return next((result for result in self.contenders if result.score(DEV, self.metric) is not None), None)

    @property
    def is_open(self) -> bool:
        """Whether a system may yet overtake the winner."""
        waits = any(part.record.undecided for part in self.experiments.values())
        return waits or any(result.state != "finished" for result in self.contenders)

    @cached_property
    def searches(self) -> dict[str, list[Result]]:
        """Each search's trials, in the order in which they were tried."""
        searches = defaultdict(list)
        for result in self.results.values():
            if trial := result.system.trial:
                searches[trial.search].append((trial.number, result.name))
        return {name: [self.results[one] for _, one in sorted(trials)] for name, trials in searches.items()}

    @cached_property
    def best_trials(self) -> dict[str, Result]:
        """What the name of each search stands for, once it has ended."""
        trials = ((result.system.trial, result) for result in self.results.values())
        return {trial.search: result for trial, result in trials if trial and trial.rank == 1}

    @cached_property
    def file_order(self) -> dict[str, int]:
        """Each system's place in its file. A mean has that of its first seed."""
        names = [prefix + name for prefix, one in self.experiments.items() for name in one.record.systems]
        places = {name: place for place, name in enumerate(names)}
        return places | {name: places[mean.seeds[0].name] for name, mean in self.means.items()}

    def __getitem__(self, name: str) -> Result:
        return self.means.get(name) or self.results[name]

    def find(self, name: str) -> Result | None:
        """A system, a mean over seeds, or a search's best trial."""
        return self.means.get(name) or self.results.get(name) or self.best_trials.get(name)

    def baseline(self, set_name: str) -> Result | None:
        baselines = (self[name] for name in self.baselines)
        return next((one for one in baselines if one.score(set_name, self.metric_on(set_name)) is not None), None)

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

    def ranked(self, results: Iterable[Result]) -> list[Result]:
        """By dev, and never by a test set."""
        sign = -metric_sign(self.metric)
        return sorted(results, key=lambda one: (1, 0) if (x := one.score(DEV, self.metric)) is None else (0, sign * x))


def own_steps(system: SystemRecord) -> list[str]:
    """The steps that build a system, translate with it and score it."""
    evaluations = (*system.sets.values(), *system.reverse_sets.values())
    return [*system.steps, *(key for one in evaluations for key in (one.translations, one.score) if key)]
