"""The gradient of a batch, summed over workers, passes and threads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.errors import JobError
from tutti.jobs.models.batching import Threads
from tutti.jobs.models.member import Member
from tutti.jobs.models.memory import is_out_of_memory
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.training.reduction import GradientSum
from tutti.jobs.work import Work

Curves = Mapping[str, Tensor | float]

THREAD_TOKENS = 200
"""With fewer tokens than this, a thread would mostly wait for the interpreter."""
FIRST_SCALE, LEAST_SCALE, SCALE_GROWS_EVERY = 2.0**16, 2.0**-4, 1000
"""Of the loss in float16. What overflows even at the least scale is a run that has diverged."""
UNCOMPILED = "The layers could not be compiled, so training is slower."


class TrainingLoss(Protocol):
    """What is minimised: the sum of `loss` over a batch's parts, divided by the batch's `count`.

    On a CPU several parts are taken at once, in threads, so `loss` must not draw from torch's own generator.
    """

    def count(self, batch: Batch) -> float: ...

    def loss(self, batch: Batch) -> tuple[Tensor, Curves]:
        """The summed loss, and sums that are logged as curves once they are divided by the count."""


class Gradients(AbstractContextManager["Gradients"]):
    def __init__(self, work: Work, member: Member, objective: TrainingLoss, recipe: Recipe) -> None:
        self.work, self.objective, self.recipe = work, objective, recipe
        self.network, self.device, self.weights = member.network, member.device, list(member.parameters())
        self.sum = GradientSum(self.weights, work.group)
        self.flat, self.of = self.sum.flat, dict(zip(self.weights, self.sum.views, strict=True))
        self.part_tokens = recipe.part_tokens
        self.threads = Threads(self.device.threads)
        self.scales = recipe.mixed_precision and self.device.rough_dtype == torch.float16
        self.scale = FIRST_SCALE if self.scales else 1.0

    def __exit__(self, *_: object) -> None:
        self.threads.close()

    def compute(self, batch: Batch, update: int) -> Curves:
        """Fill `flat` with the gradient of the whole batch's mean loss, and return this worker's sums.

        In float16 the loss is scaled up (Micikevicius et al. 2018). After an overflow the batch is taken again with
        half the scale, so no update is lost. All workers see the same sum, and so agree.
        """
        curves = self._compute(batch, update)
        if self.scales:
            while self.scale > LEAST_SCALE and not self.flat.sum().isfinite():
                self.scale /= 2
                curves = self._compute(batch, update)
            self.flat.div_(self.scale)
            self.scale *= 1 if update % SCALE_GROWS_EVERY else 2
        return curves

    def clip(self) -> Tensor:
        """Returns the norm before clipping."""
        norm = (
            torch.stack([part.dot(part) for part in self.flat.split(1 << 30)]).sum().sqrt()
        )  # BLAS counts in 32 bits.
        if self.recipe.clip:
            self.flat.mul_((self.recipe.clip / norm).clamp(max=1))
        return norm

    def _compute(self, batch: Batch, update: int) -> Curves:
        group = self.work.group
        shares = batch.split(group.size)[group.rank : group.rank + 1]
        while True:
            parts = [part for share in shares for part in share.within(self.part_tokens, self.recipe.accumulation)]
            try:
                curves = self._accumulate(parts, self.objective.count(batch) / self.scale, update)
            except Exception as error:
                self._recover(error, parts)
            else:
                self.sum.finish()
                return curves

    def _accumulate(self, parts: Sequence[Batch], count: float, update: int) -> Curves:
        rng = np.random.default_rng([self.recipe.seed, update, self.work.group.rank])
        self.device.seed(int(rng.integers(1 << 63)))
        self.sum.zero()
        totals: dict[str, Tensor | float] = defaultdict(float)
        for part in parts:
            pieces = part.split(max(1, min(self.threads.count, part.tokens // THREAD_TOKENS)))
            run = partial(self._differentiate, count=count, last=part is parts[-1] and len(pieces) == 1)
            tasks = [partial(run, *each) for each in zip(pieces, rng.spawn(len(pieces)), strict=True)]
            for gradients, curves in self.threads.run(tasks):
                self.sum.add(gradients)
                for name, value in curves.items():
                    totals[name] += value
        return totals

    def _differentiate(
        self, piece: Batch, rng: np.random.Generator, count: float, last: bool
    ) -> tuple[Sequence[Tensor], Curves]:
        with self.device.training(self.recipe.mixed_precision, rng):
            loss, curves = self.objective.loss(piece)
        # A curve that kept its graph would keep this pass's buffers through the next.
        curves = {name: value.detach() if isinstance(value, Tensor) else value for name, value in curves.items()}
        with self.sum.sending() if last else nullcontext():
            return torch.autograd.grad(loss / count, self.weights, materialize_grads=True), curves

    def _recover(self, error: Exception, parts: Sequence[Batch]) -> None:
        if is_out_of_memory(error):
            if all(len(part) == 1 for part in parts):
                advice = "Lower max_length, MRT's pass_tokens or the model's size."
                raise JobError(f"Even one sentence does not fit in memory. {advice}")
            self.part_tokens = max(1, min(self.part_tokens, max(int(part.sizes.sum()) for part in parts)) // 2)
            self.work.note(f"Out of memory: batches are now taken in passes of {self.part_tokens:,} tokens.")
        elif self.device.stop_compiling(self.network, error):
            self.work.note(f"{UNCOMPILED} The compiler said: {' '.join(str(error).split()):.200}")
        else:
            raise error
