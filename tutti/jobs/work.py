"""What a running job is given: a folder, a log of events, and a way to split itself into shards.

A job is a function `job(work, **arguments)`. After a crash it is called again with the events, `scratch` and
`checkpoints` as they were left. If its folder vanishes, another worker has the step: the job must not make it anew.
"""

import errno
import json
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tutti.jobs.files import draft_beside, flush

EVENTS = "events.jsonl"
SCRATCH = "scratch"
CHECKPOINTS = "checkpoints"
"""Published with a training run, but no part of its result: they can be freed."""
MANIFEST = "step.json"
"""What the store records of a step."""
SUMMARY = "summary.json"
"""What a job tells reports of its result."""


@dataclass(frozen=True)
class Shard:
    """One call of `function(folder, item)`, done once its folder exists."""

    function: Callable[[Path, Any], None]
    item: Any
    folder: Path

    def run(self) -> None:
        draft = draft_beside(self.folder)
        draft.mkdir()
        try:
            self.function(draft, self.item)
            for path in filter(Path.is_file, draft.rglob("*")):
                flush(path)
            try:
                draft.rename(self.folder)
            except OSError as error:  # A worker that was given up for lost may have finished it after all.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@dataclass(frozen=True)
class Group:
    """This worker's place among those that run one job together."""

    rank: int = 0
    size: int = 1
    rendezvous: Path | None = None
    """A path that all ranks see and that no earlier attempt has used."""


@dataclass
class Work:
    folder: Path
    """What the job leaves here is its result."""
    group: Group = Group()
    _progress_at: float = 0.0

    def __post_init__(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)

    @property
    def scratch(self) -> Path:
        """For what must survive a crash but is no part of the result."""
        path = self.folder / SCRATCH
        path.mkdir(exist_ok=True)
        return path

    def map[T](self, stage: str, function: Callable[[Path, T], None], items: Iterable[T]) -> list[Path]:
        """Call `function(folder, item)` for each item that has no folder yet, and return all the folders.

        On a cluster the job ends here, the shards run on many workers, and the job is then called again from the top,
        just as after a crash. So the code before a `map` must be cheap and give the same items each time, and
        `function` must be picklable.
        """
        scratch = self.scratch
        (scratch / stage).mkdir(exist_ok=True)
        shards = [Shard(function, item, scratch / stage / f"{index:05}") for index, item in enumerate(items)]
        done = set(scratch.glob(f"{stage}/*"))  # A listing, because NFS remembers for a while that a name was missing.
        self.run_shards([shard for shard in shards if shard.folder not in done])
        return [shard.folder for shard in shards]

    def run_shards(self, shards: list[Shard]) -> None:
        for shard in shards:
            shard.run()

    def progress(self, done: float, total: float, unit: str) -> None:
        """Cheap enough to call in a loop: at most two events a second are kept."""
        if time.monotonic() - self._progress_at > 0.5:
            self._progress_at = time.monotonic()
            self.record("progress", done=done, total=total, unit=unit)

    def log(self, step: int, **metrics: float) -> None:
        """A point on each named curve. When a resumed job repeats a step, the later point counts."""
        self.record("metrics", step=step, metrics={name: float(value) for name, value in metrics.items()})

    def note(self, message: str, lasting: bool = True) -> None:
        """Something that the user should know, shown during the run and, if it is `lasting`, in the report."""
        self.record("note", message=message, lasting=lasting)

    def record(self, event: str, **fields: Any) -> None:
        if self.group.rank == 0:
            append_event(self.folder, event, **fields)


def append_event(folder: Path, event: str, **fields: Any) -> None:
    with (folder / EVENTS).open("a", encoding="utf-8") as file:
        # The newline goes first too, to end a line that a crash cut short.
        file.write(f"\n{json.dumps({'event': event, 'time': time.time(), **fields})}\n")


def read_events(folder: Path, start: int = 0) -> tuple[list[dict[str, Any]], int]:
    """The whole events from byte `start` on, and the byte from which to read next time."""
    try:
        with (folder / EVENTS).open("rb") as file:
            file.seek(start)
            data = file.read()
    except FileNotFoundError:
        return [], start
    data = data[: data.rfind(b"\n") + 1]
    events = []
    for line in data.split(b"\n"):
        try:
            events.append(json.loads(line))
        except ValueError:
            continue
    return events, start + len(data)
