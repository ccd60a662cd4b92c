"""The token loss: cross-entropy with label smoothing."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tutti.jobs.models.forcing import force
from tutti.jobs.models.network import Network
from tutti.jobs.models.products import Multiplier, in_integers
from tutti.jobs.training.batches import Batch

CPU_ROWS, GPU_LOGITS = 256, 1 << 29
"""How much of the logits exists at a time."""


@dataclass
class Likelihood:
    network: Network
    label_smoothing: float = 0.0

    def count(self, batch: Batch) -> float:
        return batch.tokens

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The curve is the plain negative log likelihood, so that it compares with dev's."""
        device = self.network.device
        states = force(self.network, batch.source(device), batch.target(device))
        loss, plain = cross_entropy(states, self.network.output_weight, batch.labels(device), self.label_smoothing)
        return loss, {"train_loss": plain}


def cross_entropy(states: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The summed loss of logits `states @ weight.T`, with and without smoothing. Only the first has a gradient."""
    differentiate = torch.is_grad_enabled()
    loss, plain = _CrossEntropy.apply(states, weight, labels, smoothing, differentiate)  # type: ignore[no-untyped-call]
    return loss, plain


class _CrossEntropy(torch.autograd.Function):
    """Takes the loss and its gradient together, a few rows at a time, while those rows' logits are in the cache.

    The gradient at the logits is `softmax - (1 - smoothing) * onehot - smoothing / vocabulary`. Its last term is the
    same everywhere, so it is applied to the small products and never to the logits.
    """

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, labels: Tensor, smoothing: float, differentiate: bool
    ) -> tuple[Tensor, Tensor]:
        device = states.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        rows = CPU_ROWS if device == "cpu" else GPU_LOGITS // len(weight)
        with torch.autocast(device, enabled=False):
            inputs, matrix = states.to(dtype), weight.to(dtype)
            to_inputs, to_matrix = torch.empty_like(inputs), torch.empty_like(matrix)
            integers = in_integers(inputs)
            forth, back = Multiplier(matrix.T, integers), Multiplier(matrix, integers)
            buffer, hits = inputs.new_empty(min(rows, len(inputs)), len(matrix)), []
            for start in range(0, len(inputs), rows):
                chunk, wanted = inputs[start : start + rows], labels[start : start + rows, None]
                logits = forth(chunk, buffer[: len(chunk)])
                probabilities = torch.softmax(logits, 1, out=logits)
                hits.append(probabilities.gather(1, wanted))
                if differentiate:
                    errors = probabilities.scatter_(1, wanted, hits[-1] - (1 - smoothing))
                    back(errors, to_inputs[start : start + rows])
                    Multiplier(chunk, integers)(errors.T, to_matrix, add=start > 0)
            plain = -torch.cat(hits).to(weight.dtype).clamp_min(1e-37).log().sum()
            mean = weight.mean(0)
            if differentiate:
                uniform = smoothing / len(weight) * states.sum(0)
                ctx.save_for_backward(to_inputs - smoothing * mean, to_matrix.to(weight.dtype).sub_(uniform))
            ctx.mark_non_differentiable(plain)
            return plain + smoothing * (states * (weight.index_select(0, labels) - mean)).sum(), plain

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        to_states, to_weight = ctx.saved_tensors
        return to_states * scale, to_weight * scale, None, None, None
