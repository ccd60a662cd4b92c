"""Plans a search: its study, its trials, and the winners that its name stands for."""

import json
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json
from tutti.jobs.metrics.table import metric_sign, terms
from tutti.jobs.work import SUMMARY
from tutti.orchestrator.experiment.file import Range, SearchSettings, Variant
from tutti.orchestrator.planning.graph import Graph
from tutti.orchestrator.planning.kinds.system import PlannedSystem
from tutti.orchestrator.store.inventory import Inventory
from tutti.orchestrator.store.steps import Store, key_for

if TYPE_CHECKING:
    from tutti.orchestrator.planning.study import Trial

MAX_DRAWS = 100


@dataclass
class Search:
    variant: Variant
    settings: SearchSettings
    plan_trial: Callable[[Variant], PlannedSystem]
    graph: Graph
    trials: dict[int, tuple["Trial", PlannedSystem | None]] = field(default_factory=dict)
    """A trial whose settings do not go together has no system."""

    def __post_init__(self) -> None:
        self._samples = self._cover_space()
        keys = [self._key(count) for count in (None, *self.graph.format_1.counts)]
        self.key = next((key for key in keys if self.graph.store.study(key).exists()), keys[0])
        """Its study's. The budget is no part of it."""
        self.metric = self.settings.metric if self._samples[0].product.decode else "logprob"
        self.sign = metric_sign(self.metric)
        """A study maximises."""

    def _key(self, count: int | None) -> str:
        """The samples' keys cover the data, every setting outside the space, and all that the space names.

        They leave out the versions of decoding and scoring, so that a finished search outlives an upgrade.
        """
        keys = [sample.objective and self.graph.first_key(sample.objective, count) for sample in self._samples]
        return key_for(json.dumps([keys, self.settings.model_dump(include={"space", "metric", "seed", "prune"})]))

    def _cover_space(self) -> list[PlannedSystem]:
        """A valid trial for each choice and each end of a range. A value that goes with no others is refused."""
        generator = random.Random(0)
        choices = {key: [of.low, of.high] if isinstance(of, Range) else of for key, of in self.settings.space.items()}

        def trial_with(fixed: dict[str, Any]) -> PlannedSystem:
            point = {key: values[int(generator.random() * len(values))] for key, values in choices.items()}
            return self.plan_trial(self.variant.at(point | fixed, self.variant.name))

        def valid_trial_with(fixed: dict[str, Any]) -> PlannedSystem:
            for _ in range(MAX_DRAWS):
                with suppress(InputError):
                    return trial_with(fixed)
            return trial_with(fixed)

        return [valid_trial_with({key: value}) for key, values in choices.items() for value in values]

    def stand_ins(self) -> list[PlannedSystem]:
        """Made-up winners, with which all that rests on the search is checked before it starts."""
        distinct = list({sample.objective: sample for sample in self._samples}.values())[: self.settings.keep]
        points = [{key: sample.point[key] for key in self.settings.space} for sample in distinct]
        return [self._plan(f"any{number}", point) for number, point in enumerate(points)]

    @cached_property
    def has_defaults(self) -> bool:
        """Whether the system is valid without the space, which may hold a setting that has no default."""
        try:
            return bool(self._plan(0, {}))
        except InputError:
            return False

    def read_study(self, store: Store) -> None:
        """A trial counts with its score in the store. If what it read has changed since, it is still to be run."""
        if (journal := store.study(self.key)).exists():
            from tutti.orchestrator.planning.study import Study

            objectives: dict[int, Path] = {}
            for trial in Study(journal, self.settings).trials():
                with suppress(InputError):
                    if (objective := self.enter(trial).objective) and trial.value is not None:
                        objectives[trial.number] = objective
            self._rescore(objectives, Inventory(store))

    def _rescore(self, objectives: dict[int, Path], inventory: Inventory) -> None:
        """An upgrade scores only the winners again. They are not then ranked against the others' old scores."""
        has_all = not any(inventory.damage(objective.name) for objective in objectives.values())
        for number, objective in objectives.items():
            trial, planned = self.trials[number]
            if inventory.is_stale(objective.name):
                self.trials[number] = replace(trial, state="running", value=None), planned
            elif has_all:
                self.trials[number] = replace(trial, value=self.sign * self.score(objective)), planned

    def score(self, objective: Path) -> float:
        summary = read_json(objective / SUMMARY)
        return float(sum(weight * summary[name] for name, weight in terms(self.metric).items()))

    def enter(self, trial: "Trial") -> PlannedSystem:
        """Plan a trial. It is entered even if its settings do not go together, which raises."""
        self.trials[trial.number] = trial, None
        if trial.point is None:
            raise InputError("It has no settings yet.")
        self.trials[trial.number] = trial, (planned := self._plan(trial.number, trial.point))
        return planned

    def _plan(self, number: int | str, point: dict[str, Any]) -> PlannedSystem:
        return self.plan_trial(self.variant.at(point, f"{self.variant.name}/trial={number}"))

    @property
    def ended(self) -> int:
        return sum(trial.state != "running" for trial, _ in self.trials.values())

    @property
    def has_ended(self) -> bool:
        return self.ended >= self.settings.trials

    def winners(self) -> list[PlannedSystem]:
        """Best first. Trials that come to the same system count once."""
        complete = [pair for pair in self.trials.values() if pair[0].value is not None] if self.has_ended else []
        distinct: dict[Path | None, PlannedSystem] = {}
        for _, planned in sorted(complete, key=lambda pair: -(pair[0].value or 0)):
            if planned:
                distinct.setdefault(planned.objective, planned)
        return list(distinct.values())[: self.settings.keep]
