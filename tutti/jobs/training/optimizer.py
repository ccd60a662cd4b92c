"""AdamW, and Muon (Jordan et al. 2024) for the layers' matrices. All state is named tensors, ready for safetensors."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import batched

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from tutti.jobs.models.batching import Threads
from tutti.jobs.models.device import Device
from tutti.jobs.models.member import Member
from tutti.jobs.training.recipe import Recipe

BETAS = 0.9, 0.98
NEWTON_SCHULZ = (7.9455, -21.9426, 15.2940), (3.6912, -2.6554, 0.4969), (2.8301, -2.0428, 0.4326)
"""Odd quintics, each the nearest to 1 over the last one's range. Together they take [0.008, 1] to [0.63, 1.37]."""


def orthogonalise(matrices: Tensor, device: Device, mixed_precision: bool) -> Tensor:
    """Bring the singular values of each of [count, rows, columns] near to 1."""

    def product(left: Tensor, right: Tensor, start: Tensor | None = None, beta: float = 1, alpha: float = 1) -> Tensor:
        return device.multiply_stacks(left, right, start, beta, alpha, mixed_precision)

    wide = matrices.shape[1] <= matrices.shape[2]
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    x = x.to(device.rough_dtype)
    for step, (a, b, c) in enumerate(NEWTON_SCHULZ):
        gram = product(x, x.mT) if wide else product(x.mT, x)
        if step == 0:  # The Gram matrix bounds the largest singular value more tightly, which saves a step.
            bound = gram.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
            x, gram = x * bound.rsqrt(), gram / bound
        factor = product(gram, gram, gram, beta=b, alpha=c)
        x = product(factor, x, x, beta=a) if wide else product(x, factor, x, beta=a)
    return x


class Muon:
    """Steps along the orthogonalised momentum of matrices that have one shape, all at once."""

    def __init__(self, weights: Sequence[Tensor], recipe: Recipe, device: Device) -> None:
        self.weights, self.decay, self.momentum = weights, recipe.weight_decay, recipe.momentum
        self.orthogonalise = partial(orthogonalise, device=device, mixed_precision=recipe.mixed_precision)
        self.mean = weights[0].new_zeros(len(weights), *weights[0].shape)
        self.state = list(self.mean)

    @torch.no_grad()
    def step(self, gradients: dict[Tensor, Tensor], rate: float) -> None:
        stacked = torch.stack([gradients[weight] for weight in self.weights])
        ahead = stacked.lerp_(self.mean.lerp_(stacked, 1 - self.momentum), self.momentum)  # Nesterov
        size = 0.2 * max(ahead.shape[1:]) ** 0.5  # That of a typical Adam step, so that they share a rate.
        torch._foreach_mul_(list(self.weights), 1 - rate * self.decay)
        torch._foreach_add_(list(self.weights), self.orthogonalise(ahead).to(ahead.dtype).unbind(), alpha=-rate * size)


class Adam:
    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        self.weights, self.decay = weights, decay
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.steps = [weight.new_zeros((), dtype=torch.float32) for weight in weights]
        self.state = [*self.means, *self.squares, *self.steps]

    @torch.no_grad()
    def step(self, gradients: dict[Tensor, Tensor], rate: float) -> None:
        own = [gradients[weight] for weight in self.weights]
        adamw(
            *(list(self.weights), own, self.means, self.squares, [], self.steps),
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
    def __init__(self, member: Member, recipe: Recipe) -> None:
        matrices: dict[torch.Size, list[Tensor]] = defaultdict(list)
        others: dict[float, list[Tensor]] = defaultdict(list)
        for weight, group in member.parameters().items():
            if recipe.optimizer == "muon" and group == "matrices":
                matrices[weight.shape].append(weight)
            else:
                others[0.0 if group == "vectors" else recipe.weight_decay].append(weight)
        self.rules: list[Muon | Adam] = [
            Muon(stack, recipe, member.device)
            for shape, weights in matrices.items()
            for stack in batched(weights, max(1, member.device.stacked_weights // shape.numel()))
        ]
        self.rules += [Adam(weights, decay) for decay, weights in others.items()]

    @property
    def state(self) -> dict[str, Tensor]:
        """The live tensors."""
        return {str(index): tensor for index, tensor in enumerate(t for rule in self.rules for t in rule.state)}

    def step(self, gradients: dict[Tensor, Tensor], rate: float, threads: Threads) -> None:
        threads.run([partial(rule.step, gradients, rate) for rule in self.rules])
