"""The graph of steps, and the keys that name them.

A step's key is known before it runs, and so is the folder that it will publish. Planning code therefore passes plain
paths around: one inside the store makes a dependency, and any other is an outside file, known by its contents.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from tutti.jobs.settings import UNKEYED, Settings
from tutti.orchestrator.store.migration import Format1Members, keeping
from tutti.orchestrator.store.steps import Store, step_key


@dataclass(frozen=True)
class Job:
    kind: str
    function: str
    """As `module:name`, so that planning imports no torch."""
    version: int = 1
    """Raised by hand when a default or the output changes."""
    neural: bool = False
    """Whether it runs a neural model, and so takes a GPU when the cluster has any."""
    grouped: bool = False
    """Whether it is one long computation, which can use several cores or a group of workers with ranks."""
    keeps_checkpoints: bool = False
    """Whether it takes `needed_checkpoints`, which is no part of its key."""


class Resources(Settings):
    """What a step holds while it runs. Changing these reruns nothing."""

    cpus: PositiveInt | None = None
    """Cores for each worker. By default one, or for training an equal share of the cores among all members."""
    gpus: NonNegativeFloat | None = None
    """GPUs. A fraction shares one, and more than one trains data-parallel. By default one, if the cluster has any."""
    workers: PositiveInt | None = None
    """Data-parallel workers for training. On GPUs there is one for each card."""
    memory: PositiveFloat | None = None
    """Memory for each worker, in GB."""

    @model_validator(mode="after")
    def _one_gpu_for_each_worker(self) -> Self:
        """NCCL refuses two ranks on one card, and a worker has no use for a second card."""
        if self.gpus and self.gpus > 1 and not self.gpus.is_integer():
            raise ValueError(f"Above 1, `gpus` is a whole number, not {self.gpus:g}: each worker has a card to itself.")
        if self.gpus and self.workers and self.workers != max(1, self.gpus):
            raise ValueError(
                f"Each worker has a card to itself, and `gpus` counts those of all workers. Write `gpus: "
                f"{self.workers}` for `workers: {self.workers}`, or leave `workers` out for `gpus: {self.gpus:g}`."
            )
        return self


DEFAULT_RESOURCES = Resources()


@dataclass(eq=False)
class Step:
    key: str
    job: Job
    label: str
    arguments: dict[str, Any]
    identity: dict[str, Any]
    """The arguments as the key saw them."""
    needs: list["Step"]
    resources: Resources
    cost: float
    """A guess at its seconds on one core, which only orders the work."""
    order: int
    """Its place in the graph, which is after those that it needs."""
    group: str = ""
    """The name in the file of the system that first asked for it."""
    checkpoints: int = 0
    """The fewest checkpoints of its `member` that will do. If any, it takes `usable_checkpoints`, which is unkeyed."""
    wanted_checkpoints: int = 0
    """A larger number that would serve it better. The member keeps that many, but is not trained again for them."""
    gigabytes: float = 0.0
    """Of the weights that it leaves, in float32, where that is known. Steps that load them need the memory."""
    is_adapted: bool = False
    """Whether training them further changes only a LoRA adapter."""

    @property
    def member(self) -> "Step":
        return next(need for need in self.needs if need.key == self.arguments["member"].name)


@dataclass
class Graph:
    store: Store
    steps: dict[str, Step] = field(default_factory=dict)

    @cached_property
    def format_1(self) -> Format1Members:
        return Format1Members.of(self.store)

    def add(
        self,
        job: Job,
        label: str,
        /,
        *,
        resources: Resources | None = None,
        cost: float = 1.0,
        group: str = "",
        checkpoints: int = 0,
        **arguments: Any,
    ) -> Path:
        """Plan `job(work, **arguments)`, unless an equal step is planned already, and return its future folder."""
        needs: dict[str, Step] = {}
        identity = self._identity(arguments, needs)
        key = (self.format_1.key if job.keeps_checkpoints else step_key)(job.kind, job.version, identity)
        if key not in self.steps:
            resources = resources or DEFAULT_RESOURCES
            self.steps[key] = Step(
                key,
                job,
                label,
                arguments,
                identity,
                [*needs.values()],
                resources,
                cost,
                len(self.steps),
                group,
                checkpoints,
            )
        return self.store.folder(key)

    def step_of(self, path: Path) -> Step | None:
        """The step whose folder holds `path`."""
        return self.steps.get(self.store.key_of(path) or "")

    def first_key(self, path: Path, count: int | None = None) -> str:
        """The key that the step of `path` had at version 1 of its job, and of the decoding that it reads.

        `count` is the `keep_checkpoints` that format 1 had in the key of the member.
        """
        step = self.step_of(path)
        assert step is not None
        identity = json.dumps(step.identity)
        for need in step.needs:
            if need.job.kind == "decode":
                identity = identity.replace(need.key, self.first_key(self.store.folder(need.key), count))
            elif need.job.keeps_checkpoints and count is not None:
                then = step_key(need.job.kind, need.job.version, keeping(need.identity, count))
                identity = identity.replace(need.key, then)
        return step_key(step.job.kind, 1, json.loads(identity))

    def closure(self, paths: Iterable[Path]) -> list[Step]:
        """The steps that make these paths and all that they need, each after its own needs."""
        found: set[Step] = set()
        pending = list(filter(None, map(self.step_of, paths)))
        while pending:
            if (step := pending.pop()) not in found:
                found.add(step)
                pending += step.needs
        return sorted(found, key=lambda step: step.order)

    def _identity(self, value: Any, needs: dict[str, Step]) -> Any:
        match value:
            case Path() if step := self.step_of(value):
                needs[step.key] = step
                return f"step:{step.key}{str(value).rpartition(step.key)[2]}"
            case Path():
                return f"file:{self.store.digest(value)}"
            case BaseModel():
                return dict(self._differences(value, needs))
            case dict():
                return {name: self._identity(item, needs) for name, item in value.items()}
            case list() | tuple():
                return [self._identity(item, needs) for item in value]
        return value

    def _differences(self, settings: BaseModel, needs: dict[str, Step]) -> Iterator[tuple[str, Any]]:
        for name, info in type(settings).model_fields.items():
            value = getattr(settings, name)
            if name == "kind":
                yield name, value
            elif value != info.default and UNKEYED not in info.metadata:
                identity = self._identity(value, needs)
                if identity != self._identity(info.default, {}):  # They may differ only in what is unkeyed.
                    yield name, identity
