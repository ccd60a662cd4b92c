"""AdamW, and Muon (Jordan et al. 2024) for the layers' matrices. All state is named tensors, ready for safetensors."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from tutti.jobs.lines import batched
from tutti.jobs.models.network import Network
from tutti.jobs.models.products import batch_product, mixed_precision
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.training.threads import Threads

BETAS = 0.9, 0.98
STACK = {"cpu": 1 << 17, "cuda": 1 << 28}
"""The most weights that are orthogonalised together."""
NEWTON_SCHULZ = (7.9455, -21.9426, 15.2940), (3.6912, -2.6554, 0.4969), (2.8301, -2.0428, 0.4326)
"""Odd quintics, each the nearest to 1 over the last one's range. Together they take [0.008, 1] to [0.63, 1.37]."""


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of [count, rows, columns] near to 1."""
    wide = matrices.shape[1] <= matrices.shape[2]
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    x = x.bfloat16() if x.is_cuda else x
    for step, (a, b, c) in enumerate(NEWTON_SCHULZ):
        gram = batch_product(x, x.mT) if wide else batch_product(x.mT, x)
        if step == 0:  # The Gram matrix bounds the largest singular value more tightly, which saves a step.
            bound = gram.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
            x, gram = x * bound.rsqrt(), gram / bound
        factor = batch_product(gram, gram, gram, beta=b, alpha=c)
        x = batch_product(factor, x, x, beta=a) if wide else batch_product(x, factor, x, beta=a)
    return x


class Muon:
    """Steps along the orthogonalised momentum of matrices that have one shape, all at once."""

    def __init__(self, weights: Sequence[Tensor], decay: float, momentum: float) -> None:
        self.weights, self.decay, self.momentum = weights, decay, momentum
        self.mean = weights[0].new_zeros(len(weights), *weights[0].shape)
        self.state = list(self.mean)

    def step(self, gradients: dict[Tensor, Tensor], rate: float) -> None:
        stacked = torch.stack([gradients[weight] for weight in self.weights])
        ahead = stacked.lerp_(self.mean.lerp_(stacked, 1 - self.momentum), self.momentum)  # Nesterov
        size = 0.2 * max(ahead.shape[1:]) ** 0.5  # That of a typical Adam step, so that they share a rate.
        torch._foreach_mul_(list(self.weights), 1 - rate * self.decay)
        torch._foreach_add_(list(self.weights), orthogonalise(ahead).to(ahead.dtype).unbind(), alpha=-rate * size)


class Adam:
    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        self.weights, self.decay = weights, decay
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.steps = [weight.new_zeros((), dtype=torch.float32) for weight in weights]
        self.state = [*self.means, *self.squares, *self.steps]

    def step(self, gradients: dict[Tensor, Tensor], rate: float) -> None:
        adamw(
            *(
                list(self.weights),
                [gradients[weight] for weight in self.weights],
                self.means,
                self.squares,
                [],
                self.steps,
            ),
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
        self.mixed_precision = recipe.mixed_precision
        matrices: dict[torch.Size, list[Tensor]] = defaultdict(list)
        others: dict[float, list[Tensor]] = defaultdict(list)
        for name, weight in network.named_parameters():
            if recipe.optimizer == "muon" and weight.ndim == 2 and "embedding" not in name:
                matrices[weight.shape].append(weight)
            else:
                others[recipe.weight_decay if weight.ndim == 2 else 0.0].append(weight)
        self.rules: list[Muon | Adam] = [
            Muon(stack, recipe.weight_decay, recipe.momentum)
            for shape, weights in matrices.items()
            for stack in batched(weights, max(1, STACK[network.device.type] // shape.numel()))
        ]
        self.rules += [Adam(weights, decay) for decay, weights in others.items()]

    @property
    def state(self) -> dict[str, Tensor]:
        """The live tensors."""
        return {str(index): tensor for index, tensor in enumerate(t for rule in self.rules for t in rule.state)}

    def step(self, gradients: dict[Tensor, Tensor], rate: float, threads: Threads) -> None:
        def apply(rule: Muon | Adam) -> None:
            with torch.no_grad(), mixed_precision(torch.device("cpu"), self.mixed_precision):
                rule.step(gradients, rate)

        threads.run([partial(apply, rule) for rule in self.rules])
