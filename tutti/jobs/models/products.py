"""Matrix products in training, with 16-bit operands where the hardware is faster for them. Sums stay in float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.models.cpu_products import Factor, left_factor, multiply, right_factor
from tutti.jobs.simd import has

_INTEGERS = ContextVar("integers", default=False)


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def gains_by_integers() -> bool:
    """The kernel has one thread. On ARM, and with AVX-512 but no VNNI, integers are no faster than float32."""
    return torch.get_num_threads() == 1 and has("avx512vnni" if has("avx512f") else "avx2")


@contextmanager
def mixed_precision(device: torch.device, enabled: bool) -> Iterator[None]:
    """In this thread, multiply bfloat16 on a GPU and 16-bit integers on a CPU."""
    token = _INTEGERS.set(enabled and device.type == "cpu" and gains_by_integers())
    try:
        with torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_bfloat16(device)):
            yield
    finally:
        _INTEGERS.reset(token)


def in_integers(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and _INTEGERS.get()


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


def batch_product(
    left: Tensor, right: Tensor, start: Tensor | None = None, beta: float = 1, alpha: float = 1
) -> Tensor:
    """`beta * start + alpha * left @ right`, for stacks of matrices."""
    if not in_integers(left):
        return left @ right if start is None else torch.baddbmm(start, left, right, beta=beta, alpha=alpha)
    out = left.new_empty(len(left), left.shape[1], right.shape[2])
    starts = [None] * len(out) if start is None else start.contiguous().numpy()
    for each, one, other, first in zip(out.numpy(), left.numpy(), right.numpy(), starts, strict=True):
        _into(each, one, right_factor(other.T), first, beta, alpha)
    return out


def _into(out: Any, left: Any, right: Factor, start: Any, beta: float = 1, alpha: float = 1) -> None:
    start = np.zeros((1, out.shape[1]), np.float32) if start is None else start
    multiply(left_factor(left), right, start, out, beta, alpha)


class Linear(nn.Linear):
    """Without a bias."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if not in_integers(x):
            return super().forward(x)
        out: Tensor = _IntegerLinear.apply(x, self.weight)  # type: ignore[no-untyped-call]
        return out


class _IntegerLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return Multiplier(weight.T, integers=True)(x)

    @staticmethod
    def backward(ctx: Any, to_out: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        return Multiplier(weight, integers=True)(to_out), Multiplier(x, integers=True)(to_out.T)
