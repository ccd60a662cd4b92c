"""The token loss of a linear output layer, taken together with its gradient so that the logits are never all held."""

from collections.abc import Callable
from typing import Protocol, TypeGuard

import torch
from torch import Tensor, nn

from tutti.jobs.models.autograd import with_gradient


class Matmul(Protocol):
    """Multiplies by one matrix, outside autograd."""

    matrix: Tensor

    def __call__(self, left: Tensor, out: Tensor, add: bool = False) -> Tensor:
        """`left @ matrix`, written or added to a contiguous `out`."""


def is_plain_linear(output: nn.Module) -> TypeGuard[nn.Linear]:
    """Whether the fused losses can take this output layer: a float32 matrix with no bias."""
    linear = isinstance(output, nn.Linear) and output.bias is None
    return linear and all(weight.dtype == torch.float32 for weight in output.parameters())


def fused_cross_entropy(
    states: Tensor,
    weight: Tensor,
    labels: Tensor,
    smoothing: float,
    consistency: float,
    times: Callable[[Tensor], Matmul],
    rows: int,
) -> tuple[Tensor, Tensor]:
    """`Device.cross_entropy` of the logits `states @ weight.T`, `rows` at a time.

    The gradient at the logits is `softmax - (1 - smoothing) * onehot - smoothing / vocabulary`. Its last term is the
    same everywhere, so it is applied to the small products and never to the logits.
    """
    inputs, states, weight = (states, weight), states.detach(), weight.detach()
    to_states = torch.empty_like(states)
    to_weight = torch.empty_like(weight) if torch.is_grad_enabled() and inputs[1].requires_grad else None
    forth, back, rows = times(weight.T), times(weight), rows + rows % 2
    buffer, hits = states.new_empty(min(rows, len(states)), len(weight)), []
    for start in range(0, len(states), rows):
        chunk, wanted = states[start : start + rows], labels[start : start + rows, None]
        logits = forth(chunk, buffer[: len(chunk)])
        probabilities = torch.softmax(logits, 1, out=logits)
        hits.append(probabilities.gather(1, wanted))
        if torch.is_grad_enabled():
            if consistency:
                gaps = probabilities[0::2] - probabilities[1::2]
                probabilities[0::2].add_(gaps, alpha=consistency)
                probabilities[1::2].sub_(gaps, alpha=consistency)
            errors = probabilities.scatter_add_(1, wanted, torch.full_like(hits[-1], smoothing - 1))
            errors = errors.to(back.matrix.dtype)
            back(errors, to_states[start : start + rows])
        if to_weight is not None:
            times(chunk)(errors.T, to_weight, add=start > 0)
    plain, mean = -torch.cat(hits).clamp_min(1e-37).log().sum(), weight.mean(0)

    def pullback(scale: Tensor) -> tuple[Tensor, Tensor | None]:
        uniform = smoothing / len(weight) * states.sum(0)
        return (to_states - smoothing * mean) * scale, None if to_weight is None else to_weight.sub_(uniform) * scale

    loss = plain + smoothing * (states * (weight.index_select(0, labels) - mean)).sum()
    return with_gradient(loss, inputs, pullback), plain
