"""Shows a run as it goes: a live table on a terminal or in a notebook, plain lines elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tutti.orchestrator.execution.states import State, StepRun

PLAIN_SECONDS = 15
STILL_SECONDS = 60
STYLES = {State.DONE: "green", State.FAILED: "bold red", State.SKIPPED: "yellow", State.STOPPED: "yellow"}


class Progress:
    def __init__(self, console: Console) -> None:
        self.console = console
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._cell: Any = None
        self._seen: set[StepRun] = set()
        self._running: dict[StepRun, float] = {}
        self._ended = 0
        self._started = self._printed = time.monotonic()

    @contextmanager
    def shown(self) -> Iterator[None]:
        if self.console.is_jupyter:  # Rich's own live display would need ipywidgets.
            from IPython.display import display

            self._cell = display(self._table(), display_id=True)
        elif self.console.is_terminal:
            self._live.start()
        try:
            yield
        finally:
            if self._cell:
                self._cell.update(self._table())
            self._live.stop()

    def changed(self, run: StepRun) -> None:
        self._seen.add(run)
        started = self._running.pop(run, None)
        if run.state is State.RUNNING:
            self._running[run] = run.since
            if not (self._cell or self.console.is_terminal):
                self._line("started", run.step.label)
        elif run.state is State.ELSEWHERE:
            self._line("waiting", f"{run.step.label}: another run is working on it")
        elif run.state is not State.WAITING:
            self._ended += 1
            took = f" ({_clock(run.since - started)})" if started else ""
            cause = f": {run.failure.message}" if run.failure else ""
            if not (self._cell and run.state is State.DONE):
                self._line(run.state.value, f"{run.step.label}{took}{cause}", STYLES[run.state])

    def noted(self, run: StepRun, message: str) -> None:
        self._line("note", f"{run.step.label}: {message}", "cyan")

    def say(self, message: str) -> None:
        self._line("search", message, "cyan")

    def tick(self) -> None:
        if self._cell:
            self._cell.update(self._table())
        elif self.console.is_terminal:
            self._live.update(self._table(), refresh=True)
        elif time.monotonic() - self._printed > PLAIN_SECONDS:
            self._printed = time.monotonic()
            for run in self._running:
                self._line("running", f"{run.step.label}: {_pace(run)}")

    def _line(self, word: str, text: str, style: str = "") -> None:
        count = f"[{self._ended}/{len(self._seen)}]"
        self.console.print(Text.assemble((count, "dim"), " ", (f"{word:8}", style), text), soft_wrap=True)

    def _table(self) -> Padding:
        table = Table.grid(padding=(0, 2))
        for run in self._running:
            table.add_row(Text(run.step.label), ProgressBar(run.total or None, run.done, width=20), Text(_pace(run)))
        summary = f"{self._ended} of {len(self._seen)} steps in {_clock(time.monotonic() - self._started)}"
        return Padding(Group(table, Text(summary, "dim")), 0)


def _pace(run: StepRun) -> str:
    if not run.total:
        return f"{_clock(time.monotonic() - run.since)} so far"
    amount = f"{run.done:,.0f}/{run.total:,.0f} {run.unit}"
    if not run.rate:
        return amount
    # Its shards may wait behind longer steps, and then the old pace promises nothing.
    if (still := time.time() - run.recent[-1][0]) > max(STILL_SECONDS, 3 / run.rate):
        return f"{amount}, unchanged for {_clock(still)}"
    rate = f"{run.rate:,.0f}" if run.rate >= 100 else f"{run.rate:.2g}"
    return f"{amount}, {rate}/s, {_clock(max(0, run.total - run.done) / run.rate)} left"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
