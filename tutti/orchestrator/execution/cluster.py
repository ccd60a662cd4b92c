"""Everything that touches Ray. Call one of `privacy`'s functions before importing this."""

import logging
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

import psutil
import ray
from joblib import cpu_count
from ray.exceptions import AuthenticationError, OutOfMemoryError, RayError, RayTaskError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from tutti.jobs.errors import InputError, JobError
from tutti.jobs.work import Group, Shard
from tutti.orchestrator.execution import ray_internals
from tutti.orchestrator.execution.capacity import GB, Amount, Booking
from tutti.orchestrator.execution.worker import Failure, JobCall, TaskResult, Worker
from tutti.orchestrator.store.provenance import code_digest

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient


QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}

ray_internals.silence_worker_reports()


@contextmanager
def embedded(cpus: int | None = None) -> Iterator[None]:
    """A cluster of this machine alone, which ends with the block."""
    # The folder holds sockets, whose paths must be short.
    with tempfile.TemporaryDirectory(prefix="tutti", dir="/tmp", ignore_cleanup_errors=True) as folder:
        _start(folder, cpus or cpu_count())
        try:
            with _janitor(folder):
                yield
        finally:
            ray.shutdown()


def _start(folder: str, cpus: int) -> None:
    with ray_internals.without_api_server():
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


def nodes() -> dict[str, Amount]:
    return {node["NodeID"]: Amount.of(node["Resources"]) for node in ray.nodes() if node["Alive"]}


def on_every_node[T](function: Callable[[], T]) -> dict[str, T]:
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


class Question[T]:
    """Calls on several nodes, for which nobody waits."""

    def __init__(self, calls: list[Any]) -> None:
        self._calls = calls

    def answers(self, seconds: float = 0) -> list[T | None]:
        """None for a call that has failed, or has not returned in time."""
        ready = ray.wait(self._calls, num_returns=len(self._calls), timeout=seconds)[0]
        answers: list[T | None] = [None] * len(self._calls)
        for call in ready:
            with suppress(RayError):
                answers[self._calls.index(call)] = ray.get(call)
        return answers


class Place(NamedTuple):
    node: str
    pid: int
    host: str
    code: str


class _Actor(Worker):
    def place(self) -> Place:
        return Place(ray.get_runtime_context().get_node_id(), os.getpid(), socket.gethostname(), code_digest())


_RemoteActor: Any = ray.remote(_Actor)


class WorkerGroup:
    """The actors of one booking that take a task together: usually one, and for data-parallel training one a rank."""

    def __init__(self, booking: Booking, root: Path, avoided_nodes: Collection[str] = ()) -> None:
        self.booking = booking
        cpus, gpus, memory = booking.each
        options: dict[str, Any] = {"num_cpus": cpus, "num_gpus": gpus, "memory": int(memory * GB)}
        selector = {"ray.io/node-id": f"!in({','.join(avoided_nodes)})"} if avoided_nodes else {}
        self._placement = None
        if booking.workers > 1:  # All or none, so that two groups cannot each hold half of what they need.
            bundle = {"CPU": cpus, "GPU": gpus, "memory": options["memory"]}
            self._placement = placement_group(
                [{name: value for name, value in bundle.items() if value}] * booking.workers,
                bundle_label_selector=[selector] * booking.workers,
            )
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(self._placement)
        else:
            options["label_selector"] = selector
        self._actors = [_RemoteActor.options(**options).remote(root, int(cpus), gpus) for _ in range(booking.workers)]
        self._places = [actor.place.remote() for actor in self._actors]
        self._rendezvous = root / "locks" / f"{uuid4().hex}.rendezvous"
        self.calls = list(self._places)
        """Those that have not returned. While the group starts, there is one for each actor."""
        self.places: list[Place] = []
        """Of each rank, once the group has started."""

    def give(self, call: JobCall | Shard, key: str) -> None:
        size = len(self._actors)
        groups = [Group(rank, size, self._rendezvous if size > 1 else None) for rank in range(size)]
        self.calls = [actor.run.remote(call, key, group) for actor, group in zip(self._actors, groups, strict=True)]

    def collect(self, call: Any) -> TaskResult | None:
        """Take in a finished call. There is a result when all have returned, or one has failed."""
        self.calls.remove(call)
        try:
            returned = ray.get(call)
            if not self.calls and not self.places:
                self.places = ray.get(self._places)
        except OutOfMemoryError:
            return TaskResult(Failure("memory", "Its worker ran out of memory."))
        except RayError as error:
            last_line = "".join(str(error).splitlines()[-1:])
            return TaskResult(Failure("death", f"Its worker was lost ({last_line.split('. ')[0].rstrip('.')})."))
        result = returned if isinstance(returned, TaskResult) else TaskResult()
        return result if result.failure or not self.calls else None

    def ask[T](self, function: Callable[[int], T]) -> Question[T]:
        """Call `function(pid)` beside each worker, which may itself be unable to answer."""
        return Question([_call_on(place.node, partial(function, place.pid)) for place in self.places])

    def signal(self, number: int) -> None:
        self.ask(lambda pid: os.kill(pid, number)).answers(10)

    def dismiss(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
        if self._placement:
            remove_placement_group(self._placement)
            self._rendezvous.unlink(missing_ok=True)


def wait(groups: Sequence[WorkerGroup], seconds: float) -> list[tuple[WorkerGroup, TaskResult]]:
    """The groups that have finished starting or working, as soon as there is one."""
    owners = {call: group for group in groups for call in group.calls}
    ray.wait(list(owners), timeout=seconds)
    finished: dict[WorkerGroup, TaskResult] = {}
    for call in ray.wait(list(owners), num_returns=len(owners), timeout=0)[0]:
        if (group := owners[call]) not in finished and (result := group.collect(call)):
            finished[group] = result
    return list(finished.items())
