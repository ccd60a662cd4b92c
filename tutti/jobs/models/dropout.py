"""Dropout. Torch's own takes thirty times as long as an addition on a CPU, so there a hash makes the mask."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit, uint32
from numpy.typing import NDArray
from torch import Tensor

_GENERATOR: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Draw this thread's masks from `rng`. Threads that shared torch's generator would draw in no fixed order."""
    token = _GENERATOR.set(rng)
    try:
        yield
    finally:
        _GENERATOR.reset(token)


def dropout(values: Tensor, rate: float, residual: Tensor | None = None) -> Tensor:
    """`residual + dropout(values)`."""
    if rate and values.is_cpu and values.dtype == torch.float32:
        rng = _GENERATOR.get()
        seed = int(rng.integers(1 << 32) if rng else torch.randint(1 << 32, ()))
        dropped: Tensor = _Dropout.apply(values, residual, rate, seed)  # type: ignore[no-untyped-call]
        return dropped
    values = F.dropout(values, rate) if rate else values
    return values if residual is None else residual + values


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
    _drop(values.detach().numpy().ravel(), added, rate, seed, result.numpy().ravel())
    return result


@njit(cache=True, nogil=True, fastmath=True)
def _drop(
    values: NDArray[np.float32], residual: NDArray[np.float32] | None, rate: float, seed: int, out: NDArray[np.float32]
) -> None:
    threshold, scale = uint32(int(rate * 2**32)), np.float32(1 / (1 - rate))
    for index in range(len(values)):
        bits = uint32(uint32(index) * uint32(0x9E3779B9) + uint32(seed))  # Mixed as in MurmurHash3's last step.
        bits = uint32(uint32(bits ^ (bits >> uint32(16))) * uint32(0x85EBCA6B))
        bits = uint32(uint32(bits ^ (bits >> uint32(13))) * uint32(0xC2B2AE35))
        kept = values[index] * (scale if bits >= threshold else np.float32(0))
        out[index] = kept if residual is None else residual[index] + kept
