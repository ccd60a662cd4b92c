"""What a run does to those that MLflow already has: it takes their names, and sets aside what no longer compares."""

import math
import re
from collections.abc import Mapping, Sequence

from tutti.orchestrator.reports.findings import is_partial
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.tracking.client import LoggedRun, MlflowExperiment
from tutti.orchestrator.tracking.content import RunContent
from tutti.orchestrator.tracking.destination import identity, system_identity
from tutti.orchestrator.tracking.runs import BASELINE, DATA, PARENTS, baseline_identity, set_key, winners

SYSTEM, GIVEN_NAME = "system", "tutti.name"
SCORE = re.compile(
    r"(?P<set>[^/]+)/(reverse_)?(?P<unseen>unseen_)?(?P<name>(?P<metric>.+?)(_margin|_deviation|_gain|_p_value)?)"
)
GAIN = re.compile(r"(?!parent_)(.+_)?(gain|p_value)")
LONGEST_DIFFERENCE = 60


def name_tags(logged: LoggedRun | None, name: str) -> dict[str, str]:
    """Empty for a run that the user has renamed."""
    if logged is not None:
        system = logged.tags.get(SYSTEM)
        given = [logged.tags[GIVEN_NAME]] if GIVEN_NAME in logged.tags else [name, system, f"{system} (earlier)"]
        if logged.tags.get("mlflow.runName") not in given:
            return {}
    return {"mlflow.runName": name, GIVEN_NAME: name}


def set_aside_scores(experiment: MlflowExperiment, report: Report, runs: Sequence[RunContent]) -> None:
    """Call it before `runs` are written. MLflow cannot delete a metric, so one that no longer holds becomes NaN."""
    digests = {set_key(found, "digest"): found.digest for found in report.sets.values()}
    signatures = {tag: value for run in runs for tag, value in run.tags.items() if tag.endswith("_signature")}
    baseline, wanted = baseline_identity(report), {run.identity: run for run in runs}
    for key, logged in experiment.runs.items():
        has_other_baseline = baseline is not None and logged.tags.get(BASELINE, baseline) != baseline
        run = wanted.get(key)
        changes: dict[str, float] = {}
        # A metric's name may have passed to another model, or to another version of sacreBLEU.
        remeasured = {
            tag.removesuffix("_signature"): identity(value)
            for tag, value in logged.tags.items()
            if signatures.get(tag, value) != value
        }
        for metric, value in logged.metrics.items():
            if math.isnan(value) or not (parts := SCORE.fullmatch(metric)) or not digests.get(f"{parts['set']}/digest"):
                continue
            tag, is_gain = f"{parts['set']}/{parts['unseen'] or ''}digest", bool(GAIN.fullmatch(parts["name"]))
            if tag in logged.tags and logged.tags[tag] != digests.get(tag):
                changes |= {metric: math.nan, f"earlier {logged.tags[tag][:6]} {metric}": value}
            elif signature := remeasured.get(f"{parts['set']}/{parts['metric']}"):
                changes |= {metric: math.nan, f"earlier {signature[:6]} {metric}": value}
            elif not (run and metric in run.metrics):
                is_outdated = is_gain and has_other_baseline
                is_dropped = run is not None and tag in run.tags and not (is_gain and baseline is None)
                changes |= {metric: math.nan} if is_outdated or is_dropped else {}
        if not logged.is_deleted:
            experiment.set_metrics(logged, changes)
            experiment.drop_tags(logged, {"baseline", BASELINE} if has_other_baseline else set())


def mark_superseded(experiment: MlflowExperiment, report: Report) -> None:
    """Leave each name to the system that has it in the file now, and tell the others by what differed."""
    record = report.record
    current = {system.group: identity(record.experiment, system.group) for system in record.systems.values()}
    current |= {name: system_identity(record, name) for name in record.systems}
    # A group is known in full unless it waits for a search, or `--only` named some of its members.
    open_groups = {name.partition("/")[0] for name in (*record.undecided, *(one for one in record.only if "/" in one))}
    for key, logged in experiment.runs.items():
        if logged.is_deleted or (name := logged.tags.get(SYSTEM)) is None or current.get(name) == key:
            continue
        group = name.partition("/")[0]
        if name in current:
            successor = experiment.runs.get(current[name])
            differences = ", ".join(_differences(logged, successor, experiment.runs)) if successor else ""
            shown = differences if len(differences) <= LONGEST_DIFFERENCE else f"{differences[:LONGEST_DIFFERENCE]}…"
            tags = name_tags(logged, f"{name} (earlier{shown and ': '}{shown})")
            tags |= {"differs": differences} if differences else {}
        elif record.names and (group not in record.names or (group in current and group not in open_groups)):
            tags = name_tags(logged, f"{name} (removed)")
        else:
            continue
        experiment.set_tags(logged, tags | {"latest": "false"})
        experiment.drop_tags(logged, {"verdict"})


def _differences(old: LoggedRun, new: LoggedRun, runs: Mapping[str, LoggedRun]) -> list[str]:
    """The old run's own settings that differ, or else those of the systems that it built on, or else its data."""
    changed = (key for key, value in old.parameters.items() if new.parameters.get(key, value) != value)
    if own := [f"{key}={old.parameters[key]}" for key in changed if not key.startswith("resolved.")]:
        return own
    before, after = (
        {runs[key].tags.get(SYSTEM): runs[key] for key in run.tags.get(PARENTS, "").split() if key in runs}
        for run in (old, new)
    )
    inherited = [
        difference if " " in difference.partition("=")[0] else f"{name} {difference}"
        for name, parent in before.items()
        if after.get(name, parent) is not parent
        for difference in _differences(parent, after[name], runs)
    ]
    if inherited:
        return list(dict.fromkeys(inherited))
    for tag in ("data_digests", DATA):
        was, now = (set(run.tags.get(tag, "").splitlines()) for run in (old, new))
        if other := {line.partition("  ")[2] for line in was - now} & {line.partition("  ")[2] for line in now - was}:
            return [f"other {name}" for name in sorted(other)]
    if before.keys() != after.keys():
        return [f"built on {', '.join(map(str, before))}"] if before else []
    return ["other code"] if any(old.tags.get(tag) != new.tags.get(tag) for tag in ("code_version", "commit")) else []


def move_verdict(experiment: MlflowExperiment, report: Report) -> None:
    """A run that `--only` limited has not seen all systems, and so cannot say which is best."""
    if is_partial(report.record) or not (best := winners(report)):
        return
    verdict = "best so far" if report.is_open else "best on dev"
    for key, logged in experiment.runs.items():
        if key in best and not logged.is_deleted:
            experiment.set_tags(logged, {"verdict": verdict})
        elif not logged.is_deleted:
            experiment.drop_tags(logged, {"verdict"})
