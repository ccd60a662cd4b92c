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

DEFAULTS = "defaults"
"""Marks the trial that leaves every setting of the space as the file and Tutti have it."""
STATES: dict[OptunaState, TrialState] = {
    OptunaState.RUNNING: "running",
    OptunaState.COMPLETE: "complete",
    OptunaState.PRUNED: "pruned",
    OptunaState.FAIL: "failed",
}


@dataclass(frozen=True)
class Trial:
    number: int
    point: dict[str, Any] | None
    """Empty for the defaults, and None if a crash left it with only some of its settings."""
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
        self._id = self._storage.get_study_id_from_name("search")

    def trials(self) -> list[Trial]:
        """Those within the budget."""
        return [self._trial(trial) for trial in self._study.get_trials(deepcopy=False)[: self._settings.trials]]

    def ask(self, number: int, defaults_first: bool) -> Trial:
        """A new trial, or the rest of the settings of one that was interrupted."""
        # Seeded for each trial, so that a study that was interrupted goes on as an undisturbed one would.
        self._study.sampler = _Sampler(self._space, (self._settings.seed * 1_000_003 + number) % 2**32)
        if number >= self._storage.get_n_trials(self._id):
            self._study.ask()
        if (stored := self._stored(number)).state.is_finished():
            return self._trial(stored)
        trial = self._live(number)
        if number == 0 and defaults_first and not stored.params:
            trial.set_user_attr(DEFAULTS, True)
        else:
            for key, distribution in self._space.items():
                _suggest(trial, key, distribution)
        return self._trial(self._stored(number))

    def may_prune(self, number: int) -> bool:
        """Not the defaults, which the search must beat, nor a finished trial that is built again."""
        return not ((stored := self._stored(number)).state.is_finished() or DEFAULTS in stored.user_attrs)

    def is_weak(self, number: int, check: int, value: float) -> bool:
        trial = self._live(number)
        if check not in self._stored(number).intermediate_values:
            trial.report(value, check)
        return trial.should_prune()

    def tell(self, number: int, state: TrialState, value: float | None = None) -> None:
        theirs = next(theirs for theirs, ours in STATES.items() if ours == state)
        self._study.tell(number, value, theirs, skip_if_finished=True)

    def _stored(self, number: int) -> FrozenTrial:
        return self._storage.get_trial(self._storage.get_trial_id_from_study_id_trial_number(self._id, number))

    def _live(self, number: int) -> optuna.Trial:
        return optuna.Trial(self._study, self._storage.get_trial_id_from_study_id_trial_number(self._id, number))

    def _trial(self, trial: FrozenTrial) -> Trial:
        point = {key: json.loads(value) if isinstance(value, str) else value for key, value in trial.params.items()}
        value = trial.value if trial.state == OptunaState.COMPLETE else None
        is_whole = len(point) == len(self._space) or DEFAULTS in trial.user_attrs
        return Trial(trial.number, point if is_whole else None, STATES[trial.state], value)


class _Sampler(optuna.samplers.TPESampler):
    """Optuna would model jointly only the settings that every trial has, and the trial of the defaults has none."""

    def __init__(self, space: dict[str, BaseDistribution], seed: int) -> None:
        super().__init__(seed=seed, n_startup_trials=5, constant_liar=True)
        self._whole_space = {key: each for key, each in sorted(space.items()) if not each.single()}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._whole_space


def _suggest(trial: optuna.Trial, key: str, distribution: BaseDistribution) -> None:
    match distribution:
        case CategoricalDistribution():
            trial.suggest_categorical(key, distribution.choices)
        case IntDistribution():
            trial.suggest_int(key, distribution.low, distribution.high, log=distribution.log)
        case FloatDistribution():
            trial.suggest_float(key, distribution.low, distribution.high, log=distribution.log)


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
