"""A run's results as far as the store has them. Every table, page and MLflow run is a rendering of one `Report`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from tutti.jobs.files import read_json
from tutti.jobs.metrics.scoring import Scores
from tutti.jobs.metrics.table import metric
from tutti.jobs.nbest import TRANSLATIONS
from tutti.orchestrator.reports.significance import REPORTED, Bootstrap, Difference
from tutti.orchestrator.reports.steps import Compute, Steps, ancestry
from tutti.orchestrator.store.records import RunRecord, SystemRecord
from tutti.orchestrator.store.steps import Store

DEV = "dev"

State = Literal["finished", "unfinished", "not run", "failed", "skipped", "pruned"]


@dataclass
class Output:
    """A system on a set."""

    translations: Path
    step: str | None
    """The key of its `score` step. None until that is done, and for a set without references."""
    scores: dict[str, Any]
    """That step's summary."""
    is_tuned: bool
    """Whether the system's weights were fitted, or its settings searched, on this very set."""
    over_baseline: Difference | None = None
    over_parent: Difference | None = None
    unseen: dict[str, float] = field(default_factory=dict)
    """Its scores on the lines that are not in the training data, if some are."""


@dataclass
class Result:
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

    def score(self, set_name: str, metric: str = "bleu") -> float | None:
        output = self.outputs.get(set_name)
        return output.scores.get(metric) if output else None

    @property
    def is_losing_trial(self) -> bool:
        return self.system.trial is not None and self.system.trial.rank is None


@dataclass
class Report:
    record: RunRecord
    steps: Steps
    results: dict[str, Result]
    """Best on dev first. Those with no score there follow in the file's order."""

    @cached_property
    def scored_sets(self) -> list[str]:
        return [name for name, found in self.record.sets.items() if found.references]

    @cached_property
    def test_sets(self) -> list[str]:
        """Those with references."""
        return [name for name in self.scored_sets if name not in (DEV, "tune")]

    @cached_property
    def contenders(self) -> list[Result]:
        """The systems that translate, without the trials that lost their search."""
        return [result for result in self.results.values() if result.system.sets and not result.is_losing_trial]

    @cached_property
    def winner(self) -> Result | None:
        return next((result for result in self.contenders if result.score(DEV) is not None), None)

    @cached_property
    def searches(self) -> dict[str, list[Result]]:
        """Each search's trials, in the order in which they were tried."""
        searches = defaultdict(list)
        for name, system in self.record.systems.items():
            if system.trial:
                searches[system.trial.search].append((system.trial.number, self.results[name]))
        return {name: [result for _, result in sorted(trials)] for name, trials in searches.items()}

    @cached_property
    def best_trials(self) -> dict[str, Result]:
        """What the name of each search stands for, once it has ended."""
        trials = ((result.system.trial, result) for result in self.results.values())
        return {trial.search: result for trial, result in trials if trial and trial.rank == 1}

    def overlap(self, set_name: str) -> tuple[int, int]:
        """How many of a set's lines are in the training data, and how many it has. Zeros if that is not known."""
        summary = self.steps.summary(self.record.sets[set_name].unseen or "")
        return summary.get("seen", 0), summary.get("lines", 0)


class Reporter:
    """Makes reports of a store, each for no more than the cost of what is new."""

    def __init__(self, store: Store) -> None:
        self._store, self._steps = store, Steps(store)
        self._bootstrap = Bootstrap(self._steps)
        self._unseen: dict[tuple[str, str], dict[str, float]] = {}

    def report(self, record: RunRecord) -> Report:
        self._steps.refresh()
        results = ranked(self._result(record, name) for name in record.systems)
        report = Report(record, self._steps, {result.name: result for result in results})
        for result in results:
            result.parent = _parent(report, result)
        for set_name in report.scored_sets:
            self._compare(report, set_name)
            self._score_unseen(report, set_name)
        return report

    def _result(self, record: RunRecord, name: str) -> Result:
        system, steps = record.systems[name], self._steps
        own = own_steps(system)
        needed = ancestry(record, own)
        failed = sorted(key for key in needed & record.failures.keys() if not steps.is_done(key))
        outputs = {}
        for set_name, evaluation in system.sets.items():
            if steps.is_done(evaluation.translations):
                scores = steps.summary(evaluation.score or "")
                is_tuned = set_name == system.tuned_on or (set_name == DEV and system.trial is not None)
                path = self._store.folder(evaluation.translations) / TRANSLATIONS
                outputs[set_name] = Output(path, evaluation.score if scores else None, scores, is_tuned)
        return Result(
            name,
            system,
            state=self._state(record, name, failed),
            failure=f"{record.steps[failed[0]].label}: {record.failures[failed[0]]}" if failed else None,
            outputs=outputs,
            summary={key: value for step in system.steps for key, value in steps.summary(step).items()},
            compute=steps.compute(needed),
        )

    def _state(self, record: RunRecord, name: str, failed: list[str]) -> State:
        system = record.systems[name]
        own = own_steps(system)
        if system.trial and system.trial.state in ("pruned", "failed"):
            return "pruned" if system.trial.state == "pruned" else "failed"
        if all(map(self._steps.is_done, own)):
            return "finished"
        if failed:
            is_own = any(key in own or record.steps[key].label.startswith(f"{name}: ") for key in failed)
            return "failed" if is_own else "skipped"
        return "unfinished" if any(map(self._steps.has_begun, own)) else "not run"

    def _compare(self, report: Report, set_name: str) -> None:
        outputs = {result.name: result.outputs[set_name] for result in report.contenders if set_name in result.outputs}
        keys = {name: output.step for name, output in outputs.items() if output.step}
        self._bootstrap.resample(keys.values())

        def difference(name: str, other: str | None) -> Difference | None:
            if other is None or other == name or other not in keys:
                return None
            return self._bootstrap.difference(keys[name], keys[other], other)

        for name in keys:
            outputs[name].over_baseline = difference(name, report.record.baseline)
            outputs[name].over_parent = difference(name, report.results[name].parent)

    def _score_unseen(self, report: Report, set_name: str) -> None:
        seen, lines = report.overlap(set_name)
        if not (key := report.record.sets[set_name].unseen) or not 0 < seen < lines:
            return
        rows = read_json(self._store.folder(key) / "unseen.json")
        for result in report.contenders:
            if (output := result.outputs.get(set_name)) and output.step:
                if (key, output.step) not in self._unseen:
                    scores = Scores.load(self._store.folder(output.step))
                    self._unseen[key, output.step] = {
                        name: metric(name, scores.settings).score(scores.statistics[name][rows]) for name in REPORTED
                    }
                output.unseen = self._unseen[key, output.step]


def own_steps(system: SystemRecord) -> list[str]:
    """The steps that build a system, translate with it and score it."""
    return [*system.steps, *(key for one in system.sets.values() for key in (one.translations, one.score) if key)]


def ranked(results: Iterable[Result]) -> list[Result]:
    """By BLEU on dev, and never by a test set."""
    return sorted(results, key=lambda result: 1 if (bleu := result.score(DEV)) is None else -bleu)


def _parent(report: Report, result: Result) -> str | None:
    """The system that it sets out to improve. An ensemble has to beat its best member."""
    names = result.system.parents if result.system.kind == "ensemble" else result.system.parents[:1]
    parents = ranked(report.results[name] for name in names if name in report.results)
    return next((parent.name for parent in parents if parent.system.sets), None)
