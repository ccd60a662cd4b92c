"""From a plan to the record that reports and MLflow read."""

import json
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tutti.jobs.settings import map_paths
from tutti.orchestrator.experiment.document import Document
from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.planning.kinds.system import PlannedSystem
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.planning.searches import Search
from tutti.orchestrator.store import records
from tutti.orchestrator.store.records import (
    Addition,
    Evaluation,
    RunRecord,
    SetRecord,
    StepRecord,
    SystemRecord,
    TrialRecord,
)
from tutti.orchestrator.store.steps import key_for, open_store

if TYPE_CHECKING:
    from tutti.orchestrator.planning.study import Trial


def current_record(plan: Plan) -> RunRecord:
    """The file as it stands, with what its last run had to say, and why any run failed at one of its steps."""
    record = record_of(plan)
    for run in records.load_all(plan.store):
        record.failures = {key: why for key, why in record.failures.items() if key not in run.steps}
        record.failures |= {key: why for key, why in run.failures.items() if key in record.steps}
        if run.id == record.id:
            record.status, record.time = run.status, run.time
    return record


def record_of(plan: Plan, options: Sequence[str] = ()) -> RunRecord:
    """`options` are those of the command that the plan does not know."""
    graph, data, document = plan.planner.graph, plan.planner.data, plan.file.document
    planned = {one.name: (one, None) for one in plan.wanted(plan.planner)} | dict(_trials(plan))
    order = {name: index for index, name in enumerate(plan.file.sweeps)}
    systems = {
        name: _system(plan, one, trial)
        for name, (one, trial) in sorted(planned.items(), key=lambda item: order[item[1][0].group])
    }
    sets = {
        name: SetRecord(
            source=found.source.relative_to(plan.store.root),
            references=[path.relative_to(plan.store.root) for path in found.references],
            unseen=unseen.name if (unseen := data.unseen(name)) else None,
            is_dev=name in data.dev_sets,
        )
        for name, found in data.sets.items()
    }
    trial_paths = [path for one, trial in planned.values() if trial for path in one.paths()]
    steps = [*plan.steps(), *graph.closure(trial_paths)]
    overrides = [place.removeprefix("--set ") for place in document.overrides.values()]
    has_reverse = any(system.reverse_sets for system in systems.values())
    readers, keys = plan.checkpoint_readers if plan.only or plan.planner.undecided else [], {step.key for step in steps}
    awaited = {step.member.group for step in readers if step.key not in keys}
    arguments = [*(f"--set={each}" for each in overrides), *(f"--only={name}" for name in plan.only), *options]
    if plan.store.root != open_store(document.path, None).root:
        arguments.append(f"--store={plan.store.root}")
    return RunRecord(
        id=plan.id,
        experiment=plan.file.name,
        file=document.path.absolute(),
        overrides=overrides,
        version=plan.version,
        time=plan.started,
        status="planned",
        languages=data.languages,
        metric=plan.file.metric.model_dump(mode="json") | {"rank_by": plan.file.settings.scoring.rank_by},
        baseline=plan.baseline(plan.planner),
        digests={str(path): digest for path, digest in plan.store.digests.items()},
        data={title: folder.name for title, folder in data.summaries().items()},
        sets=sets,
        systems=systems,
        undecided=plan.planner.undecided,
        studies=[search.key for search in plan.planner.searches.values()],
        steps=_steps(steps),
        failures={},
        only=list(plan.only),
        names=list(plan.file.sweeps),
        command=shlex.join(["tutti", "run", str(document.path), *arguments]) if document.path.is_file() else "",
        content=content_of(document),
        reverse_metric=plan.file.reverse_metric.model_dump(mode="json") if has_reverse else {},
        awaited_checkpoints=[step.key for step in steps if step.job.keeps_checkpoints and step.group in awaited],
    )


def content_of(document: Document) -> str:
    return key_for(json.dumps(document.content, default=str))


def trial_addition(plan: Plan, search: Search, number: int) -> Addition | None:
    trial, planned = search.trials[number]
    if not planned:
        return None
    steps = plan.planner.graph.closure(planned.paths())
    return Addition(systems={planned.name: _system(plan, planned, _trial(search, trial))}, steps=_steps(steps))


def _steps(steps: Iterable[Step]) -> dict[str, StepRecord]:
    return {
        step.key: StepRecord(kind=step.job.kind, label=step.label, needs=[need.key for need in step.needs])
        for step in steps
    }


def _trials(plan: Plan) -> Iterable[tuple[str, tuple[PlannedSystem, TrialRecord | None]]]:
    for search in plan.planner.searches.values():
        ranks = {winner.name: rank for rank, winner in enumerate(search.winners(), 1)}
        for trial, planned in search.trials.values():
            if planned:
                yield planned.name, (planned, _trial(search, trial, ranks.get(planned.name)))


def _trial(search: Search, trial: "Trial", rank: int | None = None) -> TrialRecord:
    value = None if trial.value is None else search.sign * trial.value
    return TrialRecord(
        search=search.variant.name,
        number=trial.number,
        state=trial.state,
        metric=search.metric,
        value=value,
        dev=next((planned.dev for _, planned in search.trials.values() if planned), "dev"),
        rank=rank,
    )


def _system(plan: Plan, system: PlannedSystem, trial: TrialRecord | None) -> SystemRecord:
    def in_store(path: Path) -> Path:
        return path.relative_to(plan.store.root) if plan.store.key_of(path) else path

    product = system.product
    return SystemRecord(
        kind=system.kind,
        group=system.group,
        point=system.point,
        parents=list(system.parents),
        settings=system.entry.model_dump(mode="json", by_alias=True),
        steps=[plan.store.key_of(folder) or "" for folder in product.steps],
        sets=_evaluations(system.sets),
        reverse_sets=_evaluations(system.reverse_sets),
        tuned_on=product.tuned_on,
        feature_names=product.feature_names,
        translator=map_paths(product.translator, in_store).model_dump(mode="json") if product.translator else None,
        trial=trial,
        favours=system.favours,
    )


def _evaluations(sets: dict[str, tuple[Path, Path | None]]) -> dict[str, Evaluation]:
    return {
        name: Evaluation(translations=translations.name, score=score.name if score else None)
        for name, (translations, score) in sets.items()
    }
