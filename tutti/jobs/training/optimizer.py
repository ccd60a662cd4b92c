"""AdamW, and Muon (Jordan et al. 2024) for the layers' matrices. All state is named tensors, ready for safetensors."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from tutti.jobs.models.network import Network
from tutti.jobs.training.recipe import Recipe

BETAS = 0.9, 0.98
MOMENTUM = 0.95
NEWTON_SCHULZ = (7.9455, -21.9426, 15.2940), (3.6912, -2.6554, 0.4969), (2.8301, -2.0428, 0.4326)
"""Odd quintics, each the nearest to 1 over the last one's range. Together they take [0.008, 1] to [0.63, 1.37]."""


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of [count, rows, columns] near to 1, where rows <= columns."""
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    x = x.bfloat16() if x.is_cuda else x
    for step, (a, b, c) in enumerate(NEWTON_SCHULZ):
        gram = x @ x.mT
        if step == 0:  # The Gram matrix bounds the largest singular value more tightly, which saves a step.
            bound = gram.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
            x, gram = x * bound.rsqrt(), gram / bound
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    """Steps along the orthogonalised momentum of matrices that have one shape, all at once."""

    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        self.weights, self.decay = weights, decay
        self.state = [weights[0].new_zeros(len(weights), *weights[0].shape)]

    def step(self, gradients: list[Tensor], rate: float) -> None:
        stacked = torch.stack(gradients)
        ahead = stacked.lerp_(self.state[0].lerp_(stacked, 1 - MOMENTUM), MOMENTUM)  # Nesterov
        rows, columns = ahead.shape[1:]
        directions = orthogonalise(ahead) if rows <= columns else orthogonalise(ahead.mT).mT
        size = 0.2 * max(rows, columns) ** 0.5  # That of a typical Adam step, so that they share a rate.
        torch._foreach_mul_(list(self.weights), 1 - rate * self.decay)
        torch._foreach_add_(list(self.weights), ahead.copy_(directions).unbind(), alpha=-rate * size)


class Adam:
    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        self.weights, self.decay = weights, decay
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.steps = [weight.new_zeros((), dtype=torch.float32) for weight in weights]
        self.state = [*self.means, *self.squares, *self.steps]

    def step(self, gradients: list[Tensor], rate: float) -> None:
        adamw(
            *(list(self.weights), gradients, self.means, self.squares, [], self.steps),
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            eps=1e-9,
            lr=rate,
            weight_decay=self.decay,
        )


class Optimizer:
    def __init__(self, network: Network, recipe: Recipe) -> None:
        matrices: dict[torch.Size, list[Tensor]] = defaultdict(list)
        others: dict[float, list[Tensor]] = defaultdict(list)
        for name, weight in network.named_parameters():
            if recipe.optimizer == "muon" and weight.ndim == 2 and "embedding" not in name:
                matrices[weight.shape].append(weight)
            else:
                others[recipe.weight_decay if weight.ndim == 2 else 0.0].append(weight)
        self.rules: list[Muon | Adam] = [Muon(weights, recipe.weight_decay) for weights in matrices.values()]
        self.rules += [Adam(weights, decay) for decay, weights in others.items()]

    @property
    def state(self) -> dict[str, Tensor]:
        """The live tensors."""
        return {str(index): tensor for index, tensor in enumerate(t for rule in self.rules for t in rule.state)}

    @torch.no_grad()
    def step(self, gradients: dict[Tensor, Tensor], rate: float) -> None:
        for rule in self.rules:
            rule.step([gradients[weight] for weight in rule.weights], rate)
