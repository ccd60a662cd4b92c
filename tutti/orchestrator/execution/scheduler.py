"""Runs steps as their inputs appear, longest chain first. Steps can be added and stopped at any time."""

import heapq
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from shutil import rmtree

from filelock import Timeout

from tutti.jobs.settings import paths_in
from tutti.jobs.work import Shard, append_event, read_events
from tutti.orchestrator.execution.capacity import Amount, Booking, Bookings
from tutti.orchestrator.execution.pool import Pool
from tutti.orchestrator.execution.states import State, StepRun, Watcher
from tutti.orchestrator.execution.worker import Failure, JobCall, TaskResult
from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.planning.outstanding import Outstanding
from tutti.orchestrator.store.attempts import Attempt
from tutti.orchestrator.store.inventory import Inventory
from tutti.orchestrator.store.steps import Store

POLL_SECONDS = 0.5
MAX_RETRIES = 3
SAVED_SECONDS = 1800
"""Training that has lasted this long has saved some progress, so its earlier deaths no longer count."""
NODE_PATIENCE_SECONDS = 300
"""How long a step waits for a lost node that it cannot do without."""


@dataclass(order=True)
class Task:
    """One call of a job, or one shard."""

    rank: tuple[float, int, int]
    run: StepRun = field(compare=False)
    shard: Shard | None = field(compare=False, default=None)
    deaths: int = field(compare=False, default=0)
    started: float = field(compare=False, default=0.0)


class Scheduler:
    def __init__(
        self,
        store: Store,
        pool: Pool,
        breadth: int,
        watcher: Watcher,
        kept_checkpoints: Mapping[str, int] | None = None,
    ) -> None:
        self.kept_checkpoints = kept_checkpoints or {}
        self.store, self.pool, self.watcher = store, pool, watcher
        self.bookings = Bookings(pool.nodes, breadth)
        self.runs: dict[str, StepRun] = {}
        self.open: dict[str, StepRun] = {}
        """Those that have not ended."""
        self._active: dict[str, StepRun] = {}
        """Those that are running, here or elsewhere."""
        self._queues: dict[Booking, list[Task]] = defaultdict(list)
        self._unplaceable: dict[Booking, float] = {}
        self._overdue: set[StepRun] = set()
        self._order = count()
        self._places: dict[str, int] = {}
        self._polled = 0.0

    def add(self, steps: Sequence[Step]) -> None:
        """Each step must come after those that it needs. One that was done, and no longer is, opens again."""
        outstanding, new = Outstanding(steps, Inventory(self.store)), {}
        for step in steps:
            known = self.runs.get(step.key)
            if not known or (known.state is State.DONE and step.key in outstanding):
                self.runs[step.key] = StepRun(step, State.DONE, rebuilds=known.rebuilds + 1 if known else 0)
            run = self.runs[step.key]
            run.checkpoints = max(run.checkpoints, outstanding.checkpoints(step.key))
            if run.state is State.DONE and step.key in outstanding:
                run.state, run.booking, new[step.key] = State.WAITING, self.bookings.of(step), run
        for run in reversed(new.values()):
            run.chain += run.step.cost
            for need in (self.runs[need.key] for need in run.step.needs):
                need.chain = max(need.chain, run.chain)
                if need.state is not State.DONE:
                    need.dependants.append(run)
                    run.unmet += 1
        self.open |= new
        for run in new.values():
            self.watcher.changed(run)
            if any(self.runs[need.key].state.is_lost for need in run.step.needs):
                self._end(run, State.SKIPPED)
            elif run.rebuilds > MAX_RETRIES:
                self._end(run, State.FAILED, Failure("error", "Something outside this run keeps changing its folder."))
            elif not run.unmet:
                self._queue(run)

    def stop(self, key: str) -> None:
        """For good: its curves stay, but not its checkpoints."""
        run = self.runs[key]
        if run.state is State.RUNNING and run.attempt:
            self._interrupt(run)
            for folder in run.attempt.folder.glob("*/"):
                rmtree(folder, ignore_errors=True)
        self._end(run, State.STOPPED)

    def advance(self) -> None:
        """Start what can start, and take in what ends within the next moment."""
        self._dispatch()
        for task, result in self.pool.wait(POLL_SECONDS) if self.open else ():
            if task.run.state is State.RUNNING:
                self._settle(task, result)
        if time.monotonic() - self._polled > POLL_SECONDS:
            self._polled = time.monotonic()
            for run in list(self._active.values()):
                self._poll(run)
            self._give_up_on_lost_nodes()
            self.watcher.tick()

    def close(self) -> None:
        self.pool.close(saving=[group for group, task in self.pool.busy.items() if task.run.step.job.grouped])
        for run in self._active.values():
            self._release(run)

    def _queue(self, run: StepRun, shard: Shard | None = None, deaths: int = 0) -> None:
        """A step keeps its place among equals, so it ends before the next begins."""
        order = next(self._order)
        task = Task((-run.chain, self._places.setdefault(run.step.key, order), order), run, shard, deaths)
        heapq.heappush(self._queues[run.booking], task)

    def _dispatch(self) -> None:
        """Go down the tasks by rank. Each starts on an idle group, or has one hired, or holds back what it lacks."""
        free = self.pool.free()
        nodes = self.pool.nodes
        queues = {booking: queue for booking, queue in self._queues.items() if queue and booking.fits(nodes)}
        waiting: list[tuple[Booking, Task]] = []
        while queues:
            booking = min(queues, key=lambda booking: queues[booking][0])
            if queues[booking][0].run.step.key not in self.open:
                heapq.heappop(queues[booking])
            elif not free.holds(booking.amount):
                # Or a stream of small tasks would keep a large one waiting for ever.
                free = Amount(
                    *(0 if need > left + 1e-6 else left for left, need in zip(free, booking.amount, strict=True))
                )
                del queues[booking]
                continue
            elif not (group := self.pool.available(booking)):
                waiting.append((booking, heapq.heappop(queues[booking])))
                free = free.less(booking.amount)
                if self.pool.is_crowded_out(booking):  # Hold back what comes free, until it adds up on one node.
                    free = free._replace(gpus=0) if booking.each.gpus else free._replace(cpus=0)
            elif self._claim((task := heapq.heappop(queues[booking])).run):
                task.started = time.monotonic()
                self.pool.give(group, task.shard or self._call_of(task.run), task.run.step.key, task)
                free = free.less(booking.amount)
            if not queues[booking]:
                del queues[booking]
        for booking, task in waiting:
            heapq.heappush(self._queues[booking], task)
            if task.run not in self._overdue and self.pool.is_overdue(booking):
                self._overdue.add(task.run)
                self.watcher.noted(task.run, f"It waits for Ray to find room for {booking.amount}. See `ray status`.")
        sharing = any(run.state is State.ELSEWHERE for run in self._active.values())
        self.pool.expect([booking for booking, _ in waiting], sharing)

    def _claim(self, run: StepRun) -> bool:
        """Whether the step is ours to run. If another run has it, it is looked at again at each poll."""
        if run.state is State.RUNNING:
            return True
        key = run.step.key
        self._active[key] = run
        if not self._acquire(run):
            self._move(run, State.ELSEWHERE)
        elif self._begin(run):
            run.events_read = read_events(self.store.latest(key))[1]
            self._move(run, State.RUNNING)
            return True
        return False

    def _begin(self, run: StepRun) -> bool:
        """Shut out every earlier worker. Only then is it safe to ask whether one of them has finished the step."""
        inventory = Inventory(self.store)
        run.attempt = Attempt.begin(inventory, run.step.key, inventory.digests(paths_in(run.step.arguments)))
        if not self._is_done(run):
            return True
        run.attempt.discard()
        self._end(run, State.DONE)
        return False

    def _is_done(self, run: StepRun) -> bool:
        inventory = Inventory(self.store)
        return inventory.is_done(run.step.key) and not inventory.lacks_checkpoints(run.step.key, run.checkpoints)

    def _acquire(self, run: StepRun) -> bool:
        # The same object is used again, because it is the contender that times a lease's expiry.
        run.lease = run.lease or self.store.lease(run.step.key)
        try:
            if not run.lease.is_locked:
                run.lease.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def _release(self, run: StepRun) -> None:
        if run.lease and run.lease.is_locked:
            run.lease.release()
        run.lease = None

    def _call_of(self, run: StepRun) -> JobCall:
        assert run.attempt
        step, arguments = run.step, dict(run.step.arguments)
        manifest = {"kind": step.job.kind, "version": step.job.version, "label": step.label}
        manifest |= {"identity": step.identity, "needs": [need.key for need in step.needs]}
        digests = {path: self.store.digest(path) for path in paths_in(arguments) if not self.store.key_of(path)}
        if step.job.keeps_checkpoints:
            arguments["needed_checkpoints"] = max(run.checkpoints, self.kept_checkpoints.get(step.group, 0))
        if step.checkpoints:
            arguments["usable_checkpoints"] = Inventory(self.store).usable_checkpoints(step.member.key)
        return JobCall(run.attempt, step.job.function, arguments, manifest, digests)

    def _settle(self, task: Task, result: TaskResult) -> None:
        run = task.run
        assert run.attempt
        self.store.refresh(run.step.key)
        has_left_folder = result.failure.cause == "edited" if result.failure else not (task.shard or result.shards)
        if not has_left_folder and not run.attempt.is_held():
            self._yield(run)
        elif result.failure:
            self._retry_or_fail(task, result.failure)
        elif task.shard:
            cpus, gpus, _ = run.booking.each
            spent = {"seconds": result.seconds, "cpus": cpus, "gpus": gpus, "threads": int(cpus)}
            with suppress(FileNotFoundError):
                append_event(run.attempt.folder, "shard", **spent, hardware=result.hardware)
            run.shards_left -= 1
            run.advance(run.shards - run.shards_left, run.shards, "shards")
            if not run.shards_left:
                self._queue(run)
        elif result.shards:
            run.shards = run.shards_left = len(result.shards)
            run.advance(0, run.shards, "shards")
            for shard in result.shards:
                self._queue(run, shard)
        else:
            self._read_events(run)
            self._end(run, State.DONE)

    def _retry_or_fail(self, task: Task, failure: Failure) -> None:
        run = task.run
        has_advanced = run.step.job.grouped and time.monotonic() - task.started > SAVED_SECONDS
        deaths = 1 if has_advanced else task.deaths + 1
        if failure.cause not in ("death", "contact", "memory") or deaths > MAX_RETRIES:
            self._read_events(run)
            self._end(run, State.FAILED, failure)
            return
        # Booking more means that less runs beside it. Ray takes a kill at Slurm's memory limit for any other death.
        if failure.cause == "memory" or (failure.cause == "death" and deaths > 1):
            memory = min(run.booking.each.memory * 4, max(node.memory for node in self.pool.nodes))
            larger = run.booking._replace(each=run.booking.each._replace(memory=memory))
            if larger.fits(self.pool.nodes):
                run.booking = larger
        self.watcher.noted(run, f"{failure.message} Trying again.")
        if task.shard and task.shard.folder.exists():
            self._settle(task, TaskResult())
        elif task.shard or self._begin(run):
            self._queue(run, task.shard, deaths)

    def _yield(self, run: StepRun) -> None:
        """This run stood still for so long that another took the step."""
        self._interrupt(run)
        self._release(run)
        if self._is_done(run):
            self._end(run, State.DONE)
        else:
            self._move(run, State.ELSEWHERE)

    def _poll(self, run: StepRun) -> None:
        if run.state is State.RUNNING:
            self._read_events(run)
            if run.lease and run.lease.compromise:
                self._yield(run)
        elif run.state is State.ELSEWHERE and self._acquire(run):
            if self._is_done(run):
                self._end(run, State.DONE)
            else:
                self._release(run)  # Until there is a group for it.
                self._move(run, State.WAITING)
                self._queue(run)

    def _read_events(self, run: StepRun) -> None:
        events, run.events_read = read_events(self.store.latest(run.step.key), run.events_read)
        for event in events:
            if event["event"] == "progress":
                run.advance(event["done"], event["total"], event["unit"], event["time"])
            elif event["event"] == "note":
                self.watcher.noted(run, event["message"])

    def _give_up_on_lost_nodes(self) -> None:
        nodes, now = self.pool.nodes, time.monotonic()
        lost = [booking for booking, queue in self._queues.items() if queue and not booking.fits(nodes)]
        self._unplaceable = {booking: self._unplaceable.get(booking, now) for booking in lost}
        for booking, since in self._unplaceable.items():
            for task in self._queues.pop(booking) if now - since > NODE_PATIENCE_SECONDS else ():
                self._end(task.run, State.FAILED, Failure("death", f"No node is left with {booking.each}."))

    def _interrupt(self, run: StepRun) -> None:
        for group in [group for group, task in self.pool.busy.items() if task.run is run]:
            self.pool.dismiss(group)
        for queue in self._queues.values() if run.step.key in self.open else ():
            queue[:] = sorted(task for task in queue if task.run is not run)

    def _end(self, run: StepRun, state: State, failure: Failure | None = None) -> None:
        ending = [(run, state, failure)]
        while ending:
            run, state, failure = ending.pop()
            if not self.open.pop(run.step.key, None):
                continue
            if self._active.pop(run.step.key, None):
                self._interrupt(run)
                self._release(run)
            run.failure = failure
            self._move(run, state)
            for dependant in run.dependants:
                dependant.unmet -= 1
                if state.is_lost:
                    ending.append((dependant, State.SKIPPED, None))
                elif not dependant.unmet and self._is_done(dependant):
                    ending.append((dependant, State.DONE, None))
                elif not dependant.unmet:
                    self._queue(dependant)

    def _move(self, run: StepRun, state: State) -> None:
        if run.state is not state:
            run.state, run.since = state, time.monotonic()
            self.watcher.changed(run)
