"""Gradients that are written by hand."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Pullback = Callable[[Tensor], Sequence[Tensor | None]]


def with_gradient(result: Tensor, inputs: Sequence[Tensor | None], pullback: Pullback) -> Tensor:
    """For a result that was computed outside autograd. `pullback` takes its gradient and gives that of each input."""
    return _ByHand.apply([result], pullback, *inputs) if torch.is_grad_enabled() else result


class _ByHand(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: list[Tensor], pullback: Pullback, *_: Tensor | None) -> Tensor:
        ctx.pullback = [pullback]
        return result[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.pullback.pop()(gradient)  # What the pullback holds is freed as the pass goes on.
