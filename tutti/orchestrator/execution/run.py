"""A run: do what the plan lacks, and keep its record and MLflow up to date."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from rich.console import Console

from tutti.orchestrator.execution.capacity import Amount, breadth
from tutti.orchestrator.execution.preflight import check_gpus, check_nodes
from tutti.orchestrator.execution.privacy import connected
from tutti.orchestrator.execution.progress import Progress
from tutti.orchestrator.execution.worker import Failure
from tutti.orchestrator.planning.changed_sets import changed_sets
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.planning.snapshot import record_of
from tutti.orchestrator.store import migration, records
from tutti.orchestrator.store.provenance import code_digest
from tutti.orchestrator.store.records import RunRecord, Status

if TYPE_CHECKING:
    from tutti.orchestrator.execution.scheduler import Scheduler
    from tutti.orchestrator.execution.trials import SearchRun

UNDER_WAY = "Checks passed."
"""Printed once nothing more can be refused. `tutti submit` waits for it."""


class Run:
    def __init__(self, plan: Plan, console: Console, track: Callable[[RunRecord], None]) -> None:
        self.plan, self._console, self._track = plan, console, track
        self._scheduler: Scheduler | None = None
        self._searches: dict[str, SearchRun] = {}
        self._open: list[SearchRun] = []
        self._excused: set[str] = set()
        self._options: list[str] = []

    def execute(
        self, address: str | None = None, cpus: int | None = None, possible_nodes: Sequence[Amount] = ()
    ) -> RunRecord:
        """On the cluster at `address`, or on an embedded one. Ray starts only if there is something to do."""
        plan = self.plan
        self._options = [f"--address={address}"] if address else [f"--cpus={cpus}"] if cpus else []
        migration.upgrade(plan.store)
        for change in changed_sets(plan):
            self._console.print(f"note: {change}", style="cyan")
        with records.live(plan.store, plan.id):
            self._save("running")
            try:
                if plan.outstanding().certain or plan.open_searches():
                    with connected(address, cpus):
                        if address:
                            check_nodes(plan.store, plan.rehearsed)
                        self._work(possible_nodes, code_digest() if address else None)
                else:
                    self._console.print(f"{UNDER_WAY} All {len(plan.steps())} steps are in the store.")
            except BaseException as error:
                with suppress(OSError):
                    self._save("failed" if isinstance(error, Exception) else "interrupted")
                raise
            return self._save("failed" if self.failures or plan.planner.undecided else "finished")

    def _work(self, possible_nodes: Sequence[Amount], code: str | None) -> None:
        from tutti.orchestrator.execution.pool import Pool
        from tutti.orchestrator.execution.scheduler import Scheduler

        plan, progress = self.plan, Progress(self._console)
        beside = sum(sweep.search.parallel - 1 for sweep in plan.file.sweeps.values() if sweep.search)
        pool, width = Pool(plan.store.root, possible_nodes, code), breadth(plan.rehearsed) + beside
        scheduler = self._scheduler = Scheduler(plan.store, pool, width, progress, plan.kept_checkpoints)
        foreseen = plan.rehearsed if plan.planner.searches else ()
        bookings = [scheduler.bookings.of(step) for step in foreseen if not plan.store.manifest(step.key)]
        with progress.shown(), ExitStack() as cleanup:
            cleanup.callback(self._close, scheduler)
            self._take_on(scheduler, progress)
            if any(booking.each.gpus for booking in (*bookings, *(run.booking for run in scheduler.open.values()))):
                check_gpus()
            total = Amount.total(scheduler.pool.nodes)
            have = f"up to {total.cpus:g} cores and {total.gpus:g} GPUs" if possible_nodes else str(total)
            self._console.print(f"{UNDER_WAY} {len(scheduler.open)} of {len(scheduler.runs)} steps to run, on {have}.")
            while scheduler.open or self._open:
                self._finish(scheduler, progress)
                if not (self.failures or plan.planner.undecided):
                    # A step that was rebuilt with other bytes may have left others, or a search's choice, out of date.
                    plan.reconsider()
                    self._searches.clear()
                    self._take_on(scheduler, progress)
                    if scheduler.open or self._open:
                        self._save("running")

    def _finish(self, scheduler: "Scheduler", progress: Progress) -> None:
        while scheduler.open or self._open:
            scheduler.advance()
            if ended := [search for search in self._open if not search.advance()]:
                for search in ended:
                    search.close()
                    self._excused |= search.excused
                    self._open.remove(search)
                self.plan.replan()
                self._save("running")
                self._take_on(scheduler, progress)

    def _close(self, scheduler: "Scheduler") -> None:
        scheduler.close()
        for search in self._open:
            search.close()

    def _take_on(self, scheduler: "Scheduler", progress: Progress) -> None:
        scheduler.add(self.plan.steps())
        for search in self.plan.open_searches():
            from tutti.orchestrator.execution.trials import SearchRun

            if (name := search.variant.name) not in self._searches:
                self._searches[name] = SearchRun(self.plan, search, scheduler, progress.say)
                self._open.append(self._searches[name])

    @property
    def failures(self) -> dict[str, Failure]:
        """By step. A search's trials that failed through their own settings are not among them."""
        excused = self._excused.union(*(search.excused for search in self._open))
        runs = self._scheduler.runs if self._scheduler else {}
        return {key: run.failure for key, run in runs.items() if run.failure and key not in excused}

    def _save(self, status: Status) -> RunRecord:
        record = record_of(self.plan, self._options)
        record.status, record.failures = status, {key: failure.message for key, failure in self.failures.items()}
        if not self._scheduler and (path := records.path_of(self.plan.store, record.id)).exists():
            record.command = records.load(path).command or record.command  # That run made the results.
        records.save(self.plan.store, record)
        self._track(record)
        return record
