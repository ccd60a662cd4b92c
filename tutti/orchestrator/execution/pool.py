"""The actors of a run. They are kept between steps, because starting one and importing torch takes seconds."""

import signal
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tutti.jobs.errors import InputError, JobError
from tutti.jobs.work import Shard
from tutti.orchestrator.execution import cluster
from tutti.orchestrator.execution.autoscaling import AMPLE_MEMORY
from tutti.orchestrator.execution.capacity import GB, Amount, Booking
from tutti.orchestrator.execution.cluster import Placing, WorkerGroup
from tutti.orchestrator.execution.preflight import OTHER_CODE
from tutti.orchestrator.execution.watchdog import Watchdog
from tutti.orchestrator.execution.worker import Failure, JobCall, TaskResult

IDLE_SECONDS = 20
"""After this an idle actor goes, so that other runs and an autoscaler can have its resources."""
SLOW_START_SECONDS = 5
"""A group that takes longer to start may be kept out of its node by idle ones."""
OVERDUE_SECONDS = 60
SAVE_SECONDS = 20
SUSPECT_SECONDS = 3600
"""For this long, a node on which a worker froze gets no worker that another node can hold."""
MAX_FAILED_STARTS = 10


@dataclass
class Pool:
    root: Path
    possible_nodes: Sequence[Amount] = ()
    """The nodes that an autoscaler may start. A group that waits for room is what makes it do so."""
    code: str | None = None
    """The digest that every worker's code must have. A node can join, or be upgraded, after the run has begun."""
    starting: dict[WorkerGroup, float] = field(default_factory=dict)
    idle: dict[WorkerGroup, float] = field(default_factory=dict)
    """Like `starting`, with the time since when."""
    busy: dict[WorkerGroup, Any] = field(default_factory=dict)
    """With the caller's note of what it works on."""
    _failed_starts: int = 0
    _watchdog: Watchdog = field(default_factory=Watchdog)
    _suspects: dict[str, float] = field(default_factory=dict)
    """The nodes on which a worker froze, and when."""

    def __post_init__(self) -> None:
        self._survey()

    def _survey(self) -> None:
        self._alive = cluster.nodes()
        self.nodes: Sequence[Amount] = self.possible_nodes or list(self._alive.values())
        self._surveyed = time.monotonic()

    def free(self) -> Amount:
        """What is not at work."""
        return Amount.total(self.nodes).less(Amount.total(group.booking.amount for group in self.busy))

    def available(self, booking: Booking) -> WorkerGroup | None:
        """The group that worked last, whose caches are the warmest."""
        return next((group for group in reversed(self.idle) if group.booking == booking), None)

    def give(self, group: WorkerGroup, call: JobCall | Shard, key: str, note: Any) -> None:
        del self.idle[group]
        self.busy[group] = note
        self._watchdog.forget(group)
        group.give(call, key)

    def expect(self, bookings: list[Booking], sharing: bool) -> None:
        """See that a group is starting for each booking, at the expense of those that nothing waits for.

        While `sharing` steps with another run, idle groups go early, because that run may need their room.
        """
        for each in list(self.starting):
            if each.booking.workers > 1 and each.placing.on_one_node and not self._fits_one_node(each.booking):
                self.dismiss(each)  # The node that it waited for is lost.
        spare, missing = list(self.starting), []
        for booking in bookings:
            if group := next((group for group in spare if group.booking == booking), None):
                spare.remove(group)
            else:
                missing.append(booking)
        now = time.monotonic()
        stuck = any(now - since > SLOW_START_SECONDS for group, since in self.starting.items() if group not in spare)
        for group, since in list(self.idle.items()):
            if now - since > (1 if stuck or sharing else IDLE_SECONDS):
                self.dismiss(group)
        spare += self.idle
        for booking in missing:
            while lacking := self._lacking(booking):
                if not (group := next((group for group in spare if any(group.booking.each[i] for i in lacking)), None)):
                    break
                spare.remove(group)
                self.dismiss(group)
            avoided = self._avoided(booking)
            placing = Placing(avoided, self._fits_one_node(booking, avoided), self._books_memory(booking))
            self.starting[WorkerGroup(booking, self.root, placing)] = now

    def is_overdue(self, booking: Booking) -> bool:
        late = time.monotonic() - OVERDUE_SECONDS
        return any(group.booking == booking and since < late for group, since in self.starting.items())

    def _books_memory(self, booking: Booking) -> bool:
        """An autoscaler takes a node type that states no memory to have none, and would never start such a node."""
        if all(node.memory != AMPLE_MEMORY / GB for node in self.possible_nodes):
            return True
        held = Amount.total(group.booking.amount for group in (*self.starting, *self.idle, *self.busy))
        room = Amount.total(self._alive.values()).less(held)
        return booking.fits(self._alive.values()) and bool(room.holds(booking.amount._replace(memory=0)))

    def _fits_one_node(self, booking: Booking, avoided: Collection[str] = ()) -> bool:
        nodes = self.possible_nodes or [self._alive[node] for node in self._alive if node not in avoided]
        return any(booking.fits([node]) for node in nodes)

    def is_crowded_out(self, booking: Booking) -> bool:
        """Whether a group that belongs on one node finds its room only in pieces, on several."""
        if booking.workers == 1 or self.possible_nodes or not self._fits_one_node(booking):
            return False
        held: dict[str, list[Amount]] = defaultdict(list)
        for group in self.busy:
            for place in group.places:
                held[place.node].append(group.booking.each)
        return not any(booking.fits([amount.less(Amount.total(held[node]))]) for node, amount in self._alive.items())

    def _avoided(self, booking: Booking) -> set[str]:
        suspects = {node for node, since in self._suspects.items() if time.monotonic() - since < SUSPECT_SECONDS}
        return suspects if booking.fits(self._alive[node] for node in self._alive.keys() - suspects) else set()

    def _lacking(self, booking: Booking) -> list[int]:
        held = Amount.total(group.booking.amount for group in (*self.starting, *self.idle))
        return [index for index, left in enumerate(self.free().less(held).less(booking.amount)) if left < -1e-6]

    def wait(self, seconds: float) -> list[tuple[Any, TaskResult]]:
        """The note and result of each task that has ended."""
        if time.monotonic() - self._surveyed > 2:
            self._survey()
        if not (groups := [*self.starting, *self.busy]):
            time.sleep(seconds)
            return []
        ended = []
        for group, result in cluster.wait(groups, seconds):
            worked = group in self.busy
            if worked:
                ended.append((self.busy.pop(group), result))
            else:
                del self.starting[group]
                self._note_start(group, result)
            # A group's process group is spent, and an unforeseen error may have left anything behind.
            if (worked and group.booking.workers > 1) or (
                result.failure and result.failure.cause not in ("input", "job")
            ):
                self.dismiss(group)
            else:
                self.idle[group] = time.monotonic()
        return ended + [self._give_up(*pair) for pair in self._watchdog.frozen(self.busy).items()]

    def _give_up(self, group: WorkerGroup, ranks: list[int]) -> tuple[Any, TaskResult]:
        note, places = self.busy[group], [group.places[rank] for rank in ranks]
        self._suspects |= {place.node: time.monotonic() for place in places}
        group.signal(signal.SIGKILL)
        for other in [group, *(idle for idle in self.idle if any(at.node in self._suspects for at in idle.places))]:
            self.dismiss(other)
        message = f"Its worker on {places[0].host} did nothing for {self._watchdog.seconds:g} seconds."
        return note, TaskResult(Failure("death", message))

    def _note_start(self, group: WorkerGroup, result: TaskResult) -> None:
        for place in group.places if self.code else ():
            if place.code != self.code:
                group.dismiss()
                raise InputError(f"Node {place.host} {OTHER_CODE}")
        self._failed_starts = self._failed_starts + 1 if result.failure else 0
        if result.failure and self._failed_starts >= MAX_FAILED_STARTS:
            raise JobError(f"Workers cannot start. {result.failure.message}")

    def dismiss(self, group: WorkerGroup) -> None:
        for groups in (self.starting, self.idle, self.busy):
            groups.pop(group, None)
        self._watchdog.forget(group)
        group.dismiss()

    def close(self, saving: list[WorkerGroup]) -> None:
        """End all actors, once those that are `saving` have had the time to write a checkpoint."""
        deadline = time.monotonic() + SAVE_SECONDS
        for group in saving:
            group.signal(signal.SIGTERM)
        while saving and time.monotonic() < deadline:
            ended = dict(cluster.wait(saving, 0.5))
            saving = [group for group in saving if group not in ended]
        for group in [*self.starting, *self.idle, *self.busy]:
            self.dismiss(group)
