"""The report for programs: every figure, unrounded, with the files that it can be checked against."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.results import Report, Result
from tutti.orchestrator.reports.seeds import Seeds, seed_groups
from tutti.orchestrator.reports.significance import REPORTED, Difference


def as_json(report: Report, run_ids: Mapping[str, str]) -> dict[str, Any]:
    """`run_ids` has the MLflow run of each system."""
    record = report.record
    systems = {name: _system(report, result, run_ids.get(name)) for name, result in report.results.items()}
    systems |= {name: systems[best.name] | {"stands_for": best.name} for name, best in report.best_trials.items()}
    return {
        "experiment": record.experiment,
        "run": record.id,
        "status": record.status,
        "version": record.version,
        "languages": record.languages,
        "baseline": record.baseline,
        "best": report.winner.name if report.winner else None,
        "systems": systems,
        "seeds": {seeds.name: _seeds(report, seeds) for seeds in seed_groups(report)},
        "undecided": record.undecided,
        "data": {title: summary for title, key in record.data.items() if (summary := report.steps.summary(key))},
        "notes": findings.notes(report),
    }


def _system(report: Report, result: Result, run_id: str | None) -> dict[str, Any]:
    system = result.system
    described = {
        "kind": system.kind,
        "state": result.state,
        "failure": result.failure,
        "mlflow_run_id": run_id,
        "group": system.group,
        "point": system.point,
        "trial": system.trial.model_dump() if system.trial else None,
        "parent": result.parent,
        "parents": system.parents,
        **asdict(result.compute),
        "settings": system.settings,
        "folders": [str(report.steps.store.folder(key)) for key in system.steps if report.steps.is_done(key)],
        "summary": result.summary,
        "feature_names": system.feature_names,
    }
    if system.sets:
        described["sets"] = {name: _output(report, result, name) for name in result.outputs}
    return described


def _output(report: Report, result: Result, name: str) -> dict[str, Any]:
    output, found, root = result.outputs[name], report.record.sets[name], report.steps.store.root
    files = {
        "translations": str(output.translations),
        "source": str(root / found.source),
        "references": [str(root / path) for path in found.references],
    }
    if not output.scores:
        return files
    scores = {key: value for key, value in output.scores.items() if key not in ("settings", "reference_count")}
    differences = _difference("", output.over_baseline) | _difference("parent_", output.over_parent)
    return scores | differences | {"tuned": output.is_tuned, "unseen": output.unseen or None} | files


def _difference(prefix: str, difference: Difference | None) -> dict[str, float | None]:
    names = ["gain", "gain_margin", "p_value", "ter_p_value", "chrf_p_value"]
    if difference is None:
        return {prefix + name: None for name in names}
    values = [difference.gain, difference.margin, *(difference.p_values[metric] for metric in REPORTED)]
    return {prefix + name: value for name, value in zip(names, values, strict=True)}


def _seeds(report: Report, seeds: Seeds) -> dict[str, Any]:
    sets = {
        name: {
            metric: {"mean": seeds.mean(name, metric), "deviation": seeds.deviation(name, metric)}
            for metric in REPORTED
        }
        for name in report.scored_sets
        if seeds.scores(name)
    }
    return {"members": [member.name for member in seeds.members], "sets": sets}
