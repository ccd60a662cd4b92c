"""The gradient of a batch, summed over workers, passes and threads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.errors import JobError
from tutti.jobs.models.member import Member
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.ranks import add_up
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.training.threads import Threads
from tutti.jobs.work import Work

Curves = Mapping[str, Tensor | float]

THREAD_TOKENS = 200
"""With fewer tokens than this, a thread would mostly wait for the interpreter."""


class TrainingLoss(Protocol):
    """What is minimised: the sum of `loss` over a batch's parts, divided by the batch's `count`.

    On a CPU several parts are taken at once, in threads, so `loss` must not draw from torch's own generator.
    """

    def count(self, batch: Batch) -> float: ...

    def loss(self, batch: Batch) -> tuple[Tensor, Curves]:
        """The summed loss, and sums that are logged as curves once they are divided by the count."""


class Gradients(AbstractContextManager["Gradients"]):
    """One flat tensor holds them all, so that reducing and clipping are one call each."""

    def __init__(self, work: Work, member: Member, objective: TrainingLoss, recipe: Recipe) -> None:
        self.work, self.objective, self.recipe, self.device = work, objective, recipe, member.device
        self.weights = list(member.parameters())
        sizes = [weight.numel() for weight in self.weights]
        self.flat = self.weights[0].new_zeros(sum(sizes))
        views = zip(self.weights, self.flat.split(sizes), strict=True)
        self.of: dict[Tensor, Tensor] = {weight: view.view_as(weight) for weight, view in views}
        self.part_tokens = recipe.part_tokens
        self.threads = Threads(self.device.threads)

    def __exit__(self, *_: object) -> None:
        self.threads.close()

    def compute(self, batch: Batch, update: int) -> Curves:
        """Fill `flat` with the gradient of the whole batch's mean loss, and return this worker's sums."""
        group = self.work.group
        shares = batch.split(group.size)[group.rank : group.rank + 1]
        while True:
            parts = [part for share in shares for part in share.within(self.part_tokens, self.recipe.accumulation)]
            try:
                curves = self._accumulate(parts, self.objective.count(batch), update)
            except (MemoryError, RuntimeError) as error:
                if not _out_of_memory(error):
                    raise
                self._shrink(parts)
            else:
                add_up(self.flat, group)
                return curves

    def clip(self) -> Tensor:
        """Returns the norm before clipping."""
        norm = self.flat.dot(self.flat).sqrt()
        if self.recipe.clip:
            self.flat.mul_((self.recipe.clip / norm).clamp(max=1))
        return norm

    def _accumulate(self, parts: Sequence[Batch], count: float, update: int) -> Curves:
        rng = np.random.default_rng([self.recipe.seed, update, self.work.group.rank])
        self.device.seed(int(rng.integers(1 << 63)))
        self.flat.zero_()
        totals: dict[str, Tensor | float] = defaultdict(float)
        for part in parts:
            for gradients, curves in self._differentiate(part, count, rng):
                torch._foreach_add_(list(self.of.values()), list(gradients))
                for name, value in curves.items():
                    totals[name] += value
        return totals

    def _differentiate(
        self, part: Batch, count: float, rng: np.random.Generator
    ) -> list[tuple[Sequence[Tensor], Curves]]:
        pieces = part.split(max(1, min(self.threads.count, part.tokens // THREAD_TOKENS)))

        def run(piece: Batch, rng: np.random.Generator) -> tuple[Sequence[Tensor], Curves]:
            with self.device.training(self.recipe.mixed_precision, rng):
                loss, curves = self.objective.loss(piece)
            # A curve that kept its graph would keep this pass's buffers through the next.
            curves = {name: value.detach() if isinstance(value, Tensor) else value for name, value in curves.items()}
            return torch.autograd.grad(loss / count, self.weights, materialize_grads=True), curves

        return self.threads.run([partial(run, *each) for each in zip(pieces, rng.spawn(len(pieces)), strict=True)])

    def _shrink(self, parts: Sequence[Batch]) -> None:
        if all(len(part) == 1 for part in parts):
            raise JobError(
                "Even one sentence does not fit in memory. Lower max_length, MRT's pass_tokens or the model's size."
            )
        self.part_tokens = max(1, min(self.part_tokens, max(int(part.sizes.sum()) for part in parts)) // 2)
        self.work.note(f"Out of memory: batches are now taken in passes of {self.part_tokens:,} tokens.")


def _out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)
