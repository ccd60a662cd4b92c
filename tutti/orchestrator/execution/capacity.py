"""Amounts of cores, GPUs and memory: what a cluster has, and what a step takes of it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tutti.jobs.errors import InputError
from tutti.orchestrator.planning.graph import Step

GB = 10**9
DEFAULT_MEMORY = 1.0
"""In GB: a worker with torch and a small model."""
MAX_DEFAULT_CPUS = 8
"""More threads than this do little for the models that people train on CPUs."""
TOO_LARGE = "The memory is a guess from its model's size. Use a smaller model or `lora`, or set `resources.memory`."


class Amount(NamedTuple):
    cpus: float = 0
    gpus: float = 0
    memory: float = 0

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> Self:
        """From Ray's names. A node without cores, as a head often is, has nothing for steps."""
        if not resources.get("CPU"):
            return cls()
        return cls(resources["CPU"], resources.get("GPU", 0), resources.get("memory", 0) / GB)

    @classmethod
    def total(cls, amounts: Iterable["Amount"]) -> Self:
        return cls(*map(sum, zip(*amounts, strict=True)))

    def less(self, other: "Amount") -> Self:
        return type(self)(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))

    def holds(self, other: "Amount") -> int:
        """How many of `other` fit in this."""
        return max(0, min(int(mine / theirs + 1e-6) for mine, theirs in zip(self, other, strict=True) if theirs))

    def __str__(self) -> str:
        return f"{self.cpus:g} cores, {self.gpus:g} GPUs and {round(self.memory, 1):,g} GB"


class Booking(NamedTuple):
    """A number of equal workers."""

    each: Amount
    workers: int = 1

    @property
    def amount(self) -> Amount:
        return Amount(*(part * self.workers for part in self.each))

    def fits(self, nodes: Iterable[Amount]) -> bool:
        per_gpu = int(1 / self.each.gpus + 1e-6) if self.each.gpus else 0  # A fraction cannot span two.
        places = (min(node.holds(self.each), node.gpus * per_gpu if per_gpu else math.inf) for node in nodes)
        return sum(places) >= self.workers


@dataclass
class Bookings:
    """Turns what steps ask for into workers that these nodes can hold."""

    nodes: Sequence[Amount]
    breadth: int
    """The most long computations that may want to run at once. The cores are shared among them by the whole plan, not
    by what is left of it, so that a resumed run has the same threads and ends with the same weights."""

    def of(self, step: Step) -> Booking:
        asked, job = step.resources, step.job
        gpus = 0.0
        if job.neural:
            gpus = float(any(node.gpus for node in self.nodes)) if asked.gpus is None else asked.gpus
        workers = (asked.workers or max(1, int(gpus))) if job.grouped else 1
        hosts = [node for node in self.nodes if node.cpus and (node.gpus or not gpus)] or self.nodes
        cpus = 1
        if job.grouped and not gpus and workers == 1:
            share = int(Amount.total(self.nodes).cpus // self.breadth)
            cpus = max(1, min(share, MAX_DEFAULT_CPUS, *(int(node.cpus) for node in hosts)))
        memory = asked.memory or _model_memory(step, gpus) or min(DEFAULT_MEMORY, max(node.memory for node in hosts))
        booking = Booking(Amount(asked.cpus or cpus, min(1.0, gpus), memory), workers)
        if not booking.fits(self.nodes):
            nodes = "; ".join(f"{count} with {node}" for node, count in Counter(self.nodes).items())
            raise InputError(
                f"'{step.label}' asks for {workers} x {booking.each}, which the nodes cannot give ({nodes}). "
                + ("Lower its `resources`." if asked.memory or not _model_memory(step, gpus) else TOO_LARGE)
            )
        return booking


def _model_memory(step: Step, gpus: float) -> float:
    """For a step that loads pretrained models, or else zero.

    A CPU holds the weights twice, once laid out for its kernels. Full training adds gradients, Adam's two moments and
    the best weights. For a GPU they only pass through the host.
    """
    sizes = [need.gigabytes for need in step.needs if step.job.neural]
    weights = max(sizes, default=0.0) if step.job.grouped else sum(sizes)  # Training also names its tokeniser's member.
    trains_all = step.job.grouped and not any(need.is_adapted for need in step.needs)
    return weights and DEFAULT_MEMORY + weights * ((0.5 if gpus else 2) + (1 if gpus else 5) * trains_all)


def breadth(steps: Iterable[Step]) -> int:
    """The most long computations that stand equally deep in a plan, whose steps come in order."""
    depths: dict[str, int] = {}
    counts: Counter[int] = Counter()
    for step in steps:
        depths[step.key] = max((depths[need.key] for need in step.needs), default=0) + step.job.grouped
        counts[depths[step.key]] += step.job.grouped
    return max([1, *counts.values()])
