"""Reads a run's results from the store."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from tutti.jobs.lines import read_lines
from tutti.jobs.nbest import TRANSLATIONS
from tutti.jobs.reranking.names import named_summary
from tutti.jobs.shipping.counts import Count, count_broken
from tutti.orchestrator.reports.gains import add_gains
from tutti.orchestrator.reports.results import Output, Report, Result, State, own_steps
from tutti.orchestrator.reports.seeds import means_of
from tutti.orchestrator.reports.sets import ReportedSet, SetReader
from tutti.orchestrator.reports.significance import Bootstrap, Statistics
from tutti.orchestrator.reports.steps import Steps, ancestry
from tutti.orchestrator.store.records import RunRecord, SystemRecord
from tutti.orchestrator.store.steps import Store


class Reporter:
    """Makes reports of a store, each for no more than the cost of what is new."""

    def __init__(self, store: Store) -> None:
        self._store, self._steps = store, Steps(store)
        self._sets, self._bootstrap = SetReader(self._steps), Bootstrap()
        self._summary = cache(lambda statistics: statistics.load().summary())
        self._broken = cache(_broken)

    def report(self, record: RunRecord) -> Report:
        self._steps.refresh()
        report = self._report(record)
        if any(system.reverse_sets for system in record.systems.values()):
            report.reverse = self._report(_reversed(record))
        return report

    def _report(self, record: RunRecord) -> Report:
        report = Report(record, self._steps, self._sets.sets(record), {})
        results = (self._result(report, name) for name in record.systems)
        report.results = {result.name: result for result in report.ranked(results)}
        report.means = {mean.name: mean for mean in report.ranked(means_of(report))}
        report.baselines = _baselines(report)
        add_gains(report, self._bootstrap)
        return report

    def _result(self, report: Report, name: str) -> Result:
        record, system, steps = report.record, report.record.systems[name], self._steps
        needed = ancestry(own_steps(system), lambda key: record.steps[key].needs)
        failed = sorted(key for key in needed & record.failures.keys() if not steps.is_done(key))
        summary = {key: value for step in system.steps for key, value in steps.summary(step).items()}
        return Result(
            name,
            system,
            state=self._state(record, name, failed),
            failure=f"{record.steps[failed[0]].label}: {record.failures[failed[0]]}" if failed else None,
            outputs=dict(self._outputs(system, report.sets)),
            summary=named_summary(summary, system.feature_names),
            compute=steps.compute(needed),
        )

    def _outputs(self, system: SystemRecord, sets: dict[str, ReportedSet]) -> Iterator[tuple[str, Output]]:
        tuned_on = {system.tuned_on, system.trial.dev if system.trial else None}
        for name, found in sets.items():
            evaluation = system.sets.get(found.whole or name)
            if evaluation is None or not self._steps.is_done(evaluation.translations):
                continue
            is_tuned = not tuned_on.isdisjoint([found.whole or name, *found.overlaps])
            output = Output(self._store.folder(evaluation.translations) / TRANSLATIONS, (), {}, is_tuned)
            if found.role == "test" and found.digest and not found.whole:
                finished = self._steps.manifest(evaluation.translations)["finished"]
                output.broken = self._broken(found.source, output.translations, found.languages, finished)
            if (key := evaluation.score) and (scores := self._steps.summary(key)):
                statistics = Statistics(self._store.folder(key), self._steps.manifest(key)["finished"], found.rows)
                scores = self._summary(statistics) if found.whole else scores
                output = replace(output, statistics=(statistics,), scores=scores)
            yield name, output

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


def _broken(source: Path, translations: Path, languages: tuple[str, str], _finished: float) -> dict[str, Count]:
    return count_broken(read_lines(source), read_lines(translations), *languages)


def _baselines(report: Report) -> list[str]:
    """A grid of seeds stands for their mean, or for the one seed that has a score so far."""
    if (name := report.record.baseline) is None:
        return []
    if found := report.find(name):
        return [found.name]
    members = report.ranked(report[member] for member in report.record.find(name))
    return [member.mean or member.name for member in members[:1]]


def _reversed(record: RunRecord) -> RunRecord:
    """The run as its target-to-source systems see it: each set's first reference is their source."""
    systems = {name: system for name, system in record.systems.items() if system.reverse_sets}
    sets = {name: found for name, found in record.sets.items() if found.references}
    changes: dict[str, object] = {
        "languages": record.languages[::-1],
        "metric": {key: value for key, value in record.reverse_metric.items() if key != "rank_by"},
        "baseline": None,
        "undecided": [],
        "systems": {name: one.model_copy(update={"sets": one.reverse_sets}) for name, one in systems.items()},
        "sets": {
            name: found.model_copy(update={"source": found.references[0], "references": [found.source]})
            for name, found in sets.items()
        },
    }
    return record.model_copy(update=changes)
