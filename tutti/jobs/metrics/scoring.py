"""Whole files against their references: the `score` job, and what `tutti evaluate` prints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from tutti.jobs.arrays import Floats
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.base import References, count_references
from tutti.jobs.metrics.bootstrap import RESAMPLES, margin, p_value, resampled_sums
from tutti.jobs.metrics.mismatches import reference_warnings
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import METRICS, MetricName, metric
from tutti.jobs.work import SUMMARY, Work

STATISTICS = "statistics.npz"


@dataclass(frozen=True)
class Scores:
    """One system on one set."""

    settings: MetricSettings
    reference_count: int
    statistics: dict[MetricName, Floats]
    """[sentences, columns] for each metric."""
    signatures: dict[MetricName, str] = field(default_factory=dict)
    """Of the neural metrics, for stored scores, whose settings name no model."""

    def sentence(self, name: MetricName) -> Floats:
        return metric(name, self.settings).sentence(self.statistics[name])

    def corpus(self, name: MetricName) -> float:
        return metric(name, self.settings).score(self.statistics[name])

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {name: self.corpus(name) for name in self.statistics}
        for name in self.statistics:
            signature = self.signatures.get(name) or metric(name, self.settings).signature(self.reference_count)
            summary[f"{name}_signature"] = signature
        if "bleu" in self.statistics:
            length, reference_length = self.statistics["bleu"][:, :2].sum(axis=0)
            summary["length_ratio"] = length / max(reference_length, 1)
        return summary

    def save(self, folder: Path, **more: object) -> None:
        tables: dict[str, Any] = {str(name): table for name, table in self.statistics.items()}
        np.savez_compressed(folder / STATISTICS, **tables)
        recipe = {"settings": self.settings.model_dump(), "reference_count": self.reference_count}
        write_json(folder / SUMMARY, self.summary() | bootstrap([self])[0] | recipe | more)

    @classmethod
    def load(cls, folder: Path) -> Self:
        summary = read_json(folder / SUMMARY)
        with np.load(folder / STATISTICS) as tables:
            signatures = {name: summary[f"{name}_signature"] for name in tables if name not in METRICS}
            return cls(MetricSettings(**summary["settings"]), summary["reference_count"], dict(tables), signatures)


def score(work: Work, *, translations: Path, references: tuple[Path, ...], settings: MetricSettings) -> None:
    lines = list(map(read_lines, references))
    for warning in reference_warnings(lines, settings):
        work.note(warning)
    score_systems([read_lines(translations)], lines, settings)[0].save(work.folder)


def score_systems(
    systems: Sequence[Sequence[str]],
    references: References,
    settings: MetricSettings,
    names: Sequence[MetricName] = tuple(METRICS),
    sources: Sequence[str] = (),
) -> list[Scores]:
    # Line by line and not file by file, so that each reference is prepared once.
    texts = list(chain.from_iterable(zip(*systems, strict=True)))
    owners = np.arange(len(texts)) // len(systems)
    tables = {name: metric(name, settings).statistics(texts, references, owners, sources) for name in names}
    count = count_references(references)
    return [
        Scores(settings, count, {name: table[index :: len(systems)] for name, table in tables.items()})
        for index in range(len(systems))
    ]


def bootstrap(systems: Sequence[Scores], resamples: int = RESAMPLES) -> list[dict[str, float]]:
    """For each system `bleu_margin` and so on, and after the first `bleu_p_value` and so on against the first."""
    baseline = systems[0]
    sums = iter(resampled_sums([each.statistics[name] for name in baseline.statistics for each in systems], resamples))
    results: list[dict[str, float]] = [{} for _ in systems]
    for name in baseline.statistics:
        scores = [metric(name, baseline.settings).corpus(next(sums)) for _ in systems]
        for index, system in enumerate(systems):
            results[index][f"{name}_margin"] = margin(scores[index])
            if index:
                difference = system.corpus(name) - baseline.corpus(name)
                results[index][f"{name}_p_value"] = p_value(scores[index], scores[0], difference)
                results[index].setdefault("p_value", results[index][f"{name}_p_value"])
    return results
