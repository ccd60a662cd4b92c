"""Drives a search: proposes trials to the scheduler, stops the weak ones, and tells the study how each ended."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from filelock import Timeout

from tutti.jobs.errors import InputError
from tutti.jobs.work import read_events
from tutti.orchestrator.execution.scheduler import POLL_SECONDS, Scheduler
from tutti.orchestrator.execution.states import State, StepRun
from tutti.orchestrator.planning.kinds.system import PlannedSystem
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.planning.searches import Search
from tutti.orchestrator.planning.snapshot import trial_addition
from tutti.orchestrator.planning.study import Study, mend
from tutti.orchestrator.store import records
from tutti.orchestrator.store.records import TrialState, point_text


@dataclass
class RunningTrial:
    planned: PlannedSystem
    steps: list[StepRun]
    training: StepRun | None
    """The step whose curve the pruner judges."""
    checks: dict[int, float] = field(default_factory=dict)
    """Dev BLEU by update."""
    updates: float = math.inf
    events_read: int = 0


class SearchRun:
    def __init__(self, plan: Plan, search: Search, scheduler: Scheduler, say: Callable[[str], None]) -> None:
        self.search, self._plan, self._planner, self._scheduler = search, plan, plan.planner, scheduler
        self._say = say
        self._lease = plan.store.lease(f"study-{search.key}")
        self._study: Study | None = None
        self._running: dict[int, RunningTrial] = {}
        self._to_start: list[int] = []
        self._broken = False
        self.excused: set[str] = set()
        """Steps that failed through their trial's settings. That is a finding, and no fault of the run."""

    def advance(self) -> bool:
        """Returns whether there is more to do."""
        if self._lease.is_locked and self._lease.compromise:  # This run stood still, and another took the study.
            self.close()
            self._study, self._running = None, {}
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
        mend(journal := self._plan.store.study(self.search.key))
        self._study = Study(journal, self.search.settings)
        self.search.read_study(self._plan.store)
        ended = {number for number, (trial, _) in self.search.trials.items() if trial.state != "running"}
        self._to_start = [number for number in reversed(range(self.search.settings.trials)) if number not in ended]
        return self._study

    def _start(self, study: Study, number: int) -> None:
        try:
            planned = self.search.enter(study.ask(number, self.search.has_defaults))
        except InputError as error:
            self._end(study, number, "failed", str(error))
            return
        steps = self._planner.graph.closure(planned.paths())
        self._record(number)
        self._scheduler.add(steps)
        runs = [self._scheduler.runs[step.key] for step in steps]
        own = {folder.name for folder in planned.product.steps}
        training = next((run for run in runs if run.step.job.grouped and run.step.key in own), None)
        self._running[number] = RunningTrial(planned, runs, training)

    def _follow(self, study: Study, number: int) -> None:
        trial = self._running[number]
        failed = next((run for run in trial.steps if run.failure), None)
        if trial.training and self._is_weak(study, number, trial.training):
            self._end(study, number, "pruned", "it was under the median")
            if not (self._is_in_plan(trial.training) or any(trial.training in t.steps for t in self._running.values())):
                self._scheduler.stop(trial.training.step.key)
        elif failed and failed.failure:
            if failed is trial.training and failed.failure.cause == "job":
                if not self._is_in_plan(failed):
                    self.excused.add(failed.step.key)
                self._end(study, number, "failed", failed.failure.message)
            else:  # A bug, a full disk or a failed parent says nothing of the settings. The next run tries again.
                self._broken = True
                del self._running[number]
        elif any(run.state.is_lost for run in trial.steps):
            self._end(study, number, "pruned", "an equal trial was pruned")
        elif all(run.state is State.DONE for run in trial.steps) and trial.planned.objective:
            score = self.search.score(trial.planned.objective)
            self._end(study, number, "complete", f"dev {self.search.metric} {score:.2f}", self.search.sign * score)

    def _is_in_plan(self, run: StepRun) -> bool:
        """Whether a system that is no trial needs it too."""
        return run.step in self._plan.steps()

    def _is_weak(self, study: Study, number: int, training: StepRun) -> bool:
        """Every check is judged, in order, so the verdict does not depend on when the events are read."""
        trial = self._running[number]
        if not (self.search.settings.prune and study.may_prune(number)):
            return False
        events, trial.events_read = read_events(self._plan.store.latest(training.step.key), trial.events_read)
        for event in events:
            if event.get("unit") == "updates":
                trial.updates = event["total"]
            elif "dev_bleu" in event.get("metrics", ()) and (update := event["step"]) not in trial.checks:
                trial.checks[update] = event["metrics"]["dev_bleu"]
                if study.is_weak(number, len(trial.checks) - 1, trial.checks[update]) and update < trial.updates:
                    return True
        return False

    def _end(self, study: Study, number: int, state: TrialState, reason: str, value: float | None = None) -> None:
        study.tell(number, state, value)
        self._running.pop(number, None)
        trial, planned = self.search.trials[number]
        self.search.trials[number] = replace(trial, state=state, value=value), planned
        self._record(number)
        self._say(f"{self.search.variant.name}/trial={number} ({point_text(trial.point or {})}) {state}: {reason}")

    def _record(self, number: int) -> None:
        if addition := trial_addition(self._plan, self.search, number):
            records.append(self._plan.store, self._plan.id, addition)
