"""ReLU. On some CPUs torch's own gradient of it takes ten times as long as a multiplication."""

from typing import Any

import torch
from torch import Tensor


def relu_(values: Tensor) -> Tensor:
    if not (values.is_cpu and values.requires_grad):
        return values.relu_()
    rectified: Tensor = _Relu.apply(values)  # type: ignore[no-untyped-call]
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
