"""Matrix multiplication in training, of 16-bit integers where they are faster. Sums stay in float32."""

from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.kernels.matmul import Factor, left_factor, multiply, right_factor
from tutti.jobs.kernels.simd import has
from tutti.jobs.models.autograd import with_gradient

INTEGERS = ContextVar("integers", default=False)
"""Whether this thread's forward pass multiplies them."""


def has_fast_integers() -> bool:
    """On ARM, and with AVX-512 but no VNNI, they are no faster than float32."""
    return has("avx512vnni" if has("avx512f") else "avx2")


def gains_by_integers() -> bool:
    """The kernel has one thread."""
    return torch.get_num_threads() == 1 and has_fast_integers()


class Multiplier:
    """The right side of several products, laid out once. It takes no part in autograd."""

    def __init__(self, matrix: Tensor, integers: bool) -> None:
        self.matrix = matrix.detach()
        self.factor = right_factor(self.matrix.numpy().T) if integers else None

    def __call__(self, left: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor:
        """`left @ matrix`, written or added to a contiguous `out`."""
        out = left.new_empty(len(left), self.matrix.shape[1]) if out is None else out
        if self.factor is None:
            return out.addmm_(left, self.matrix, beta=int(add))
        _into(out.numpy(), left.detach().numpy(), self.factor, out.numpy() if add else None)
        return out


def multiply_stacks(left: Tensor, right: Tensor, start: Tensor | None, beta: float, alpha: float) -> Tensor:
    out = left.new_empty(len(left), left.shape[1], right.shape[2])
    starts = [None] * len(out) if start is None else start.contiguous().numpy()
    for each, one, other, first in zip(out.numpy(), left.numpy(), right.numpy(), starts, strict=True):
        _into(each, one, right_factor(other.T), first, beta, alpha)
    return out


def _into(out: Any, left: Any, right: Factor, start: Any, beta: float = 1, alpha: float = 1) -> None:
    start = np.zeros((1, out.shape[1]), np.float32) if start is None else start
    multiply(left_factor(left), right, start, out, beta, alpha)


class IntegerLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if not INTEGERS.get():
            return super().forward(x)
        rows, weight = x.flatten(0, -2), self.weight

        def pullback(to_out: Tensor) -> tuple[Tensor, Tensor | None]:
            to_weight = Multiplier(rows, integers=True)(to_out.T) if weight.requires_grad else None
            return Multiplier(weight, integers=True)(to_out), to_weight

        out = with_gradient(Multiplier(weight.T, integers=True)(rows), (rows, weight), pullback)
        out = out if x.ndim == 2 else out.view(*x.shape[:-1], -1)
        return out if self.bias is None else out + self.bias
