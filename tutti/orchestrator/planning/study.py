"""A search's Optuna study, on a journal in the store."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from tutti.orchestrator.experiment.file import Range, SearchSettings
from tutti.orchestrator.store.records import TrialState

STATES: dict[OptunaState, TrialState] = {
    OptunaState.RUNNING: "running",
    OptunaState.COMPLETE: "complete",
    OptunaState.PRUNED: "pruned",
    OptunaState.FAIL: "failed",
}


@dataclass(frozen=True)
class Trial:
    number: int
    point: dict[str, Any]
    state: TrialState
    value: float | None
    """Higher is better."""


class Study:
    def __init__(self, path: Path, settings: SearchSettings) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._settings = settings
        self._space = {key: _distribution(values) for key, values in settings.space.items()}
        self._storage = JournalStorage(JournalFileBackend(str(path)))
        # A trial's first check says little: it may still be warming up.
        pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=1)
        if optuna.get_all_study_names(self._storage):
            self._study = optuna.load_study(study_name="search", storage=self._storage, pruner=pruner)
        else:
            self._study = optuna.create_study(
                study_name="search", storage=self._storage, pruner=pruner, direction="maximize"
            )

    def trials(self) -> list[Trial]:
        """Those within the budget. One that a crash left with only some of its settings has none here."""
        return [self._trial(trial) for trial in self._study.get_trials(deepcopy=False)[: self._settings.trials]]

    def ask(self, number: int) -> Trial:
        """A new trial, or the rest of the settings of one that was interrupted."""
        # Seeded for each trial, so that a study that was interrupted goes on as an undisturbed one would.
        seed = (self._settings.seed * 1_000_003 + number) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=5, constant_liar=True)
        trial = self._live(number) if number < len(self._study.get_trials(deepcopy=False)) else self._study.ask()
        for key, distribution in self._space.items():
            trial._suggest(key, distribution)
        return self._trial(self._study.get_trials(deepcopy=False)[number])

    def is_weak(self, number: int, check: int, value: float) -> bool:
        trial = self._live(number)
        if check not in self._study.get_trials(deepcopy=False)[number].intermediate_values:
            trial.report(value, check)
        return trial.should_prune()

    def tell(self, number: int, state: TrialState, value: float | None = None) -> None:
        self._study.tell(number, value, next(theirs for theirs, ours in STATES.items() if ours == state))

    def _live(self, number: int) -> optuna.Trial:
        study = self._storage.get_study_id_from_name("search")
        return optuna.Trial(self._study, self._storage.get_trial_id_from_study_id_trial_number(study, number))

    def _trial(self, trial: FrozenTrial) -> Trial:
        point = {key: json.loads(value) if isinstance(value, str) else value for key, value in trial.params.items()}
        value = trial.value if trial.state == OptunaState.COMPLETE else None
        return Trial(trial.number, point if len(point) == len(self._space) else {}, STATES[trial.state], value)


def mend(journal: Path) -> None:
    """Drop a last line that a crash or a full disk cut short. Optuna would append to it, and then refuse the whole."""
    if journal.exists():
        os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)


def _distribution(values: Range | list[Any]) -> BaseDistribution:
    if isinstance(values, list):  # As JSON, since Optuna's choices cannot be lists or mappings.
        return CategoricalDistribution([json.dumps(value) for value in values])
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)
