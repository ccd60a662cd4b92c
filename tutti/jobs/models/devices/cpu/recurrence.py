"""Gradients of what every step of a recurrence reads, taken once for all the steps.

Left to autograd, each step would make a gradient as large as the weights or the whole source, and add it to the last.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.kernels import additive_attention
from tutti.jobs.kernels.simd import LANES
from tutti.jobs.models.devices.cpu.attention import arrays
from tutti.jobs.models.devices.cpu.linear import INTEGERS, Multiplier
from tutti.jobs.models.native.attention import AdditiveAttention, Reader
from tutti.jobs.models.native.layers import EveryStep
from tutti.jobs.models.packed import Packed


class _AfterSteps(torch.autograd.Function):
    """Gives a number for each step to take as an input, so that `gradients` is called after their backward passes."""

    @staticmethod
    def forward(ctx: Any, gradients: Callable[[], Sequence[Tensor]], *shared: Tensor) -> Tensor:
        ctx.gradients = gradients
        return torch.zeros(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.gradients()


class LaidOutOnce(EveryStep):
    def forward(self, linear: Any) -> Any:
        if not (isinstance(linear, nn.Linear) and linear.bias is None and INTEGERS.get()):
            return linear
        forth, back = Multiplier(linear.weight.T, integers=True), Multiplier(linear.weight, integers=True)
        calls: list[tuple[Tensor, Tensor]] = []

        def gradients() -> list[Tensor]:
            inputs, slopes = map(torch.cat, zip(*calls, strict=True))
            calls.clear()
            return [Multiplier(inputs, integers=True)(slopes.T)]

        number = _AfterSteps.apply(gradients, linear.weight)
        return lambda x: _Product.apply(x, number, forth, back, calls)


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


class KernelAdditiveAttention(AdditiveAttention):
    def forward(self, source: Packed, keys: Tensor, values: Tensor, energy: Tensor) -> Reader:
        if keys.dtype != torch.float32 or keys.shape[1] % LANES:
            return super().forward(source, keys, values, energy)
        sums = [torch.zeros_like(each) for each in (keys, values, energy) if torch.is_grad_enabled()]
        number = _AfterSteps.apply(lambda: sums, keys, values, energy)
        return partial(_Read.apply, number, source, arrays(keys, values, energy), arrays(*sums))


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, _: Tensor, source: Packed, memory: Any, sums: Any, query: Tensor, sentences: Tensor
    ) -> Tensor:
        out = query.new_empty(len(query), memory[1].shape[1])
        weights = np.empty((len(query), source.longest + LANES), np.float32)
        ctx.inputs, ctx.sums = (*memory, source.offsets, *arrays(query, sentences.contiguous()), weights), sums
        additive_attention.forward(ctx.inputs, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, to_out: Tensor) -> tuple[Tensor | None, ...]:
        to_query = to_out.new_zeros(len(to_out), ctx.sums[0].shape[1])
        additive_attention.backward(ctx.inputs, to_out.contiguous().numpy(), to_query.numpy(), *ctx.sums)
        return None, None, None, None, to_query, None
