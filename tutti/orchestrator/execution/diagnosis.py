"""What `tutti doctor` finds out: whether each node computes rightly, shares the store, and reaches the others."""

import os
import platform
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from filelock import Timeout

from tutti.jobs.errors import InputError, JobError
from tutti.jobs.work import Group
from tutti.orchestrator.execution.capacity import MAX_DEFAULT_CPUS, Amount
from tutti.orchestrator.execution.preflight import OTHER_CODE
from tutti.orchestrator.execution.privacy import connected
from tutti.orchestrator.execution.worker import keep_to
from tutti.orchestrator.store.attempts import Attempt
from tutti.orchestrator.store.inventory import CLOCK_SKEW_SECONDS, Inventory
from tutti.orchestrator.store.provenance import code_digest, hardware, software
from tutti.orchestrator.store.steps import Store

if TYPE_CHECKING:
    from tutti.orchestrator.execution.cluster import Node

COMPUTING_SECONDS = 900
"""A node's first check compiles the kernels."""
ANSWER_SECONDS = 180
REDUCED_NUMBERS = 4_000_000
REDUCTIONS = 3

type Facts = dict[str, Any]


@dataclass
class Diagnosis:
    """Plain data, which `--json` prints."""

    problems: list[str] = field(default_factory=list)
    software: Facts = field(default_factory=lambda: software() | {"ray": version("ray")})
    nodes: list[Facts] = field(default_factory=list)
    store: Facts | None = None
    all_reduce: Facts | None = None
    """This and `store` are None unless they were tried, and worked."""


def diagnose(address: str | None, root: Path) -> Diagnosis:
    """Of the cluster at `address`, or of this machine. `root` is where the store is, or will be."""
    found = Diagnosis()
    try:
        with connected(address):
            _examine(found, root.resolve())
    except (InputError, JobError) as error:
        found.problems.append(str(error))
    return found


def _examine(found: Diagnosis, root: Path) -> None:
    from tutti.orchestrator.execution.cluster import working_nodes

    if not (nodes := working_nodes()):
        raise JobError("No node of this cluster has a core for steps.")
    calls = [(node, partial(_compute, node.amount)) for node in nodes]
    for node, facts in zip(nodes, _ask(found, "Computing", calls, COMPUTING_SECONDS), strict=True):
        found.nodes.append({"name": node.name, "address": node.address, **node.amount._asdict(), **facts})
        if facts.get("code", code_digest()) != code_digest():
            found.problems.append(f"Node {node.name} {OTHER_CODE}")

    # A store of its own, on the same file system, so that nothing is left in the user's.
    store = Store(next(filter(Path.exists, (root, *root.parents))) / f".doctor-{uuid4().hex[:8]}")
    try:
        store.create()
        if _shares_store(found, store, nodes):
            found.store = {"path": str(root), "nodes": len(nodes)}
            if not found.problems:
                found.all_reduce = _all_reduce(found, store, nodes)
    finally:
        shutil.rmtree(store.root, ignore_errors=True)


def _ask(
    found: Diagnosis, what: str, calls: Sequence[tuple[Node, Callable[[], Facts]]], seconds: float = ANSWER_SECONDS
) -> list[Facts]:
    """The answer of each call, whose `problems` join the diagnosis."""
    from tutti.orchestrator.execution.cluster import Question, Unanswered

    answers = Question(((node.id, function) for node, function in calls), fresh=True).answers(seconds)
    facts = [{"problems": [answer.reason]} if isinstance(answer, Unanswered) else answer for answer in answers]
    for (node, _), each in zip(calls, facts, strict=True):
        found.problems += [f"{what} on {node.name}: {problem}" for problem in each["problems"]]
    return facts


def _compute(amount: Amount) -> Facts:
    keep_to(min(int(amount.cpus) or 1, MAX_DEFAULT_CPUS), min(amount.gpus, 1))
    from tutti.jobs.self_check import self_check

    with TemporaryDirectory() as folder:
        checked = self_check(Path(folder))
    settings = {name: value for name, value in os.environ.items() if name.startswith(("NCCL_", "GLOO_", "CUDA_"))}
    machine = {"platform": platform.platform(), "processor": hardware(False), "environment": settings}
    return software() | machine | checked


def _shares_store(found: Diagnosis, store: Store, nodes: list[Node]) -> bool:
    """Each node publishes a step whose lease this process holds, as in a run."""
    known = len(found.problems)
    with ExitStack() as leases:
        for node in nodes:
            leases.enter_context(store.lease(node.id))
        calls = [(node, partial(_publish, Attempt.begin(Inventory(store), node.id, {}))) for node in nodes]
        began = time.time()
        answers = _ask(found, "The store", calls)
    for node, facts in zip(nodes, answers, strict=True):
        if facts["problems"]:
            continue
        if not Inventory(store).is_done(node.id):
            found.problems.append(f"The store: a step that {node.name} has published cannot be seen from here.")
        if not began - CLOCK_SKEW_SECONDS < facts["time"] < time.time() + CLOCK_SKEW_SECONDS:
            found.problems.append(f"The clock of {node.name} is over a minute off this machine's. Synchronise them.")
    return len(found.problems) == known


def _publish(attempt: Attempt) -> Facts:
    store = attempt.store
    if not attempt.is_held():
        return {"problems": [f"It does not see {store.root.parent}. Name a shared folder with --store."]}
    with suppress(Timeout), store.lease(attempt.key).acquire(blocking=False):
        return {"problems": ["It got a lease that another process holds, so two runs could not share this store."]}
    with store.lease(f"free-{attempt.key}").acquire(blocking=False):
        (attempt.folder / "result").write_bytes(os.urandom(1000))
        attempt.publish({})
    return {"problems": [], "time": time.time()}


def _all_reduce(found: Diagnosis, store: Store, nodes: list[Node]) -> Facts | None:
    """Among all cards or, if there are not two, among all nodes."""
    ranks: list[tuple[Node, int | None]] = [(node, card) for node in nodes for card in range(int(node.amount.gpus))]
    if len(ranks) < 2:
        ranks = [(node, None) for node in nodes]
    if len(ranks) < 2:
        return None
    groups = [Group(rank, len(ranks), store.root / "rendezvous") for rank in range(len(ranks))]
    calls = [(node, partial(_reduce, group, card)) for (node, card), group in zip(ranks, groups, strict=True)]
    answers = _ask(found, "All-reduce", calls)
    if any(facts["problems"] for facts in answers):
        return None
    speed = min(facts["megabytes_per_second"] for facts in answers)
    return {"ranks": len(ranks), "backend": answers[0]["backend"], "megabytes_per_second": speed}


def _reduce(group: Group, card: int | None) -> Facts:
    if card is not None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[card] if visible else str(card)
    keep_to(1, 0 if card is None else 1)
    import torch

    from tutti.jobs.models.devices.choice import default_device
    from tutti.jobs.training.ranks import add_up, joined

    device, sums, times = default_device(), set(), []
    with joined(group, device):
        for _ in range(1 + REDUCTIONS):  # The first makes the connections.
            total = add_up(torch.full([REDUCED_NUMBERS], group.rank + 1.0, device=device.place), group)
            sums |= {float(total.min()), float(total.max())}
            times.append(time.perf_counter())
    return {
        "problems": [] if sums == {group.size * (group.size + 1) / 2} else ["The sum came out wrong."],
        "backend": "gloo" if card is None else "NCCL",
        "megabytes_per_second": round(REDUCTIONS * total.nbytes / 1e6 / (times[-1] - times[0])),
    }
