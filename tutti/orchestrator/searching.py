"""Drives a search: proposes trials to the scheduler, stops the weak ones, and tells the study how each ended."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import Timeout

from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json
from tutti.jobs.work import read_events
from tutti.orchestrator.plan import Plan
from tutti.orchestrator.planned import Search
from tutti.orchestrator.records import TrialState
from tutti.orchestrator.scheduler import POLL_SECONDS, Scheduler
from tutti.orchestrator.states import State, StepRun
from tutti.orchestrator.study import Study


@dataclass
class RunningTrial:
    objective: Path
    steps: list[StepRun]
    training: StepRun | None
    """The step that pruning would stop."""
    curve: dict[int, float] = field(default_factory=dict)
    events_read: int = 0


class SearchRun:
    def __init__(
        self, plan: Plan, search: Search, scheduler: Scheduler, save: Callable[[], object], say: Callable[[str], None]
    ) -> None:
        self.search, self._plan, self._planner, self._scheduler = search, plan, plan.planner, scheduler
        self._save, self._say = save, say
        self._lease = plan.store.lease(f"study-{search.key}")
        self._study: Study | None = None
        self._running: dict[int, RunningTrial] = {}
        self._to_start: list[int] = []
        self._broken = False
        self.excused: set[str] = set()
        """Steps that failed through their trial's settings. That is a finding, and no fault of the run."""

    def advance(self) -> bool:
        """Returns whether there is more to do."""
        if not (study := self._study or self._open()):
            time.sleep(0 if self._scheduler.open else POLL_SECONDS)
            return True
        for number in list(self._running):
            self._follow(study, number)
        while self._to_start and not self._broken and len(self._running) < self.search.settings.parallel:
            self._start(study, self._to_start.pop())
        return bool(self._running)

    def close(self) -> None:
        if self._lease.is_locked:
            self._lease.release()

    def _open(self) -> Study | None:
        """One run drives a study at a time. Another waits, and then finds the trials done."""
        try:
            self._lease.acquire(blocking=False)
        except Timeout:
            return None
        self._study = Study(self._plan.store.study(self.search.key), self.search.settings)
        for trial in self._study.trials():
            self._planner.enter(self.search, trial)
        ended = {number for number, (trial, _) in self.search.trials.items() if trial.state != "running"}
        self._to_start = [number for number in reversed(range(self.search.settings.trials)) if number not in ended]
        return self._study

    def _start(self, study: Study, number: int) -> None:
        objective = self._planner.enter(self.search, study.ask(number))
        planned = self.search.trials[number][1]
        if isinstance(objective, InputError) or planned is None:
            self._end(study, number, "failed", f"{objective}")
            return
        steps = self._planner.graph.closure([objective, *planned.paths()])
        self._save()
        known = set(self._scheduler.open)
        self._scheduler.add(steps)
        runs = [self._scheduler.runs[step.key] for step in steps]
        own = {folder.name for folder in planned.system.product.steps}
        training = next((run for run in runs if run.step.job.grouped and run.step.key in own), None)
        # A step that something else asked for first is not this trial's to stop.
        self._running[number] = RunningTrial(
            objective, runs, None if training and training.step.key in known else training
        )

    def _follow(self, study: Study, number: int) -> None:
        trial = self._running[number]
        if self._is_weak(study, number) and trial.training and trial.training.state is State.RUNNING:
            self._scheduler.stop(trial.training.step.key)
        if failed := next((run for run in trial.steps if run.failure), None):
            if failed.failure and failed.failure.cause == "job" and failed.step.job.grouped:
                self.excused.add(failed.step.key)
                self._end(study, number, "failed", failed.failure.message)
            else:  # A bug or a full disk says nothing of the settings. The next run takes the trial up again.
                self._broken = True
                del self._running[number]
        elif any(run.state.is_lost for run in trial.steps):
            self._end(study, number, "pruned", "it was under the median")
        elif all(run.state is State.DONE for run in trial.steps):
            score = read_json(trial.objective / "summary.json")[self.search.metric]
            self._end(study, number, "complete", f"dev {self.search.metric} {score:.2f}", self.search.sign * score)

    def _is_weak(self, study: Study, number: int) -> bool:
        trial, store = self._running[number], self._plan.store
        if not (self.search.settings.prune and trial.training):
            return False
        key = trial.training.step.key
        folder = store.folder(key) if trial.training.state is State.DONE else store.work(key)
        events, trial.events_read = read_events(folder, trial.events_read)
        checks = {
            event["step"]: event["metrics"]["dev_bleu"] for event in events if "dev_bleu" in event.get("metrics", ())
        }
        trial.curve |= checks
        return bool(checks) and study.is_weak(number, list(trial.curve.values()))

    def _end(self, study: Study, number: int, state: TrialState, reason: str, value: float | None = None) -> None:
        study.tell(number, state, value)
        self._running.pop(number, None)
        trial, planned = self.search.trials[number]
        self.search.trials[number] = replace(trial, state=state, value=value), planned
        settings = ", ".join(
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in trial.point.items()
        )
        self._say(f"{self.search.variant.name}/trial={number} ({settings}) {state}: {reason}")
