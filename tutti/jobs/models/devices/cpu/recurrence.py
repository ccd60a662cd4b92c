"""Gradients of what every step of a recurrence reads, taken once for all the steps.

Left to autograd, each step would make a gradient as large as the weights or the whole source, and add it to the last.
So each step takes a dummy number as an input, whose own pullback runs after all of theirs.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.kernels import additive_attention
from tutti.jobs.kernels.simd import LANES
from tutti.jobs.models.autograd import with_gradient
from tutti.jobs.models.devices.cpu.attention import arrays
from tutti.jobs.models.devices.cpu.linear import INTEGERS, Multiplier
from tutti.jobs.models.native.attention import AdditiveAttention, Reader
from tutti.jobs.models.native.layers import EveryStep
from tutti.jobs.models.packed import Packed


class LaidOutOnce(EveryStep):
    def forward(self, linear: Any) -> Any:
        if not (isinstance(linear, nn.Linear) and linear.bias is None and INTEGERS.get()):
            return linear
        forth, back = Multiplier(linear.weight.T, integers=True), Multiplier(linear.weight, integers=True)
        calls: list[tuple[Tensor, Tensor]] = []

        def after_steps(_: Tensor) -> list[Tensor]:
            inputs, slopes = map(torch.cat, zip(*calls, strict=True))
            calls.clear()
            return [Multiplier(inputs, integers=True)(slopes.T)]

        def pullback(x: Tensor, to_out: Tensor) -> tuple[Tensor, None]:
            calls.append((x.detach(), to_out))
            return back(to_out), None

        dummy = with_gradient(torch.zeros(()), [linear.weight], after_steps)
        return lambda x: with_gradient(forth(x), (x, dummy), partial(pullback, x))


class KernelAdditiveAttention(AdditiveAttention):
    def forward(self, source: Packed, keys: Tensor, values: Tensor, energy: Tensor) -> Reader:
        if keys.dtype != torch.float32 or keys.shape[1] % LANES:
            return super().forward(source, keys, values, energy)
        sums = [torch.zeros_like(each) for each in (keys, values, energy) if torch.is_grad_enabled()]
        dummy = with_gradient(torch.zeros(()), (keys, values, energy), lambda _: sums)
        memory, totals = arrays(keys, values, energy), arrays(*sums)

        def pullback(inputs: Any, to_out: Tensor) -> tuple[Tensor, None]:
            to_query = to_out.new_zeros(len(to_out), keys.shape[1])
            additive_attention.backward(inputs, to_out.contiguous().numpy(), to_query.numpy(), *totals)
            return to_query, None

        def read(query: Tensor, sentences: Tensor) -> Tensor:
            out = query.new_empty(len(query), values.shape[1])
            weights = np.empty((len(query), source.longest + LANES), np.float32)
            inputs = *memory, source.offsets, *arrays(query, sentences.contiguous()), weights
            additive_attention.forward(inputs, out.numpy())
            return with_gradient(out, (query, dummy), partial(pullback, inputs))

        return read
