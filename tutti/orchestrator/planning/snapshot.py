"""From a plan to the record that reports and MLflow read."""

from collections.abc import Iterable
from typing import Any

from tutti.orchestrator.planning.kinds.system import PlannedSystem
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.store import records
from tutti.orchestrator.store.records import Evaluation, RunRecord, SetRecord, StepRecord, SystemRecord, TrialRecord


def current_record(plan: Plan) -> RunRecord:
    """The file as it stands, with what its last run had to say, and why any run failed at one of its steps."""
    record = record_of(plan)
    for run in records.load_all(plan.store):
        record.failures = {key: why for key, why in record.failures.items() if key not in run.steps}
        record.failures |= {key: why for key, why in run.failures.items() if key in record.steps}
        if run.id == record.id:
            record.status, record.time = run.status, run.time
    return record


def record_of(plan: Plan) -> RunRecord:
    graph, data = plan.planner.graph, plan.planner.data
    planned = {one.name: (one, None) for one in plan.wanted(plan.planner)} | dict(_trials(plan))
    order = {name: index for index, name in enumerate(plan.file.sweeps)}
    systems = {
        name: SystemRecord(**_describe(plan, one), trial=trial)
        for name, (one, trial) in sorted(planned.items(), key=lambda item: order[item[1][0].group])
    }
    sets = {
        name: SetRecord(
            source=found.source.relative_to(plan.store.root),
            references=[path.relative_to(plan.store.root) for path in found.references],
            unseen=unseen.name if (unseen := data.unseen(name)) else None,
        )
        for name, found in data.sets.items()
    }
    trial_paths = [path for one, trial in planned.values() if trial for path in one.paths()]
    steps = [*plan.steps(), *graph.closure(trial_paths)]
    studies = [search.key for search in plan.planner.searches.values()]
    return RunRecord(
        id=plan.id,
        experiment=plan.file.name,
        file=plan.file.document.path.absolute(),
        overrides=[place.removeprefix("--set ") for place in plan.file.document.overrides.values()],
        version=plan.version,
        time=plan.started,
        status="planned",
        languages=data.languages,
        metric=plan.file.metric.model_dump(mode="json"),
        baseline=plan.baseline(plan.planner),
        digests={str(path): digest for path, digest in plan.store.digests.items()},
        data={title: folder.name for title, folder in data.summaries().items()},
        sets=sets,
        systems=systems,
        undecided=plan.planner.undecided,
        studies=studies,
        steps={
            step.key: StepRecord(kind=step.job.kind, label=step.label, needs=[need.key for need in step.needs])
            for step in steps
        },
        failures={},
    )


def _trials(plan: Plan) -> Iterable[tuple[str, tuple[PlannedSystem, TrialRecord | None]]]:
    for search in plan.planner.searches.values():
        ranks = {winner.name: rank for rank, winner in enumerate(search.winners(), 1)}
        for trial, planned in search.trials.values():
            if planned:
                name = planned.name
                value = None if trial.value is None else search.sign * trial.value
                record = TrialRecord(
                    search=search.variant.name,
                    number=trial.number,
                    state=trial.state,
                    metric=search.metric,
                    value=value,
                    rank=ranks.get(name),
                )
                yield name, (planned, record)


def _describe(plan: Plan, system: PlannedSystem) -> dict[str, Any]:
    return {
        "kind": system.kind,
        "group": system.group,
        "point": system.point,
        "parents": system.parents,
        "settings": system.entry.model_dump(mode="json", by_alias=True),
        "steps": [plan.store.key_of(folder) for folder in system.product.steps],
        "sets": {
            name: Evaluation(translations=translations.name, score=score.name if score else None)
            for name, (translations, score) in system.sets.items()
        },
        "tuned_on": system.product.tuned_on,
        "feature_names": system.product.feature_names,
    }
