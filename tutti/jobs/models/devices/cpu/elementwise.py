"""Dropout, ReLU and rotary positions."""

from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.kernels.dropout import drop
from tutti.jobs.kernels.rotary import rotate
from tutti.jobs.models.autograd import with_gradient
from tutti.jobs.models.native.layers import Dropout, Rotary

GENERATOR: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)
"""Gives this thread's masks. Threads that shared torch's generator would draw in no fixed order."""


class HashedDropout(Dropout):
    """Torch's own takes thirty times as long as an addition, so a hash makes the mask."""

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        if not (self.training and self.p and values.dtype == torch.float32):
            return super().forward(values, residual)
        rng = GENERATOR.get()
        seed = int(rng.integers(1 << 32) if rng else torch.randint(1 << 32, ()))
        rate, adds = self.p, residual is not None
        # The mask is not stored: the backward pass makes it again from the seed.
        return with_gradient(
            _dropped(values, residual, rate, seed),
            (values, residual),
            lambda to_out: (_dropped(to_out, None, rate, seed), to_out if adds else None),
        )


def _dropped(values: Tensor, residual: Tensor | None, rate: float, seed: int) -> Tensor:
    result = values.new_empty(values.shape)
    added = None if residual is None else residual.detach().numpy().ravel()
    drop(values.detach().numpy().ravel(), added, rate, seed, result.numpy().ravel())
    return result


class KernelRotary(Rotary):
    """It overwrites what it is given, which a linear layer's gradient does not need."""

    def forward(self, projected: Tensor, turns: Tensor) -> tuple[Tensor, ...]:
        if projected.dtype != torch.float32:
            return super().forward(projected, turns)

        def turned(values: Tensor, sign: int) -> Tensor:
            rotate((values := values.detach().contiguous()).numpy(), turns.numpy(), sign)
            return values

        return with_gradient(turned(projected, 1), [projected], lambda to_out: [turned(to_out, -1)]).unbind(1)


class SignReLU(nn.ReLU):
    """On some processors torch's own gradient takes ten times as long as a multiplication."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.inplace and values.requires_grad):
            return super().forward(values)
        rectified = values.detach().relu_()
        return with_gradient(rectified.detach(), [values], lambda to_out: [rectified.sign().mul_(to_out)])
