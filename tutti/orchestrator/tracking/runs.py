"""A report as MLflow should show it: a run for each system, one above each grid or search, and one for the report."""

import json
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tutti.jobs.metrics.table import metric_key
from tutti.jobs.reranking.settings import TUNED
from tutti.jobs.work import SUMMARY
from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.markup import as_latex, as_markdown
from tutti.orchestrator.reports.results import Output, Report, Result, own_steps
from tutti.orchestrator.tracking.destination import identity, system_identity

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]

REPORT_RUN = "Report and plots"
LONGEST_VALUE = 5000
DECIMALS = 4
"""MLflow's table shows every digit, and cuts off what does not fit."""
SCORES = ("bleu", "ter", "chrf", "nist", "bleu_margin", "length_ratio")
PASSING_TAGS = {"failure", "trial_rank", "verdict"}
"""Those that a run can lose again."""
WINNER = "best on dev"
ENDED: dict[str, Status] = {"finished": "FINISHED", "failed": "FAILED", "skipped": "FAILED"}


class Point(NamedTuple):
    curve: str
    value: float
    time: float | None
    step: int


@dataclass
class RunContent:
    identity: str
    name: str
    status: Status
    parent: str | None = None
    """The identity of the run above it."""
    start: float | None = None
    end: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    origin: Mapping[str, str] = field(default_factory=dict)
    """Tags that tell how it came about, and so are written once, as settings are."""
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: list[str] = field(default_factory=list)
    """The steps whose events hold them."""
    points: list[Point] = field(default_factory=list)
    """What MLflow lacks of them."""
    artifacts: Callable[[Path], None] | None = None
    """Fills a folder. It is called when the tag `artifacts` changes."""

    def parameters(self) -> dict[str, str]:
        return cut(_flattened(self.settings))


def runs_of(report: Report, is_live: bool) -> Iterator[RunContent]:
    """Each after the run above it. A system has none until it has begun or failed."""
    record = report.record
    origin = {
        "code_version": record.version,
        "data_digests": "\n".join(f"{digest}  {Path(path).name}" for path, digest in record.digests.items()),
        "mlflow.source.name": str(record.file),
        "mlflow.source.type": "LOCAL",
    } | ({"overrides": " ".join(record.overrides)} if record.overrides else {})
    groups: dict[str, list[Result]] = {}
    for result in report.results.values():
        groups.setdefault(result.system.group, []).append(result)
    for name, results in groups.items():
        runs = [_system_run(report, result, is_live, origin) for result in results if result.state != "not run"]
        if runs and results[0].name != name:
            parent = _group_run(report, name, results, runs, is_live, origin)
            yield parent
            for run in runs:
                run.parent = parent.identity
        yield from runs


def _system_run(report: Report, result: Result, is_live: bool, origin: Mapping[str, str]) -> RunContent:
    system, steps = result.system, report.steps
    is_running = is_live and result.state == "unfinished"
    manifests = [manifest for key in own_steps(system) if (manifest := steps.manifest(key))]
    files = _files(report, result)
    run = RunContent(
        system_identity(report.record, result.name),
        result.name,
        "RUNNING" if is_running else ENDED.get(result.state, "KILLED"),
        start=min((manifest["started"] for manifest in manifests), default=None),
        end=max((manifest["finished"] for manifest in manifests), default=None) if result.state == "finished" else None,
        settings=_settings(result),
        origin={**origin, "mlflow.note.content": findings.point(result)},
        tags=_tags(report, result) | {"artifacts": identity([str(path) for path in files.values()])},
        metrics=_scores(report, result) | numbers("summary", result.summary),
        curves=system.steps,
        artifacts=partial(copy_files, files) if files else None,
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
    system = result.system
    tags = {
        "kind": system.kind,
        "state": result.state,
        "parents": ", ".join(system.parents),
        "step_key": ", ".join(system.steps or own_steps(system)[:1]),
        "baseline": report.record.baseline,
        "tuned_on": system.tuned_on,
        "trial_rank": system.trial and system.trial.rank,
        "failure": result.failure,
        "verdict": result is report.winner and WINNER,
    }
    for name, output in result.outputs.items():
        signatures = {key: value for key, value in output.scores.items() if key.endswith("signature")}
        tags |= {f"{key_part(name)}/{metric_key(key)}": value for key, value in signatures.items()}
    return {key: str(value) for key, value in tags.items() if value}


def _scores(report: Report, result: Result) -> dict[str, float]:
    def of(output: Output) -> dict[str, float]:
        scores = {name: output.scores[name] for name in SCORES}
        if result.name == report.record.baseline:
            scores |= {"gain": 0.0, "p_value": 1.0}
        for prefix, difference in (("", output.over_baseline), ("parent_", output.over_parent)):
            if difference:
                scores |= {f"{prefix}gain": difference.gain, f"{prefix}p_value": difference.p_value}
        return scores | {f"unseen_{name}": value for name, value in output.unseen.items()}

    scored = {name: output for name, output in result.outputs.items() if output.scores}
    metrics = {key: value for name, output in scored.items() for key, value in numbers(name, of(output)).items()}
    return {key: round(value, DECIMALS) for key, value in metrics.items()}


def _files(report: Report, result: Result) -> dict[str, Path]:
    files = {f"translations/{key_part(name)}.txt": output.translations for name, output in result.outputs.items()}
    for key in result.system.steps:
        held = report.steps.manifest(key).get("files", ())
        files |= {name: report.steps.store.folder(key) / name for name in (TUNED, SUMMARY) if name in held}
    return files


def _group_run(
    report: Report, name: str, results: list[Result], runs: list[RunContent], is_live: bool, origin: Mapping[str, str]
) -> RunContent:
    """It has the scores of its best member on dev, so that it sorts among the systems."""
    best = next((result for result in results if not result.is_losing_trial), results[0])
    is_open = name in report.record.undecided or any(result.state in ("unfinished", "not run") for result in results)
    has_failed = not is_open and any(ENDED.get(one.state) == "FAILED" for one in results if not one.is_losing_trial)
    sort = "search" if best.system.trial else "grid"
    tags = {"kind": f"{best.system.kind} {sort}", "best": best.name}
    return RunContent(
        identity(report.record.experiment, name),
        name,
        ("RUNNING" if is_live else "KILLED") if is_open else "FAILED" if has_failed else "FINISHED",
        start=min((run.start for run in runs if run.start), default=None),
        end=max((run.end for run in runs if run.end), default=None),
        origin={**origin, "mlflow.note.content": f"The scores of this {sort} are those of its best member on dev."},
        tags=tags | ({"verdict": WINNER} if best is report.winner else {}),
        metrics=_scores(report, best),
    )


def report_run(report: Report) -> RunContent:
    def fill(folder: Path) -> None:
        from tutti.orchestrator.reports.page import as_html
        from tutti.orchestrator.reports.plots import plots_of

        plots = plots_of(report)
        texts = {"report.html": as_html(report, plots), "report.md": markdown, "report.tex": as_latex(report)}
        texts |= {f"plots/{key_part(plot.name)}.svg": plot.svg for plot in plots}
        for name, text in texts.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        copy_files(data, folder)

    markdown, store = as_markdown(report), report.steps.store
    data = {
        f"data/{key_part(title)}.json": store.folder(key) / SUMMARY
        for title, key in report.record.data.items()
        if report.steps.summary(key)
    }
    stamp = identity(markdown, list(report.record.steps))
    tags = {"kind": "report", "latest": "true", "artifacts": stamp, "mlflow.note.content": markdown.partition("\n")[0]}
    return RunContent(identity(report.record.experiment), REPORT_RUN, "FINISHED", tags=tags, artifacts=fill)


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    for name, path in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, folder / name)


def numbers(section: str, values: Mapping[str, Any]) -> dict[str, float]:
    """MLflow charts the metrics before one slash together."""
    section = key_part(section)
    return {
        f"{section}/{key_part(key)}": float(value) for key, value in values.items() if isinstance(value, int | float)
    }


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested settings under dotted keys, as `--set` names them."""
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            flat |= _flattened(value, f"{prefix}{key_part(key)}.")
        else:
            flat[prefix + key_part(key)] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return flat


def cut(values: Mapping[str, str]) -> dict[str, str]:
    return {key: value[:LONGEST_VALUE] for key, value in values.items()}


def milliseconds(seconds: float | None) -> int:
    """None is now."""
    return int(1000 * (seconds or time.time()))


def key_part(name: str) -> str:
    """A name in the characters that MLflow's keys allow. One that had to change stays apart from all others."""
    part = re.sub(r"[^\w .-]|^\.", "_", name)[:100]
    return part if part == name else f"{part}-{identity(name)[:4]}"
