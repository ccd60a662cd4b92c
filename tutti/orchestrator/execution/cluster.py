"""Everything that touches Ray. Call one of `privacy`'s functions before importing this."""

import logging
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast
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
FIRST_ERROR_SECONDS = 10
"""How long a group whose rank has lost contact waits to hear what became of the others."""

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

    for logger in ("ray", "ray.dashboard.modules.dashboard_sdk", "ray.dashboard.modules.job.sdk"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    # Ray lets these override the address that it is given.
    for variable in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(variable, None)
    try:
        return JobSubmissionClient(address)
    except (OSError, RuntimeError, AuthenticationError) as error:
        raise InputError(f"Cannot use the Ray job server: {error}", address) from None


def nodes() -> dict[str, Amount]:
    return {node["NodeID"]: Amount.of(node["Resources"]) for node in ray.nodes() if node["Alive"]}


class Node(NamedTuple):
    id: str
    name: str
    address: str
    amount: Amount


def working_nodes() -> list[Node]:
    """Those that can run steps. A head often has no cores."""
    found = [
        Node(node["NodeID"], node["NodeManagerHostname"], node["NodeManagerAddress"], Amount.of(node["Resources"]))
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    return sorted(found, key=lambda node: node.name)


class Unanswered(NamedTuple):
    reason: str
    raised: bool = False
    """If not, the process or its node was lost, or the time ran out."""


class Question[T]:
    """Calls on nodes, which book nothing, and for which nobody has to wait."""

    def __init__(self, calls: Iterable[tuple[str, Callable[[], T]]], fresh: bool = False) -> None:
        """Each call names its node's id. With `fresh` its process then ends, and so holds no memory on a card."""
        remote: Any = ray.remote(num_cpus=0, max_calls=int(fresh), max_retries=0)(_call)
        self._calls = [
            remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(function)
            for node, function in calls
        ]

    def answers(self, seconds: float | None = 0) -> list[T | Unanswered]:
        ready = ray.wait(self._calls, num_returns=len(self._calls), timeout=seconds)[0]
        late = Unanswered(f"No answer came in {seconds} seconds.")
        return [self._answer(call) if call in ready else late for call in self._calls]

    def _answer(self, call: Any) -> T | Unanswered:
        try:
            return cast(T, ray.get(call))
        except RayError as error:
            return Unanswered("".join(str(error).strip().splitlines()[-1:]), isinstance(error, RayTaskError))


def _call[T](function: Callable[[], T]) -> T:
    _choose_interface()
    return function()


class Place(NamedTuple):
    node: str
    pid: int
    host: str
    code: str


def _choose_interface() -> None:
    """Gloo would listen where the host's name points, which on Debian is 127.0.1.1. Ray's address is known to work."""
    address = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)


class _Actor(Worker):
    def __init__(self, root: Path, cpus: int, gpus: float) -> None:
        _choose_interface()
        super().__init__(root, cpus, gpus)

    def place(self) -> Place:
        return Place(ray.get_runtime_context().get_node_id(), os.getpid(), socket.gethostname(), code_digest())


_RemoteActor: Any = ray.remote(_Actor)


class Placing(NamedTuple):
    """How Ray is asked for a booking."""

    avoided_nodes: Collection[str]
    on_one_node: bool
    books_memory: bool


class WorkerGroup:
    """The actors of one booking that take a task together: usually one, and for data-parallel training one a rank."""

    def __init__(self, booking: Booking, root: Path, placing: Placing) -> None:
        self.booking, self.placing = booking, placing
        (cpus, gpus, memory), (avoided_nodes, on_one_node, books_memory) = booking.each, placing
        options: dict[str, Any] = {"num_cpus": cpus, "num_gpus": gpus, "memory": int(memory * GB) * books_memory}
        selector = {"ray.io/node-id": f"!in({','.join(avoided_nodes)})"} if avoided_nodes else {}
        self._placement = None
        if booking.workers > 1:  # All or none, so that two groups cannot each hold half of what they need.
            bundle = {"CPU": cpus, "GPU": gpus, "memory": options["memory"]}
            self._placement = placement_group(
                [{name: value for name, value in bundle.items() if value}] * booking.workers,
                "STRICT_PACK" if on_one_node else "PACK",  # The second is only a preference.
                bundle_label_selector=[selector] * booking.workers,
            )
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(self._placement)
        else:
            options["label_selector"] = selector
        self._actors = [_RemoteActor.options(**options).remote(root, int(cpus), gpus) for _ in range(booking.workers)]
        self._places = [actor.place.remote() for actor in self._actors]
        self._rendezvous = root / "locks" / f"{uuid4().hex}.rendezvous"
        self.calls = {call: rank for rank, call in enumerate(self._places)}
        """Those that have not returned, with their ranks. The first round of them is the group's start."""
        self.places: list[Place] = []
        """Of each rank, once the group has started."""

    def give(self, call: JobCall | Shard, key: str) -> None:
        size = len(self._actors)
        groups = [Group(rank, size, self._rendezvous if size > 1 else None) for rank in range(size)]
        self.calls = {self._actors[group.rank].run.remote(call, key, group): group.rank for group in groups}

    def collect(self, call: Any) -> TaskResult | None:
        """Take in a finished call. There is a result when all have returned, or one has failed."""
        result = self._result(call)
        if result.failure and result.failure.cause == "contact":
            return self._first_error() or result
        return result if result.failure or not self.calls else None

    def _first_error(self) -> TaskResult | None:
        """The other ranks notice that one has failed or died before its own word of it arrives."""
        deadline = time.monotonic() + FIRST_ERROR_SECONDS
        while self.calls and (ready := ray.wait(list(self.calls), timeout=max(0, deadline - time.monotonic()))[0]):
            if (result := self._result(ready[0])).failure and result.failure.cause != "contact":
                return result
        return None

    def _result(self, call: Any) -> TaskResult:
        rank = self.calls.pop(call)
        worker = f"Its worker on {self.places[rank].host}" if self.places else "Its worker"
        try:
            returned = ray.get(call)
            if not self.calls and not self.places:
                self.places = ray.get(self._places)
        except OutOfMemoryError:
            return TaskResult(Failure("memory", f"{worker} ran out of memory."))
        except RayError as error:
            last_line = "".join(str(error).splitlines()[-1:]).strip()
            return TaskResult(Failure("death", f"{worker} was lost ({last_line.split('. ')[0].rstrip('.')})."))
        return returned if isinstance(returned, TaskResult) else TaskResult()

    def ask[T](self, function: Callable[[int], T]) -> Question[T]:
        """Call `function(pid)` beside each worker, which may itself be unable to answer."""
        return Question((place.node, partial(function, place.pid)) for place in self.places)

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
