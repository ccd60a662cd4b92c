"""The actors of a run. They are kept between steps, because starting one and importing torch takes seconds."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tutti.jobs.errors import JobError
from tutti.jobs.work import Shard
from tutti.orchestrator.execution import cluster
from tutti.orchestrator.execution.capacity import Amount, Booking
from tutti.orchestrator.execution.cluster import WorkerGroup
from tutti.orchestrator.execution.worker import Order, Outcome

IDLE_SECONDS = 20
"""After this an idle actor goes, so that other runs and an autoscaler can have its resources."""
SLOW_START_SECONDS = 5
"""A crew that takes longer to start may be kept out of its node by idle ones."""
SAVE_SECONDS = 20
MAX_FAILED_STARTS = 10


@dataclass
class Pool:
    root: Path
    possible_nodes: Sequence[Amount] = ()
    """The nodes that an autoscaler may start. A crew that waits for room is what makes it do so."""
    starting: dict[WorkerGroup, float] = field(default_factory=dict)
    idle: dict[WorkerGroup, float] = field(default_factory=dict)
    """Like `starting`, with the time since when."""
    busy: dict[WorkerGroup, Any] = field(default_factory=dict)
    """With the caller's note of what it works on."""
    _failed_starts: int = 0

    def __post_init__(self) -> None:
        self._survey()

    def _survey(self) -> None:
        self.nodes: Sequence[Amount] = self.possible_nodes or cluster.nodes()
        self._surveyed = time.monotonic()

    def free(self) -> Amount:
        """What is not at work."""
        return Amount.total(self.nodes).less(Amount.total(crew.booking.amount for crew in self.busy))

    def available(self, booking: Booking) -> WorkerGroup | None:
        """The crew that worked last, whose caches are the warmest."""
        return next((crew for crew in reversed(self.idle) if crew.booking == booking), None)

    def give(self, crew: WorkerGroup, order: Order | Shard, key: str, note: Any) -> None:
        del self.idle[crew]
        self.busy[crew] = note
        crew.give(order, key)

    def expect(self, bookings: list[Booking], sharing: bool) -> None:
        """See that a crew is starting for each booking, at the expense of those that nothing waits for.

        While `sharing` steps with another run, idle crews go early, because that run may need their room.
        """
        spare, missing = list(self.starting), []
        for booking in bookings:
            if crew := next((crew for crew in spare if crew.booking == booking), None):
                spare.remove(crew)
            else:
                missing.append(booking)
        now = time.monotonic()
        stuck = any(now - since > SLOW_START_SECONDS for crew, since in self.starting.items() if crew not in spare)
        for crew, since in list(self.idle.items()):
            if now - since > (1 if stuck or sharing else IDLE_SECONDS):
                self.dismiss(crew)
        spare += self.idle
        for booking in missing:
            while lacking := self._lacking(booking):
                if not (crew := next((crew for crew in spare if any(crew.booking.each[i] for i in lacking)), None)):
                    break
                spare.remove(crew)
                self.dismiss(crew)
            self.starting[WorkerGroup(booking, self.root)] = now

    def _lacking(self, booking: Booking) -> list[int]:
        held = Amount.total(crew.booking.amount for crew in (*self.starting, *self.idle))
        return [index for index, left in enumerate(self.free().less(held).less(booking.amount)) if left < -1e-6]

    def wait(self, seconds: float) -> list[tuple[Any, Outcome]]:
        """The note and outcome of each order that has ended."""
        if time.monotonic() - self._surveyed > 2:
            self._survey()
        if not (crews := [*self.starting, *self.busy]):
            time.sleep(seconds)
            return []
        ended = []
        for crew, outcome in cluster.wait(crews, seconds):
            worked = crew in self.busy
            if worked:
                ended.append((self.busy.pop(crew), outcome))
            else:
                del self.starting[crew]
                self._note_start(outcome)
            # A group's process group is spent, and an unforeseen error may have left anything behind.
            if (worked and crew.booking.workers > 1) or (
                outcome.failure and outcome.failure.cause not in ("input", "job")
            ):
                crew.dismiss()
            else:
                self.idle[crew] = time.monotonic()
        return ended

    def _note_start(self, outcome: Outcome) -> None:
        self._failed_starts = self._failed_starts + 1 if outcome.failure else 0
        if outcome.failure and self._failed_starts >= MAX_FAILED_STARTS:
            raise JobError(f"Workers cannot start. {outcome.failure.message}")

    def dismiss(self, crew: WorkerGroup) -> None:
        for crews in (self.starting, self.idle, self.busy):
            crews.pop(crew, None)
        crew.dismiss()

    def close(self, saving: list[WorkerGroup]) -> None:
        """End all actors, once those that are `saving` have had the time to write a checkpoint."""
        deadline = time.monotonic() + SAVE_SECONDS
        for crew in saving:
            crew.terminate()
        while saving and time.monotonic() < deadline:
            ended = dict(cluster.wait(saving, 0.5))
            saving = [crew for crew in saving if crew not in ended]
        for crew in [*self.starting, *self.idle, *self.busy]:
            self.dismiss(crew)
