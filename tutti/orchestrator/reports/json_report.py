"""The report for programs: every figure, unrounded, with the files that it can be checked against."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.provenance import provenance, system_provenance
from tutti.orchestrator.reports.results import Output, Report, Result
from tutti.orchestrator.reports.significance import Difference, reported_metrics


def as_json(report: Report, run_ids: Mapping[str, str]) -> dict[str, Any]:
    """`run_ids` has the MLflow run of each system."""
    systems = {name: _system(report, result, run_ids.get(name)) for name, result in report.results.items()}
    systems |= {name: systems[best.name] | {"stands_for": best.name} for name, best in report.best_trials.items()}
    winner = report.winner
    runs = (
        {"experiments": {name: _run(part) for name, part in report.joined.items()}} if report.joined else _run(report)
    )
    return runs | {
        "metric": report.metric,
        "baseline": next(iter(report.baselines), None),
        "best": winner and report.ranked(winner.seeds or [winner])[0].name,
        "verdict": findings.verdict(report),
        "sets": {
            name: {"digest": found.digest, "lines": found.lines, "overlaps": found.overlaps}
            for name, found in report.sets.items()
            if not found.whole
        },
        "systems": systems,
        "seeds": {name: _mean(report, mean) for name, mean in report.means.items()},
        "notes": findings.notes(report),
    }


def _run(report: Report) -> dict[str, Any]:
    record = report.record
    return {
        "experiment": record.experiment,
        "run": record.id,
        "status": record.status,
        "version": record.version,
        "command": record.command,
        "provenance": provenance(report.steps, record.steps),
        "languages": record.languages,
        "undecided": record.undecided,
        "data": {title: summary for title, key in record.data.items() if (summary := report.steps.summary(key))},
    }


def _system(report: Report, result: Result, run_id: str | None) -> dict[str, Any]:
    system, steps = result.system, report.experiment_of(result).steps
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
        "provenance": system_provenance(steps, system),
        "settings": system.settings,
        "folders": [str(steps.store.folder(key)) for key in system.steps if steps.is_done(key)],
        "summary": result.summary,
        "feature_names": system.feature_names,
        "favours": system.favours,
    }
    if system.sets:
        described["sets"] = _sets(report, result)
    if report.reverse and result.name in report.reverse.results:
        described["reverse_sets"] = _sets(report.reverse, report.reverse[result.name])
    return described


def _sets(report: Report, result: Result) -> dict[str, Any]:
    sets: dict[str, Any] = {}
    for name, output in result.outputs.items():
        if (found := report.sets[name]).whole:
            if output.scores:
                sets[found.whole]["unseen"] = {"lines": found.lines} | _figures(report, output)
            continue
        sets[name] = _figures(report, output) | {"tuned": output.is_tuned, "unseen": None} if output.scores else {}
        sets[name] |= _broken(output) | {
            "translations": str(output.translations),
            "source": str(found.source),
            "references": list(map(str, found.references)),
        }
    return sets


def _broken(output: Output) -> dict[str, Any]:
    counts = {kind: {"broken": broken, "of": held} for kind, (broken, held) in output.broken.items()}
    return {"broken": counts} if counts else {}


def _figures(report: Report, output: Output) -> dict[str, Any]:
    scores = {key: value for key, value in output.scores.items() if key not in ("settings", "reference_count")}
    return scores | _differences(report, output)


def _differences(report: Report, output: Output) -> dict[str, float | None]:
    def of(difference: Difference | None) -> dict[str, float | None]:
        gains, p_values = (difference.gains, difference.p_values) if difference else ({}, {})
        return {
            "gain": difference.gain if difference else None,
            "gain_margin": difference.margin if difference else None,
            "p_value": difference.p_value if difference else None,
            **{f"{name}_gain": gains.get(name) for name in report.metrics},
            **{f"{name}_p_value": p_values.get(name) for name in report.metrics},
        }

    return of(output.over_baseline) | {f"parent_{key}": value for key, value in of(output.over_parent).items()}


def _mean(report: Report, mean: Result) -> dict[str, Any]:
    sets: dict[str, Any] = {}
    for name, output in mean.outputs.items():
        figures: dict[str, Any] = {
            metric: {"mean": output.scores[metric], "deviation": output.deviations[metric]}
            for metric in reported_metrics(output.scores)
        }
        figures |= _differences(report, output) | _broken(output)
        if whole := report.sets[name].whole:
            sets[whole]["unseen"] = figures
        else:
            sets[name] = figures
    return {"members": [seed.name for seed in mean.seeds], "parent": mean.parent, "sets": sets}
