"""Where a step stands in a run."""

import time
from collections import deque
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

from filelock import SoftFileLease

from tutti.orchestrator.execution.capacity import Amount, Booking
from tutti.orchestrator.execution.worker import Failure
from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.store.attempts import Attempt


class State(Enum):
    WAITING = "waiting"
    ELSEWHERE = "held by another run"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"
    STOPPED = "stopped"

    @property
    def is_lost(self) -> bool:
        return self in (State.FAILED, State.SKIPPED, State.STOPPED)


@dataclass(eq=False)
class StepRun:
    step: Step
    state: State = State.WAITING
    since: float = field(default_factory=time.monotonic)
    failure: Failure | None = None

    booking: Booking = Booking(Amount())  # noqa: RUF009
    chain: float = 0.0
    """The cost of the longest chain of steps that starts with this one."""
    unmet: int = 0
    dependants: list["StepRun"] = field(default_factory=list)
    lease: SoftFileLease | None = None
    attempt: Attempt | None = None
    checkpoints: int = 0
    """How many of its checkpoints the steps that wait for it need."""
    rebuilds: int = 0
    """How often this run has found it done, and later out of date."""
    shards: int = 0
    shards_left: int = 0
    events_read: int = 0

    total: float = 0.0
    unit: str = ""
    recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=40))
    """Times, and how much was done at each."""

    def advance(self, done: float, total: float, unit: str, at: float | None = None) -> None:
        if unit != self.unit or done < self.done:
            self.recent.clear()
        self.total, self.unit = total, unit
        self.recent.append((at or time.time(), done))

    @property
    def done(self) -> float:
        return self.recent[-1][1] if self.recent else 0.0

    @property
    def rate(self) -> float:
        """Units a second, lately. Zero while it is not known."""
        if not self.recent or not (seconds := self.recent[-1][0] - self.recent[0][0]):
            return 0.0
        return (self.done - self.recent[0][1]) / seconds


class Watcher(Protocol):
    def changed(self, run: StepRun) -> None:
        """A step has joined the run, or has a new state."""

    def noted(self, run: StepRun, message: str) -> None: ...

    def tick(self) -> None:
        """Called about twice a second."""
