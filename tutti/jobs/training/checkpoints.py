"""The weights that a run leaves for averaging, and the state from which it resumes."""

import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from tutti.jobs.models.member import save_tensors
from tutti.jobs.work import CHECKPOINTS

Groups = dict[str, dict[str, Tensor]]


class Writer(AbstractContextManager["Writer"]):
    """Writes while training goes on. It holds one write at a time, and so one copy of the tensors."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.pending: Future[None] | None = None

    def __exit__(self, *_: object) -> None:
        self.thread.shutdown()
        self.wait()

    def start(self, write: Callable[[Groups], None], groups: Groups) -> None:
        """Call `write` with the tensors as they are now."""
        self.wait()
        copies = {group: on_host(named) for group, named in groups.items()}
        self.pending = self.thread.submit(write, copies)

    def wait(self) -> None:
        """A write that failed raises here."""
        pending, self.pending = self.pending, None
        if pending:
            pending.result()


def on_host(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}


def checkpoints(folder: Path) -> list[Path]:
    """A run's checkpoints, oldest first. Each is named for its update."""
    return sorted((folder / CHECKPOINTS).glob("*.safetensors"))


def add_checkpoint(folder: Path, update: int, weights: dict[str, Tensor], keep: int) -> None:
    (folder / CHECKPOINTS).mkdir(exist_ok=True)
    save_tensors(folder / CHECKPOINTS / f"{update:09}.safetensors", weights)
    for path in checkpoints(folder)[:-keep]:
        path.unlink()


def drop_checkpoints_after(folder: Path, update: int) -> None:
    for path in checkpoints(folder):
        if int(path.stem) > update:
            path.unlink()


@dataclass
class RunState:
    """Where a run stands. The batches, the dropout and the rate all follow from `updates`."""

    updates: int = 0
    chosen_update: int | None = None
    """The update with the best weights so far."""
    scores: dict[str, float] = field(default_factory=dict)
    """Those weights' scores on dev."""
    best_merit: float | None = None
    checks_since_best: int = 0
    stopped: str | None = None
    """Why it ended before its budget did."""


def save_state(path: Path, state: RunState, groups: Groups) -> None:
    """One file, so that its parts cannot be of different ages."""
    tensors = {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
    save_tensors(path, tensors, {"outcome": json.dumps(asdict(state))})


def load_state(path: Path, groups: Groups) -> RunState:
    """Overwrites the tensors in `groups`."""
    with safe_open(path, "pt") as file:
        for group, named in groups.items():
            for name, tensor in named.items():
                tensor.copy_(file.get_tensor(f"{group}/{name}"))
        return RunState(**json.loads(file.metadata()["outcome"]))
