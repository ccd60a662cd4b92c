"""Gradients of what every step of a recurrence reads, taken once for all the steps.

Left to autograd, each step would make a gradient as large as the weights or the whole source, and add it to the last.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tutti.jobs.models.products import Multiplier, in_integers


def receipt(gradients: Callable[[], Sequence[Tensor]], *shared: Tensor) -> Tensor:
    """A number for each step to take as an input, so that `gradients` is called only after their backward passes."""
    number: Tensor = _Receipt.apply(gradients, *shared)  # type: ignore[no-untyped-call]
    return number


class _Receipt(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradients: Callable[[], Sequence[Tensor]], *shared: Tensor) -> Tensor:
        ctx.gradients = gradients
        return torch.zeros(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.gradients()


def repeated(linear: nn.Module) -> Callable[[Tensor], Tensor]:
    """A layer without a bias, for many calls in one pass. Its weights are laid out once."""
    if not (isinstance(linear, nn.Linear) and in_integers(linear.weight)):
        return linear
    forth, back = Multiplier(linear.weight.T, integers=True), Multiplier(linear.weight, integers=True)
    calls: list[tuple[Tensor, Tensor]] = []

    def gradients() -> list[Tensor]:
        inputs, slopes = map(torch.cat, zip(*calls, strict=True))
        calls.clear()
        return [Multiplier(inputs, integers=True)(slopes.T)]

    number = receipt(gradients, linear.weight)
    return lambda x: _Product.apply(x, number, forth, back, calls)  # type: ignore[no-untyped-call]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, _: Tensor, forth: Multiplier, back: Multiplier, calls: list[Any]) -> Tensor:
        ctx.save_for_backward(x)
        ctx.back, ctx.calls = back, calls
        return forth(x)

    @staticmethod
    def backward(ctx: Any, to_out: Tensor) -> tuple[Tensor | None, ...]:
        ctx.calls.append((ctx.saved_tensors[0].detach(), to_out))
        return ctx.back(to_out), None, None, None, None
