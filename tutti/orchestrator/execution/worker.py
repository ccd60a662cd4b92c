"""What runs inside an actor: a job or one of its shards, with its output in the step's log."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from threadpoolctl import threadpool_limits

from tutti.jobs.errors import DISK_FULL, InputError, JobError, MachineError, is_disk_full
from tutti.jobs.work import Group, Shard, Work, read_events
from tutti.orchestrator.execution.history import history
from tutti.orchestrator.store.attempts import Attempt
from tutti.orchestrator.store.provenance import hardware
from tutti.orchestrator.store.steps import Store


@dataclass(frozen=True)
class JobCall:
    """A step as a worker needs it."""

    attempt: Attempt
    function: str
    arguments: dict[str, Any]
    manifest: dict[str, Any]
    digests: dict[Path, str]
    """Of its outside files, as its key saw them."""


@dataclass(frozen=True)
class Failure:
    cause: Literal["input", "edited", "job", "error", "death", "contact", "memory"]
    """Bad input; a file edited meanwhile; a job that gave up, as it would again; any other exception; a lost or frozen
    worker; a rank that cannot reach another; a worker killed for memory."""
    message: str


@dataclass(frozen=True)
class TaskResult:
    failure: Failure | None = None
    shards: list[Shard] = field(default_factory=list)
    """What the job waits for."""
    seconds: float = 0.0
    hardware: str = ""


class _EditedError(InputError):
    pass


class _Suspended(BaseException):
    """Ends a job that waits for shards, so that it holds no worker meanwhile."""

    def __init__(self, shards: list[Shard]) -> None:
        self.shards = shards


class _SharedWork(Work):
    def __post_init__(self) -> None:
        """The folder is the attempt's. If it is gone, so is the right to write."""

    def run_shards(self, shards: list[Shard]) -> None:
        if len(shards) > 1:
            raise _Suspended(shards)
        super().run_shards(shards)


def keep_to(cpus: int, gpus: float) -> None:
    """Tell the libraries and the jobs what this process has booked. Call it before torch is imported."""
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(cpus)
    threadpool_limits(cpus)  # For the libraries that Ray has loaded already.
    os.environ["TUTTI_GPU_SHARE"] = str(gpus)
    if not gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


class Worker:
    def __init__(self, root: Path, cpus: int, gpus: float) -> None:
        self.store = Store(root)
        self.cpus, self.gpus = cpus, gpus
        self._attempt: str | None = None
        keep_to(cpus, gpus)

    def run(self, call: JobCall | Shard, key: str, group: Group) -> TaskResult:
        start = time.monotonic()
        try:
            with _output_to(self.store.log(key)):
                self._turn_to(key, call.folder if isinstance(call, Shard) else call.attempt.folder)
                if isinstance(call, Shard):
                    call.run()
                else:
                    self._run_job(call, group)
        except _Suspended as suspended:
            return TaskResult(shards=suspended.shards)
        except Exception as error:
            return TaskResult(failure=_failure(error))
        return TaskResult(seconds=time.monotonic() - start, hardware=hardware(self.gpus > 0))

    def _turn_to(self, key: str, folder: Path) -> None:
        """Models stay loaded for one attempt's shards only: a rebuilt step has its old key, and maybe other weights."""
        attempt = folder.parts[folder.parts.index(key) + 1]
        if attempt != self._attempt and (devices := sys.modules.get("tutti.jobs.models.devices.choice")):
            devices.release()
        self._attempt = attempt
        self.store.refresh(key)

    def _run_job(self, call: JobCall, group: Group) -> None:
        module, function = call.function.split(":")
        job = getattr(import_module(module), function)
        self._check_files(call)
        work = _SharedWork(call.attempt.folder, group)
        held = {"cpus": self.cpus * group.size, "gpus": self.gpus * group.size}
        work.record("start", **held, threads=self.cpus, hardware=None if self.gpus else hardware(False))
        try:
            job(work, **call.arguments)
        finally:
            with suppress(OSError):
                work.record("end", hardware=hardware(self.gpus > 0))
        if group.rank == 0:
            self._check_files(call)
            call.attempt.publish(call.manifest | history(read_events(work.folder)[0]))

    def _check_files(self, call: JobCall) -> None:
        """A file that is edited while a run goes on must not leave its results under the old contents' key."""
        self.store.digests.clear()
        for path, digest in call.digests.items():
            if not path.exists() or self.store.digest(path) != digest:
                call.attempt.discard()
                raise _EditedError("This file has changed since the run began. Run again.", path)


def _failure(error: Exception) -> Failure:
    match error:
        case _EditedError():
            return Failure("edited", str(error))
        case InputError():
            return Failure("input", str(error))
        case MachineError():
            return Failure("error", str(error))
        case JobError():
            return Failure("job", str(error))
        case RuntimeError() if "gloo" in str(error).lower() or type(error).__module__.startswith("torch.distributed"):
            return Failure("contact", f"Its workers lost contact ({' '.join(str(error).split())[:300].rstrip('.')}).")
        case _ if is_disk_full(error):
            return Failure("error", DISK_FULL)
    return Failure("error", f"{type(error).__name__}: {error}")


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """Redirects the file descriptors, since SentencePiece and KenLM print from C++."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with path.open("ab") as log:
            for descriptor in saved:
                os.dup2(log.fileno(), descriptor)
        yield
    except Exception:
        with suppress(OSError):
            traceback.print_exc()
        raise
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)
