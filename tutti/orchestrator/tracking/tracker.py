"""Tracks a run from a process of its own.

MLflow is slow to import and its server may hang, and neither may hold up the scheduler. The process also outlives a
driver that is killed, for just long enough to mark its runs as ended.
"""

import os
import select
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from tutti.jobs.errors import JobError
from tutti.orchestrator.store import records
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.store.steps import Store
from tutti.orchestrator.tracking.destination import Destination, TrackingState

PAUSE_SECONDS = 3
RETRY_SECONDS = 30
PATIENCE_SECONDS = 90
"""How long the end of a run waits without a sign of progress: longer than a dead host's lease lasts."""
CPU_SHARE = 0.05
"""The most that looking for news may take."""


@contextmanager
def tracked(store: Store, uri: str | None, warn: Callable[[str], None]) -> Iterator[Callable[[RunRecord], None]]:
    """Yields a function to call with a run's record, once that is saved. Leaving the block waits for the last write."""
    trackers: dict[str, _TrackingProcess] = {}

    def track(record: RunRecord) -> None:
        if record.id not in trackers:
            trackers[record.id] = _TrackingProcess(Destination.of(store, uri), record.id, warn)

    try:
        yield track
    finally:
        for tracker in trackers.values():
            tracker.finish()


class _TrackingProcess:
    """The driver's end. The process prints an empty line as a sign of progress, and any other line as a warning."""

    def __init__(self, destination: Destination, run: str, warn: Callable[[str], None]) -> None:
        self._warn, self._has_warned, self._heard = warn, False, 0.0
        self._log = destination.store.log("tracking")
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(destination.store.root), run],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"MLFLOW_TRACKING_URI": destination.uri, "OMP_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the driver, which then has a last word for MLflow.
            )
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._heard = time.monotonic()
                if line.strip():
                    self._warn_once(line.decode().strip())

    def _warn_once(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._warn(f"{problem} No result is lost: the next `tutti run` or `tutti ui` fills in MLflow.")

    def finish(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._heard = time.monotonic()
        try:
            while self._listener.is_alive() and time.monotonic() - self._heard < PATIENCE_SECONDS:
                self._listener.join(1)
        finally:
            if self._listener.is_alive():
                self._process.kill()
        if self._process.wait():
            self._warn_once(f"Tracking stopped early; see {self._log}.")


def _follow(destination: Destination, run: str) -> None:
    """The process's end. Its input closes when the driver is done or dead."""
    store = destination.store

    def has_ended_within(seconds: float) -> bool:
        return bool(select.select([sys.stdin], [], [], seconds)[0])

    def load() -> RunRecord:
        return records.load(records.path_of(store, run))

    # A run with nothing to do should not wait for MLflow to be imported.
    if has_ended_within(1) and (stamp := destination.state(load())) and stamp == TrackingState.load(store).settled:
        return

    from tutti.orchestrator.tracking.mirror import Mirror

    mirror, pause, is_live, has_caught_up = Mirror(destination, on_progress=_say), 0.0, True, False
    while is_live:
        is_live = not has_ended_within(pause)
        try:
            with mirror.writing(looks_again=not is_live) as state:
                start = time.process_time()
                record = load()
                loading_seconds = time.process_time() - start
                if not (has_caught_up and is_live):
                    mirror.catch_up(own=record)
                    has_caught_up = True
                mirror.write(record, is_live)
                state.settled = None if is_live else destination.state(record)
            pause = max(PAUSE_SECONDS, (loading_seconds + mirror.reading_seconds) / CPU_SHARE)
        except (JobError, OSError) as error:
            _say(str(error))
            print(destination.redacted(traceback.format_exc()), file=sys.stderr, flush=True)
            pause = RETRY_SECONDS


def _say(line: str = "") -> None:
    try:
        os.write(sys.stdout.fileno(), f"{line}\n".encode(errors="replace"))
    except BrokenPipeError:
        return  # The driver is dead, and its runs must still be ended.


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `tutti cancel` and Slurm send it to the driver's children too.
    _follow(Destination.of(Store(Path(sys.argv[1]))), sys.argv[2])
    os._exit(0)  # Unloading MLflow's modules would take a good part of a second.
