"""A report as MLflow should show it: a run for each system, one above each grid or search, and one for the report."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tutti.jobs.files import json_text
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.table import metric_key
from tutti.jobs.reranking.settings import TUNED
from tutti.jobs.reranking.weights import Weights
from tutti.jobs.work import SUMMARY
from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.choice import BROKEN
from tutti.orchestrator.reports.markup import as_latex, as_markdown
from tutti.orchestrator.reports.provenance import system_provenance
from tutti.orchestrator.reports.results import Output, Report, Result, own_steps
from tutti.orchestrator.reports.sets import ReportedSet
from tutti.orchestrator.reports.significance import scored_metrics
from tutti.orchestrator.reports.tabular import as_csv
from tutti.orchestrator.tracking.content import TABLES, RunContent, Status, key_part, numbers, write_files
from tutti.orchestrator.tracking.destination import identity, system_identity

REPORT_RUN = "Report and plots"
BASELINE, PARENTS, DATA = "tutti.baseline", "tutti.parents", "tutti.data"
"""Tags by which a later run can tell what has changed."""
DECIMALS = 4
"""MLflow's table shows every digit, and cuts off what does not fit."""
ENDED: dict[str, Status] = {"finished": "FINISHED", "failed": "FAILED", "skipped": "FAILED"}

Files = dict[str, Path | Callable[[], str]]


def runs_of(report: Report, is_live: bool) -> Iterator[RunContent]:
    """Each after the run above it. A system has none until it has begun or failed."""
    record = report.record
    origin = {
        "code_version": record.version,
        "data_digests": "\n".join(f"{digest}  {Path(path).name}" for path, digest in record.digests.items()),
        DATA: "\n".join(f"{key}  {title}" for title, key in record.data.items()),
        "mlflow.source.name": str(record.file),
        "mlflow.source.type": "LOCAL",
    } | _filled({"overrides": " ".join(record.overrides), "command": record.command})
    shared = _baseline_tags(report)
    groups: dict[str, list[Result]] = {}
    for result in report.results.values():
        groups.setdefault(result.system.group, []).append(result)
    for name, results in groups.items():
        runs = [_system_run(report, result, is_live, origin) for result in results if result.state != "not run"]
        if runs and results[0].name != name:
            runs.insert(0, _group_run(report, name, results, runs, is_live, origin))
            for run in runs[1:]:
                run.parent = runs[0].identity
        for run in runs:
            has_gain = any(key.endswith("/gain") for key in run.metrics)
            run.tags |= {"level": "member" if run.parent else "top"} | (shared if has_gain else {})
            yield run


def _baseline_tags(report: Report) -> dict[str, str]:
    if not report.baselines:
        return {}
    baseline = report[report.baselines[0]]
    identities = [system_identity(report.record, one.name) for one in baseline.seeds or [baseline]]
    return {"baseline": baseline.name, BASELINE: identity(identities, report.metric)}


def baseline_identity(report: Report) -> str | None:
    return _baseline_tags(report).get(BASELINE)


def winners(report: Report) -> set[str]:
    """The identities of the winner's run and of the one above it. A mean over seeds has only the latter."""
    if (winner := report.winner) is None:
        return set()
    own = set() if winner.seeds else {system_identity(report.record, winner.name)}
    group = winner.system.group
    return own | ({identity(report.record.experiment, group)} if winner.seeds or winner.name != group else set())


def _system_run(report: Report, result: Result, is_live: bool, origin: Mapping[str, str]) -> RunContent:
    system, steps = result.system, report.steps
    is_running = is_live and result.state == "unfinished"
    manifests = [manifest for key in own_steps(system) if (manifest := steps.manifest(key))]
    files, tables = _files(report, result), _tables(report, result)
    stamp = identity([*files, *tables], [manifest["finished"] for manifest in manifests], system.feature_names)
    run = RunContent(
        system_identity(report.record, result.name),
        result.name,
        "RUNNING" if is_running else ENDED.get(result.state, "KILLED"),
        start=min((manifest["started"] for manifest in manifests), default=None),
        end=max((manifest["finished"] for manifest in manifests), default=None) if result.state == "finished" else None,
        settings=_settings(result),
        origin={**origin, "mlflow.note.content": findings.point(result)},
        tags=_tags(report, result) | _score_tags(report, result) | {"artifacts": stamp},
        metrics=_scores(report, result) | numbers("summary", result.summary),
        curves=system.steps,
        artifacts=partial(write_files, files) if files else None,
        tables=tables,
    )
    if not is_running:
        run.metrics |= numbers("compute", asdict(result.compute))
    return run


def _settings(result: Result) -> dict[str, Any]:
    """A parameter cannot change, so what a job made of an `auto` stands beside it."""
    settings = {key: value for key, value in result.system.settings.items() if key != "resources"}
    chosen = {"last": result.summary.get("window"), **result.summary.get("recipe", {}), **result.summary}
    resolved = {key: chosen[key] for key, value in settings.items() if value == "auto" and chosen.get(key) is not None}
    return {"kind": result.system.kind} | settings | ({"resolved": resolved} if resolved else {})


def _tags(report: Report, result: Result) -> dict[str, str]:
    system, record = result.system, report.record
    made = system_provenance(report.steps, system)
    return _filled(
        {
            "kind": system.kind,
            "state": result.state,
            "parents": ", ".join(system.parents),
            PARENTS: " ".join(system_identity(record, name) for name in system.parents if name in record.systems),
            "step_key": ", ".join(system.steps or own_steps(system)[:1]),
            "trial_rank": system.trial and system.trial.rank,
            "failure": result.failure,
            "mlflow.source.git.commit": made.get("commit", [""])[0],
        }
        | {name: "; ".join(made.get(name, ())) for name in ("tutti", "commit", "libraries", "hardware", "threads")}
    )


def _filled(tags: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in tags.items() if value}


def _outputs(report: Report, result: Result) -> Iterator[tuple[ReportedSet, str, Output]]:
    """With what sets a target-to-source system's keys apart from the others'."""
    for part, prefix in ((report, ""), (report.reverse, "reverse_")):
        if part and (found := part.find(result.name)):
            yield from ((part.sets[name], prefix, output) for name, output in found.outputs.items())


def set_key(found: ReportedSet, name: str, prefix: str = "") -> str:
    """The key of a metric or a tag that belongs to a set, such as `test/unseen_bleu`."""
    return f"{key_part(found.whole or found.name)}/{prefix}{'unseen_' * bool(found.whole)}{key_part(metric_key(name))}"


def _score_tags(report: Report, result: Result) -> dict[str, str]:
    """What a reader must know of its scores."""
    tuned = [result.system.tuned_on, *(name for name, output in result.outputs.items() if output.is_tuned)]
    tuned = [name for name in dict.fromkeys(tuned) if name and not report.sets[name].whole]
    favours = ", ".join(result.system.favours)
    tags = _filled({"tuned_on": ", ".join(map(str, tuned)), "favours": favours, "seeds": len(result.seeds)})
    for found, prefix, output in _outputs(report, result):
        if (output.scores or output.broken) and found.name in report.sets:
            tags[set_key(found, "digest")] = report.sets[found.name].digest
        for name in () if found.whole else scored_metrics(output.scores):
            tags[set_key(found, f"{name}_signature", prefix)] = output.scores[f"{name}_signature"]
    return tags


def _scores(report: Report, result: Result) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for found, prefix, output in _outputs(report, result):
        main, *neural = (report.reverse if prefix and report.reverse else report).tested_metrics(found.name)
        names = [*scored_metrics(output.scores), *(f"{name}_margin" for name in (main, *neural)), "length_ratio"]
        scores = {name: output.scores.get(name) for name in names}
        scores |= {f"{name}_deviation": value for name, value in output.deviations.items()}
        scores |= {f"{BROKEN}{kind}": count for kind, (count, _) in output.broken.items()}
        for name, key in ((main, ""), *((name, f"{name}_") for name in neural)):
            if name in output.scores and result.name in report.baselines:
                scores |= {f"{key}gain": 0.0, f"{key}p_value": 1.0}
            elif over := output.over_baseline:
                scores |= {f"{key}gain": over.gains.get(name), f"{key}p_value": over.p_values.get(name)}
        if over := output.over_parent:
            scores |= {"parent_gain": over.gain, "parent_p_value": over.p_value}
        metrics |= {
            set_key(found, key, prefix): round(float(x), DECIMALS) for key, x in scores.items() if x is not None
        }
    return metrics


def _files(report: Report, result: Result) -> Files:
    files: Files = {
        f"translations/{prefix}{key_part(found.name)}.txt": output.translations
        for found, prefix, output in _outputs(report, result)
        if not found.whole
    }
    if result.summary:
        files[SUMMARY] = partial(json_text, result.summary)
    for key in result.system.steps:
        if TUNED in report.steps.manifest(key).get("files", ()):
            files[TUNED] = partial(_named_weights, report.steps.store.folder(key) / TUNED, result)
    if result.summary.get("features"):
        files["weights.svg"] = partial(_weights_plot, result)
    return files


def _named_weights(path: Path, result: Result) -> str:
    return json_text(Weights.load(path).named(result.system.feature_names).model_dump(mode="json"))


def _weights_plot(result: Result) -> str:
    from tutti.orchestrator.reports.plots import weights_plot

    return weights_plot(result, result.name).svg


def _tables(report: Report, result: Result) -> dict[str, Callable[[], dict[str, list[Any]]]]:
    """MLflow compares the tables that have one name, so the name tells apart sets that differ."""

    def columns(found: ReportedSet, output: Output) -> dict[str, list[Any]]:
        sources = read_lines(found.source)
        references = {f"reference {n}".removesuffix(" 1"): read_lines(one) for n, one in enumerate(found.references, 1)}
        # MLflow opens with the second column compared for each value of the first.
        lines = list(range(1, len(sources) + 1))
        return {"source": sources, "translation": read_lines(output.translations), **references, "line": lines}

    return {
        f"{TABLES}/{prefix}{key_part(found.name)}-{found.digest[:6]}.json": partial(columns, found, output)
        for found, prefix, output in _outputs(report, result)
        if not (found.whole or result.is_losing_trial)
    }


def _group_run(
    report: Report, name: str, results: list[Result], runs: list[RunContent], is_live: bool, origin: Mapping[str, str]
) -> RunContent:
    """It has scores of its own, so that it sorts among the systems."""
    record = report.record
    members = (one for part in (report, report.reverse) if part for one in part.contenders if one.system.group == name)
    best = next(members, None) or next((result for result in results if not result.is_losing_trial), results[0])
    is_open = name in record.undecided or any(result.state in ("unfinished", "not run") for result in results)
    has_failed = not is_open and any(ENDED.get(one.state) == "FAILED" for one in results if not one.is_losing_trial)
    is_whole = name in record.only or not any(one.startswith(f"{name}/") for one in record.only)
    sort = "search" if best.system.trial else "grid"
    note = f"The scores of this {sort} are those of its best member on dev, or of its best mean over seeds."
    return RunContent(
        identity(record.experiment, name),
        name,
        ("RUNNING" if is_live else "KILLED") if is_open else "FAILED" if has_failed else "FINISHED",
        start=min((run.start for run in runs if run.start), default=None),
        end=max((run.end for run in runs if run.end), default=None),
        origin={**origin, "mlflow.note.content": note},
        tags={"kind": f"{best.system.kind} {sort}"}
        | ({"best": best.name} | _score_tags(report, best) if is_whole else {}),
        metrics=_scores(report, best) if is_whole else {},
    )


def report_run(report: Report) -> RunContent:
    """Each report is a new run, since MLflow's client can neither delete a run's files nor change its date."""

    def fill(folder: Path) -> None:
        from tutti.orchestrator.reports.page import as_html
        from tutti.orchestrator.reports.plots import plots_of

        plots = plots_of(report)
        files: Files = {"report.html": partial(as_html, report, plots), "report.md": lambda: markdown}
        files |= {"report.tex": partial(as_latex, report), "report.csv": partial(as_csv, report)}
        files |= {f"plots/{plot.file_name}.svg": partial(getattr, plot, "svg") for plot in plots}
        write_files(files | data, folder)

    record, markdown = report.record, as_markdown(report)
    data: Files = {
        f"data/{key_part(title)}.json": report.steps.store.folder(key) / SUMMARY
        for title, key in record.data.items()
        if report.steps.summary(key)
    }
    stamp = identity(markdown, list(record.steps))
    tags = {"latest": "true", "level": "top", "artifacts": stamp}
    origin = _filled({"kind": "report", "command": record.command, "mlflow.note.content": markdown.partition("\n")[0]})
    key = identity(record.experiment, stamp, time.time())
    return RunContent(key, REPORT_RUN, "FINISHED", origin=origin, tags=tags, artifacts=fill)
