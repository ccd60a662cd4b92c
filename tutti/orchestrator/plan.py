"""A checked plan: the systems that were asked for, and the steps that they need."""

import gc
import hashlib
import json
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tutti.jobs.errors import InputError
from tutti.orchestrator.capacity import breadth
from tutti.orchestrator.experiment import ExperimentFile
from tutti.orchestrator.graph import Step
from tutti.orchestrator.planned import Planned, Search
from tutti.orchestrator.planner import Planner, UndecidedError
from tutti.orchestrator.records import Evaluation, RunRecord, SetRecord, StepRecord, SystemRecord, TrialRecord
from tutti.orchestrator.store import Store


@dataclass
class Plan:
    file: ExperimentFile
    store: Store
    only: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.planner = self._planned(Planner(self.file, self.store))
        rehearsal = (
            self._planned(Planner(self.file, self.store, stand_ins=True)) if self.planner.searches else self.planner
        )
        self.rehearsed = self._needed(rehearsal)
        """The steps as they would be if made-up trials won the searches: all that the cluster may be asked for."""
        sweeps = self.file.sweeps.values()
        self.breadth = breadth(self.rehearsed) + sum(sweep.search.parallel - 1 for sweep in sweeps if sweep.search)
        self.version = version("tutti-mt")
        self.started = time.time()
        identity = [self.file.name, self.version, [step.key for step in self.rehearsed], self.file.document.content]
        self.id = hashlib.sha256(json.dumps(identity, default=str).encode()).hexdigest()[:8]
        self._baseline(self.planner)
        self._baseline(rehearsal)

    def replan(self) -> None:
        """After a search has ended, for the systems that waited for it."""
        self.planner.undecided.clear()
        self._planned(self.planner)

    def _planned(self, planner: Planner) -> Planner:
        gc.disable()  # Planning makes lasting objects, which the collector would sweep again and again.
        try:
            for name in self.only or self.file.sweeps:
                with suppress(UndecidedError):
                    planner.find(name, lambda message: InputError(message, "--only"))
        finally:
            gc.enable()
        return planner

    def steps(self) -> list[Step]:
        """All that can be known before the open searches end, each after those that it needs."""
        return self._needed(self.planner)

    def _needed(self, planner: Planner) -> list[Step]:
        paths = [path for planned in self._wanted(planner) for path in planned.paths()]
        for name, found in planner.data.sets.items():
            paths += [found.source, *found.references, *filter(None, [planner.data.unseen(name)])]
        return planner.graph.closure(paths)

    def _wanted(self, planner: Planner) -> list[Planned]:
        """Every system that was planned, except the siblings of a grid member that `only` names."""
        named = [name for name in self.only if "/" in name and name.partition("/")[0] in planner.groups]
        partial = {name.partition("/")[0] for name in named} - set(self.only)
        wanted = [one for name in self.file.sweeps if name not in partial for one in planner.groups.get(name, ())]
        return wanted + [planned for name in named for planned in planner.find(name)]

    def open_searches(self) -> list[Search]:
        return [search for search in self.planner.searches.values() if not search.has_ended]

    def _baseline(self, planner: Planner) -> str | None:
        name = self.file.settings.baseline
        if name is None:
            return next((one.system.name for one in self._wanted(planner) if one.sets), None)

        def refusal(message: str) -> InputError:
            return self.file.document.error(message, ("baseline",))

        group = name.partition("/")[0]
        if group in self.file.sweeps and group not in planner.groups:
            return None
        planned = planner.find_one(name, refusal)
        if not planned.sets:
            raise refusal(f"'{name}' does not translate from source to target, so it has no scores to compare with.")
        return planned.system.name

    def record(self) -> RunRecord:
        graph, data = self.planner.graph, self.planner.data
        planned = {one.system.name: (one, None) for one in self._wanted(self.planner)} | dict(self._trials())
        order = {name: index for index, name in enumerate(self.file.sweeps)}
        systems = {
            name: SystemRecord(**self._describe(one), trial=trial)
            for name, (one, trial) in sorted(planned.items(), key=lambda item: order[item[1][0].system.group])
        }
        sets = {
            name: SetRecord(
                source=found.source.relative_to(self.store.root),
                references=[path.relative_to(self.store.root) for path in found.references],
                unseen=unseen.name if (unseen := data.unseen(name)) else None,
            )
            for name, found in data.sets.items()
        }
        trial_paths = [path for one, trial in planned.values() if trial for path in one.paths()]
        steps = [*self.steps(), *graph.closure(trial_paths)]
        studies = [search.key for search in self.planner.searches.values()]
        studies += [Path(study.path).stem for step in steps if (study := step.arguments.get("study"))]
        return RunRecord(
            id=self.id,
            experiment=self.file.name,
            file=self.file.document.path.absolute(),
            overrides=[place.removeprefix("--set ") for place in self.file.document.overrides.values()],
            version=self.version,
            time=self.started,
            status="planned",
            languages=data.languages,
            metric=self.file.metric.model_dump(mode="json"),
            baseline=self._baseline(self.planner),
            digests={str(path): digest for path, digest in self.store.digests.items()},
            data={title: folder.name for title, folder in data.summaries().items()},
            sets=sets,
            systems=systems,
            undecided=self.planner.undecided,
            studies=studies,
            steps={
                step.key: StepRecord(kind=step.job.kind, label=step.label, needs=[need.key for need in step.needs])
                for step in steps
            },
            failures={},
        )

    def _trials(self) -> Iterable[tuple[str, tuple[Planned, TrialRecord | None]]]:
        for search in self.planner.searches.values():
            ranks = {winner.system.name: rank for rank, winner in enumerate(search.winners(), 1)}
            for trial, planned in search.trials.values():
                if planned:
                    name = planned.system.name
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

    def _describe(self, planned: Planned) -> dict[str, Any]:
        system = planned.system
        return {
            "kind": system.kind,
            "group": system.group,
            "point": system.point,
            "parents": system.parents,
            "settings": system.entry.model_dump(mode="json", by_alias=True),
            "steps": [self.store.key_of(folder) for folder in system.product.steps],
            "sets": {
                name: Evaluation(translations=translations.name, score=score.name if score else None)
                for name, (translations, score) in planned.sets.items()
            },
            "tuned_on": system.product.tuned_on,
            "feature_names": system.product.feature_names,
        }
