"""What a run was made of. With the steps that it names, a record is all that reports and MLflow need.

A record holds no results, so it is as true of an unfinished run as of a finished one. Its paths are relative to the
store, which can therefore move.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from filelock import Timeout
from pydantic import BaseModel, ValidationError

from tutti.jobs.errors import InputError, is_disk_full
from tutti.jobs.files import replacing
from tutti.orchestrator.store.steps import LEASE_SECONDS, Store

Status = Literal["planned", "running", "finished", "failed", "interrupted"]
TrialState = Literal["running", "complete", "pruned", "failed"]


class StepRecord(BaseModel):
    kind: str
    label: str
    needs: list[str]


class SetRecord(BaseModel):
    source: Path
    references: list[Path]
    unseen: str | None
    """The key of the step that finds which lines are not in the training data."""
    is_dev: bool = False
    """Whether it is a dev set, of which there may be several."""


class Evaluation(BaseModel):
    """A system on a set, as the keys of two steps."""

    translations: str
    score: str | None


class TrialRecord(BaseModel):
    search: str
    number: int
    state: TrialState
    metric: str
    """The search's, or `logprob` for a model that does not translate."""
    value: float | None
    dev: str = "dev"
    """The set on which `value` is measured."""
    rank: int | None
    """From 1, for the trials that the search's name stands for."""


class SystemRecord(BaseModel):
    kind: str
    group: str
    """The name in the file, which a grid's members and a search's trials share."""
    point: dict[str, Any]
    """The settings that tell it from the others of its group."""
    parents: list[str]
    """The first is the one that it sets out to improve."""
    settings: dict[str, Any]
    steps: list[str]
    """Those that build it, whose curves, notes and summaries are its own."""
    sets: dict[str, Evaluation]
    tuned_on: str | None
    feature_names: dict[str, str]
    """The names of what a reranker's summary knows only by position."""
    trial: TrialRecord | None
    reverse_sets: dict[str, Evaluation] = {}
    """For a target-to-source system: its translations of each set's first reference, scored against the source."""
    translator: dict[str, Any] | None = None
    """The spec that `tutti translate` loads, as JSON."""
    favours: list[str] = []
    """The neural metrics with which it, or a system that it rests on, was tuned, selected or decoded."""


class RunRecord(BaseModel):
    id: str
    """The same for every run of the same settings on the same data."""
    experiment: str
    file: Path
    overrides: list[str]
    version: str
    time: float
    status: Status
    """`running` is also what a killed run leaves: see `is_live`."""
    languages: tuple[str, str]
    metric: dict[str, Any]
    baseline: str | None
    """A name that may stand for several systems: see `find`."""
    digests: dict[str, str]
    """The SHA-256 of each outside file."""
    data: dict[str, str]
    """By title, the steps whose summaries tell how the data was prepared."""
    sets: dict[str, SetRecord]
    systems: dict[str, SystemRecord]
    undecided: list[str]
    """Systems that wait for a search to end."""
    studies: list[str]
    steps: dict[str, StepRecord]
    failures: dict[str, str]
    """By step, why it failed."""
    only: list[str] = []
    """What the run was limited to."""
    names: list[str] = []
    """Every name in the file, whether or not the run included it."""
    command: str = ""
    """The command that repeats the run."""
    content: str = ""
    """A hash of the file's settings."""
    reverse_metric: dict[str, Any] = {}
    """How target-to-source systems are scored."""
    awaited_checkpoints: list[str] = []
    """The training steps whose checkpoints may be needed by systems that this run has not planned."""

    def find(self, name: str) -> list[str]:
        """The systems that a name stands for: itself, a grid's members, or a search's best trials, best first."""
        if name in self.systems:
            return [name]
        found = {other: system.trial for other, system in self.systems.items() if other.startswith(f"{name}/")}
        ranks = {other: trial.rank if trial else 0 for other, trial in found.items()}
        return sorted((other for other in found if ranks[other] is not None), key=lambda other: ranks[other] or 0)


class Addition(BaseModel):
    """A search's trial, appended to the run's record so that the whole is not written again for each."""

    systems: dict[str, SystemRecord]
    steps: dict[str, StepRecord]


def save(store: Store, record: RunRecord) -> None:
    # The lease keeps `tutti gc` from deleting a step between its look at the records and this one's arrival.
    with store.lease("records"), replacing(path_of(store, record.id)) as draft:
        draft.write_text(record.model_dump_json(), encoding="utf-8")


def append(store: Store, run: str, addition: Addition) -> None:
    with store.lease("records"), path_of(store, run).open("a", encoding="utf-8") as file:
        file.write(f"\n{addition.model_dump_json()}")


def path_of(store: Store, run: str) -> Path:
    return store.root / "runs" / f"{run}.json"


def load(path: Path) -> RunRecord:
    """The first line is the record, and any others are additions."""
    first, *others = path.read_bytes().split(b"\n")
    try:
        record = RunRecord.model_validate_json(first)
    except ValidationError:
        raise InputError("This record of a run is damaged. Delete it: running again makes it anew.", path) from None
    for line in others:
        with suppress(ValidationError):  # It is being written, or a crash cut it short.
            addition = Addition.model_validate_json(line)
            record.systems |= addition.systems
            record.steps |= addition.steps
    return record


def load_all(store: Store) -> list[RunRecord]:
    """Oldest first."""
    return sorted(map(load, store.root.glob("runs/*.json")), key=lambda record: record.time)


@contextmanager
def live(store: Store, run: str) -> Iterator[None]:
    with store.lease(f"run-{run}-{uuid4().hex[:8]}"):
        yield


def is_live(store: Store, run: str) -> bool:
    """Whether some process, on any host, is running it now."""
    for path in store.root.glob(f"locks/run-{run}-*.lock"):
        try:
            with store.lease(path.stem).acquire(timeout=0.1):
                continue
        except Timeout:
            if path.exists() and time.time() - path.stat().st_mtime < 2 * LEASE_SECONDS:
                return True
        except OSError as error:  # The lease was free, though it could not be written.
            if not is_disk_full(error):
                raise
    return False


def any_is_live(store: Store) -> bool:
    return is_live(store, "*")


def point_text(point: dict[str, Any]) -> str:
    """The settings of a grid's member or of a trial, for people."""
    if not point:
        return "the defaults"
    return ", ".join(f"{key}={each:.3g}" if isinstance(each, float) else f"{key}={each}" for key, each in point.items())
