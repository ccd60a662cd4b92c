"""Dropout and ReLU."""

from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.kernels.dropout import drop
from tutti.jobs.models.native.layers import Dropout

GENERATOR: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)
"""Gives this thread's masks. Threads that shared torch's generator would draw in no fixed order."""


class HashedDropout(Dropout):
    """Torch's own takes thirty times as long as an addition, so a hash makes the mask."""

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        if not (self.training and self.p and values.dtype == torch.float32):
            return super().forward(values, residual)
        rng = GENERATOR.get()
        seed = int(rng.integers(1 << 32) if rng else torch.randint(1 << 32, ()))
        dropped: Tensor = _Dropout.apply(values, residual, self.p, seed)
        return dropped


class _Dropout(torch.autograd.Function):
    """The mask is not stored: the backward pass makes it again from the seed."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, residual: Tensor | None, rate: float, seed: int) -> Tensor:
        ctx.rate, ctx.seed = rate, seed
        return _dropped(values, residual, rate, seed)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _dropped(gradient, None, ctx.rate, ctx.seed), gradient if ctx.needs_input_grad[1] else None, None, None


def _dropped(values: Tensor, residual: Tensor | None, rate: float, seed: int) -> Tensor:
    result = values.new_empty(values.shape)
    added = None if residual is None else residual.detach().numpy().ravel()
    drop(values.detach().numpy().ravel(), added, rate, seed, result.numpy().ravel())
    return result


class SignReLU(nn.ReLU):
    """On some processors torch's own gradient takes ten times as long as a multiplication."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.inplace and values.requires_grad):
            return super().forward(values)
        rectified: Tensor = _Relu.apply(values)
        return rectified


class _Relu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.mark_dirty(values)
        ctx.save_for_backward(values.relu_())
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        rectified: Tensor = ctx.saved_tensors[0]
        return rectified.sign().mul_(gradient)
