"""Everything that touches Ray. Call one of `privacy`'s functions before importing this."""

import logging
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from unittest.mock import patch
from uuid import uuid4

import psutil
import ray
from ray._private.node import Node
from ray._private.utils import get_num_cpus
from ray.exceptions import AuthenticationError, OutOfMemoryError, RayError, RayTaskError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from tutti.jobs.errors import InputError, JobError
from tutti.jobs.work import Group, Shard
from tutti.orchestrator.execution.capacity import GB, Amount, Booking
from tutti.orchestrator.execution.worker import Failure, JobCall, TaskResult, Worker

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

T = TypeVar("T")

QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}

# Even so, Ray would print its account of each lost worker, and on standard output, which is for results.
ray._private.worker._worker_logs_enabled = False


@contextmanager
def embedded(cpus: int | None = None) -> Iterator[None]:
    """A cluster of this machine alone, which ends with the block."""
    # The folder holds sockets, whose paths must be short.
    with tempfile.TemporaryDirectory(prefix="tutti", dir="/tmp", ignore_cleanup_errors=True) as folder:
        _start(folder, cpus or min(int(get_num_cpus()), len(psutil.Process().cpu_affinity())))
        try:
            with _janitor(folder):
                yield
        finally:
            ray.shutdown()


def _start(folder: str, cpus: int) -> None:
    # The API server asks the cloud providers' metadata addresses who hosts it, and no setting stops that.
    with patch.object(Node, "start_api_server"):
        try:
            ray.init(
                address="local",
                num_cpus=cpus,
                object_store_memory=GB // 5,  # Steps pass files, not objects.
                include_dashboard=False,
                _temp_dir=folder,
                **QUIET,
            )
        except Exception as error:  # Ray raises a bare one when a busy machine makes it time out.
            raise JobError(f"Ray did not start. {error}") from error


@contextmanager
def _janitor(folder: str) -> Iterator[None]:
    """Cleans up if this process is killed. Ray would leave its folder, and its agents would linger for minutes."""
    agents = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.parent().name() == "raylet" and "agent" in " ".join(child.cmdline()[:3]).lower():
                agents.append(str(child.pid))
    command = ["sh", "-c", 'read -r _; kill -9 "$@"; sleep 2; rm -rf "$0"', folder, *agents]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as janitor:
        try:
            yield
        finally:
            janitor.kill()


@contextmanager
def joined(address: str) -> Iterator[None]:
    if "://" in address or address == "local":
        raise InputError("Give the head's HOST:PORT, or `auto`. For a job server, use `tutti submit`.", address)
    try:
        if address != "auto":  # Ray itself would try for many minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, **QUIET)
    except (OSError, ValueError, OverflowError, AuthenticationError) as error:
        raise InputError(f"Cannot join a Ray cluster at this HOST:PORT: {error}", address) from None
    try:
        yield
    finally:
        ray.shutdown()


def job_server(address: str) -> "JobSubmissionClient":
    from ray.job_submission import JobSubmissionClient

    logging.getLogger("ray").setLevel(logging.ERROR)
    # Ray lets these override the address that it is given.
    for variable in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(variable, None)
    try:
        return JobSubmissionClient(address)
    except (OSError, RuntimeError, AuthenticationError) as error:
        raise InputError(f"Cannot use the Ray job server: {error}", address) from None


def nodes() -> list[Amount]:
    return [Amount.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def on_every_node(function: Callable[[], T]) -> dict[str, T]:
    """By the node's name. Nodes that run no steps, or have just been lost, are left out."""
    calls = {
        f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})": _call_on(node["NodeID"], function)
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    }
    results = {}
    for name, call in calls.items():
        try:
            results[name] = ray.get(call)
        except RayTaskError as error:
            raise InputError(f"Node {name} cannot run Tutti: {str(error).strip().splitlines()[-1]}") from None
        except RayError:
            continue
    return results


def _call_on(node: str, function: Callable[[], Any]) -> Any:
    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(lambda: function()).options(num_cpus=0, scheduling_strategy=strategy).remote()


class _Actor(Worker):
    def whereabouts(self) -> tuple[str, int]:
        return ray.get_runtime_context().get_node_id(), os.getpid()


_RemoteActor: Any = ray.remote(_Actor)


class WorkerGroup:
    """The actors of one booking that take an order together: usually one, and for data-parallel training one a rank."""

    def __init__(self, booking: Booking, root: Path) -> None:
        self.booking, self._root = booking, root
        cpus, gpus, memory = booking.each
        options: dict[str, Any] = {"num_cpus": cpus, "num_gpus": gpus, "memory": int(memory * GB)}
        self._placement = None
        if booking.workers > 1:  # All or none, so that two groups cannot each hold half of what they need.
            bundle = {"CPU": cpus, "GPU": gpus, "memory": options["memory"]}
            self._placement = placement_group(
                [{name: value for name, value in bundle.items() if value}] * booking.workers
            )
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(self._placement)
        self._actors = [_RemoteActor.options(**options).remote(root, int(cpus), gpus) for _ in range(booking.workers)]
        self._whereabouts = [actor.whereabouts.remote() for actor in self._actors]
        self._rendezvous = root / "locks" / f"{uuid4().hex}.rendezvous"
        self.calls = list(self._whereabouts)
        """Those that have not returned. While the crew starts, there is one for each actor."""

    def give(self, order: JobCall | Shard, key: str) -> None:
        size = len(self._actors)
        groups = [Group(rank, size, self._rendezvous if size > 1 else None) for rank in range(size)]
        self.calls = [actor.run.remote(order, key, group) for actor, group in zip(self._actors, groups, strict=True)]

    def collect(self, call: Any) -> TaskResult | None:
        """Take in a finished call. There is an outcome when all have returned, or one has failed."""
        self.calls.remove(call)
        try:
            result = ray.get(call)
        except OutOfMemoryError:
            return TaskResult(Failure("memory", "Its worker ran out of memory."))
        except RayError as error:
            last_line = "".join(str(error).splitlines()[-1:])
            return TaskResult(Failure("death", f"Its worker was lost ({last_line.split('. ')[0].rstrip('.')})."))
        outcome = result if isinstance(result, TaskResult) else TaskResult()
        return outcome if outcome.failure or not self.calls else None

    def terminate(self) -> None:
        """Send SIGTERM, on which a training job saves a checkpoint and ends."""
        with suppress(RayError):
            places = ray.get(self._whereabouts, timeout=1)
            ray.get([_call_on(node, partial(os.kill, pid, signal.SIGTERM)) for node, pid in places], timeout=10)

    def dismiss(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
        if self._placement:
            remove_placement_group(self._placement)
            self._rendezvous.unlink(missing_ok=True)


def wait(crews: Sequence[WorkerGroup], seconds: float) -> list[tuple[WorkerGroup, TaskResult]]:
    """The crews that have finished starting or working, as soon as there is one."""
    owners = {call: crew for crew in crews for call in crew.calls}
    ray.wait(list(owners), timeout=seconds)
    finished: dict[WorkerGroup, TaskResult] = {}
    for call in ray.wait(list(owners), num_returns=len(owners), timeout=0)[0]:
        if (crew := owners[call]) not in finished and (outcome := crew.collect(call)):
            finished[crew] = outcome
    return list(finished.items())
