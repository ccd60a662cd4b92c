"""The token loss of a linear output layer, taken together with its gradient so that the logits are never all held."""

from collections.abc import Callable
from typing import Any, Protocol, TypeGuard

import torch
from torch import Tensor, nn


class Product(Protocol):
    """Multiplies by one matrix, outside autograd."""

    matrix: Tensor

    def __call__(self, left: Tensor, out: Tensor, add: bool = False) -> Tensor:
        """`left @ matrix`, written or added to a contiguous `out`."""


def is_plain_linear(output: nn.Module) -> TypeGuard[nn.Linear]:
    """Whether the fused losses can take this output layer: a float32 matrix with no bias."""
    linear = isinstance(output, nn.Linear) and output.bias is None
    return linear and all(weight.dtype == torch.float32 for weight in output.parameters())


class CrossEntropy(torch.autograd.Function):
    """The summed loss of the logits `states @ weight.T`, with and without smoothing, `rows` at a time.

    The gradient at the logits is `softmax - (1 - smoothing) * onehot - smoothing / vocabulary`. Its last term is the
    same everywhere, so it is applied to the small products and never to the logits.
    """

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        labels: Tensor,
        smoothing: float,
        times: Callable[[Tensor], Product],
        rows: int,
        differentiate: bool,
    ) -> tuple[Tensor, Tensor]:
        trains_weight = differentiate and weight.requires_grad
        to_states, to_weight = torch.empty_like(states), torch.empty_like(weight if trains_weight else weight[:0])
        forth, back = times(weight.T), times(weight)
        buffer, hits = states.new_empty(min(rows, len(states)), len(weight)), []
        for start in range(0, len(states), rows):
            chunk, wanted = states[start : start + rows], labels[start : start + rows, None]
            logits = forth(chunk, buffer[: len(chunk)])
            probabilities = torch.softmax(logits, 1, out=logits)
            hits.append(probabilities.gather(1, wanted))
            if differentiate:
                errors = probabilities.scatter_(1, wanted, hits[-1] - (1 - smoothing)).to(back.matrix.dtype)
                back(errors, to_states[start : start + rows])
            if trains_weight:
                times(chunk)(errors.T, to_weight, add=start > 0)
        plain, mean = -torch.cat(hits).clamp_min(1e-37).log().sum(), weight.mean(0)
        if differentiate:
            ctx.save_for_backward(to_states - smoothing * mean, to_weight.sub_(smoothing / len(weight) * states.sum(0)))
        ctx.mark_non_differentiable(plain)
        return plain + smoothing * (states * (weight.index_select(0, labels) - mean)).sum(), plain

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        to_states, to_weight = ctx.saved_tensors
        return to_states * scale, to_weight * scale if len(to_weight) else None, *[None] * 5
